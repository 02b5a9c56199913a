"""Finds the chips that a layer of areas or marks points at."""

from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from alearn.campaign.campaign import SELECTION_FILE
from alearn.campaign.chips import Chips
from alearn.chips.splits import in_space
from alearn.errors import RoundError
from connectors.geometry import EQUAL_AREA, reproject, transformer
from connectors.vectors import read_shapes
from strategies import Ids


def chips_within(chips: Chips, ids: Ids, path: Path) -> Ids:
    """Those whose centre a polygon holds; and those under any other shape, such as a point."""
    layer = read_shapes(path, "selection" if path.name == SELECTION_FILE else None)
    crs = layer.crs.to_wkt()
    shapes = layer.geometry.to_numpy()
    centres = chips.centres(ids)
    points = shapely.points(*transformer(EQUAL_AREA, crs).transform(*centres.T))
    holding, held = shapely.STRtree(points).query(shapes, "intersects")
    found = set(ids[held].tolist())
    if len(marks := np.delete(shapes, holding)):
        found |= _touched(chips, ids, KDTree(in_space(centres)), marks, crs)
    if not found:
        raise RoundError(
            f"None of the pool's {len(ids)} chips lies in or under the shapes of {path}. Check the "
            "layer's CRS and area, or add imagery there. Held-out and labelled chips are not in "
            "the pool, and a chip that has had a patch gets no second one."
        )
    return ids[np.isin(ids, list(found))]


def _touched(chips: Chips, ids: Ids, centres: KDTree, marks: np.ndarray, crs: str) -> set[int]:
    """Only chips with their centre within a chip's width of a mark's vertex are looked at."""
    placed = reproject(marks, crs, EQUAL_AREA)
    placed = placed[np.isfinite(shapely.bounds(placed)).all(axis=1)]
    grids = (chips.scene(source.id).grid(0, 0, 1) for source in chips.store.sources.all())
    metres = max(grid.pixel_area**0.5 for grid in grids) * chips.size
    vertices = shapely.get_coordinates(shapely.segmentize(placed, metres / 4))
    near = set().union(*centres.query_ball_point(in_space(vertices), metres / 1000))
    tree = shapely.STRtree(placed)
    touched = set()
    for id in ids[list(near)].tolist():
        grid = chips.grid(id)
        if len(tree.query(reproject(grid.footprint, grid.crs, EQUAL_AREA), "intersects")):
            touched.add(id)
    return touched
