"""Finds the chips that the layer given to `--within` selects."""

from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from alearn.errors import RoundError
from alearn.imagery.splits import geocentric_km
from alearn.imagery.workspace_chips import Chips
from alearn.store import Store
from alearn.store.workspace import SELECTION_FILE
from connectors.geometry import EQUAL_AREA, reproject, transformer
from connectors.vectors import read_shapes
from strategies import Ids


def chips_within(store: Store, chips: Chips, ids: Ids, path: Path) -> Ids:
    """Return the chips whose centre is in a polygon, or that any other geometry touches."""
    layer = read_shapes(path, "selection" if path.name == SELECTION_FILE else None)
    crs = layer.crs.to_wkt()
    geometries = layer.geometry.to_numpy()
    centres = chips.centres(ids)
    points = shapely.points(*transformer(EQUAL_AREA, crs).transform(*centres.T))
    containing, contained = shapely.STRtree(points).query(geometries, "intersects")
    found = set(ids[contained].tolist())
    if len(marks := np.delete(geometries, containing)):
        found |= _touched(store, chips, ids, KDTree(geocentric_km(centres)), marks, crs)
    if not found:
        raise RoundError(
            f"None of the pool's {len(ids)} chips lies in or under a feature of {path}. Check the "
            "layer's CRS and area, or add imagery there. Held-out and labelled chips are not in "
            "the pool, and a chip that has had a patch gets no second one."
        )
    return ids[np.isin(ids, list(found))]


def _touched(
    store: Store, chips: Chips, ids: Ids, centres: KDTree, marks: np.ndarray, crs: str
) -> set[int]:
    """Only chips whose centre is within a chip's width of a vertex are tested."""
    projected = reproject(marks, crs, EQUAL_AREA)
    projected = projected[np.isfinite(shapely.bounds(projected)).all(axis=1)]
    grids = (chips.scene(row.id).grid(0, 0, 1) for row in store.scenes.all())
    metres = max(grid.pixel_area**0.5 for grid in grids) * chips.size
    vertices = shapely.get_coordinates(shapely.segmentize(projected, metres / 4))
    near = set().union(*centres.query_ball_point(geocentric_km(vertices), metres / 1000))
    tree = shapely.STRtree(projected)
    touched = set()
    for id in ids[list(near)].tolist():
        grid = chips.grid(id)
        if len(tree.query(reproject(grid.footprint, grid.crs, EQUAL_AREA), "intersects")):
            touched.add(id)
    return touched
