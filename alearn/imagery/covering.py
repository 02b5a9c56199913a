"""Finds the chips under an area.

A scene is cut into whole chips, which can leave a strip at its right and at its bottom. An area
there gets a chip that ends at the scene's edge. It overlaps its neighbours, so it is excluded.
"""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import shapely
from shapely import Geometry

from alearn.imagery.chip import outline_of
from alearn.imagery.scenes import Scene
from alearn.imagery.workspace_chips import Chips
from alearn.states import Exclusion, Split
from alearn.store import SceneRow, Store
from connectors.geometry import DEGREES, EQUAL_AREA, repaired, reproject, transformer

HAIRLINE = 0.02
"""An area that is nowhere wider than this many pixels comes from rounding."""


def chips_under(
    store: Store, chips: Chips, scenes: Iterable[SceneRow], area: Geometry, with_data: bool = False
) -> dict[int, Geometry]:
    """Divide an area in degrees among chips, and return each one's part in its pixels.

    Where scenes overlap, the first gets the area. With `with_data`, it gets only what it shows.
    """
    parts = {}
    for stored in scenes:
        scene = chips.scene(stored.id)
        extent = reproject(scene.extent, scene.crs, DEGREES)
        if not area.intersects(extent):
            continue
        grid = scene.grid(0, 0, 1)
        near = area & extent.buffer(np.ptp(extent.bounds[1::2]) / 100)
        ids = store.chips.at(stored.id)
        shown = shapely.box(0, 0, scene.width, scene.height)
        for row, col, part in _cut(scene, chips.size, grid.to_pixels(_in(near, scene.crs))):
            id = ids.get((row, col)) or edge_chip(store, chips, stored.id, row, col)
            part = shapely.affinity.translate(part, -col, -row)
            if with_data and not (gaps := outline_of(~chips.read(id).valid)).is_empty:
                part -= gaps
                shown -= shapely.affinity.translate(gaps, col, row)
            if not is_hairline(part):
                parts[id] = part
        area -= repaired(reproject(grid.to_crs(shown.segmentize(64)), scene.crs, DEGREES))
    return parts


def edge_chip(store: Store, chips: Chips, scene_id: int, row: int, col: int) -> int:
    """Add a chip at a scene's edge, and return its id."""
    grid = chips.scene(scene_id).grid(row, col, chips.size)
    x, y = transformer(grid.crs, EQUAL_AREA).transform(*grid.footprint.centroid.coords[0])
    place = {"scene_id": scene_id, "row": row, "col": col, "x": x, "y": y}
    store.chips.add([place | {"split": Split.TRAIN, "exclusion": Exclusion.EDGE}])
    return store.chips.last_id()


def is_hairline(area: Geometry, pixel: float = 1) -> bool:
    """Return whether an area is empty but for rounding."""
    return bool(area.buffer(-HAIRLINE / 2 * pixel).is_empty)


def _in(area: Geometry, crs: str) -> Geometry:
    return repaired(reproject(area, DEGREES, crs), keep_collapsed=False)


def _cut(scene: Scene, size: int, area: Geometry) -> Iterator[tuple[int, int, Geometry]]:
    """Yield the row and column of each chip under an area in pixels, with its part of that."""
    polygons = shapely.STRtree([part for part in shapely.get_parts(area) if part.area])
    corners = list(product(range(0, scene.height, size), range(0, scene.width, size)))
    top, left = np.array(corners).T
    right, bottom = np.minimum(left + size, scene.width), np.minimum(top + size, scene.height)
    cells = shapely.box(left, top, right, bottom)
    for index in np.unique(polygons.query(cells, "intersects")[0]):
        near = polygons.geometries[polygons.query(cells[index])]
        part = shapely.union_all(near & cells[index])
        if not is_hairline(part):
            yield int(bottom[index] - size), int(right[index] - size), part
