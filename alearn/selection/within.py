"""Finds the chips that the layer given to `--within` selects, and says why any has none."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from scipy.spatial import KDTree

from alearn.errors import RoundError
from alearn.imagery.splits import geocentric_km
from alearn.imagery.workspace_chips import Chips
from alearn.states import Split
from alearn.store import Store
from alearn.store.workspace import SELECTION_FILE
from alearn.words import listed
from connectors.geometry import EQUAL_AREA, reproject, transformer
from connectors.vectors import read_shapes
from strategies import Ids

CHECK_ANYWAY = "To have such places checked for the map, give the file to `alearn select --farms`."
REASONS = {
    "pool": "no chip there is among those chosen. Ask for more, or try --strategy random.",
    "held out": f"the ground is held out to measure the model. {CHECK_ANYWAY}",
    "labelled": "the ground is labelled already. Correct it in a GIS and `alearn import` it.",
    "waiting": "the chip there is waiting for its label already.",
    "excluded": f"the chip there lacks imagery, or overlaps held-out ground. {CHECK_ANYWAY}",
    "outside": "there is no imagery there. Check the layer's CRS, or add imagery.",
}


def chips_within(store: Store, chips: Chips, ids: Ids, path: Path) -> Ids:
    """Return the chips whose centre is in a polygon, or that any other geometry touches."""
    found = set[int]().union(*_by_feature(store, chips, ids, _read(path)))
    if not found:
        reasons = " ".join(marks_without_chip(store, chips, [], path))
        raise RoundError(
            f"None of the pool's {len(ids)} chips lies in or under a feature of {path}. {reasons} "
            "A chip that has had a patch gets no second one."
        )
    return ids[np.isin(ids, list(found))]


def marks_without_chip(store: Store, chips: Chips, chosen: Sequence[int], path: Path) -> list[str]:
    """Return a sentence for each reason why features of a layer got none of the `chosen` chips."""
    marks = _read(path)
    marks = marks[[not ids for ids in _by_feature(store, chips, np.array(chosen, np.int64), marks)]]
    if marks.empty:
        return []
    every = np.sort([id for split in Split for id in store.chips.of_region(split)])
    pool = set(chips.pool().tolist())
    waiting = {pick.chip_id for pick in store.rounds.waiting()}

    def state(id: int) -> str:
        if id in pool or id in waiting:
            return "pool" if id in pool else "waiting"
        chip = store.chips.get(id)
        if chip.label_id:
            return "labelled"
        return "excluded" if chip.split is Split.TRAIN else "held out"

    numbers = defaultdict(list)
    for row, ids in zip(marks.index, _by_feature(store, chips, every, marks), strict=True):
        states = {"pool"} if ids & pool else set(map(state, ids))
        numbers[next((name for name in REASONS if name in states), "outside")].append(row + 1)
    return [
        f"{'Mark' if len(rows) == 1 else 'Marks'} {listed(rows)} of {path.name} got no chip, "
        f"because {REASONS[name]}"
        for name, rows in numbers.items()
    ]


def _read(path: Path) -> gpd.GeoSeries:
    return read_shapes(path, "selection" if path.name == SELECTION_FILE else None).geometry


def _by_feature(store: Store, chips: Chips, ids: Ids, marks: gpd.GeoSeries) -> list[set[int]]:
    """Return, for each mark, those of the chips that it selects."""
    found = [set[int]() for _ in marks]
    if not len(ids):
        return found
    crs = marks.crs.to_wkt()
    centres = chips.centres(ids)
    points = shapely.points(*transformer(EQUAL_AREA, crs).transform(*centres.T))
    for row, inside in shapely.STRtree(points).query(marks.to_numpy(), "intersects").T:
        found[row].add(int(ids[inside]))
    projected = reproject(marks.to_numpy(), crs, EQUAL_AREA)
    rest = [row for row, some in enumerate(found) if not some]
    if rest := [row for row in rest if np.isfinite(shapely.bounds(projected[row])).all()]:
        tree = shapely.STRtree(projected[rest])
        for id in ids[_near(store, chips, centres, projected[rest])].tolist():
            grid = chips.grid(id)
            for row in tree.query(reproject(grid.footprint, grid.crs, EQUAL_AREA), "intersects"):
                found[rest[row]].add(id)
    return found


def _near(store: Store, chips: Chips, centres: np.ndarray, marks: np.ndarray) -> list[int]:
    """Return the rows of the centres that are within a chip's width of a mark's outline."""
    grids = (chips.scene(row.id).grid(0, 0, 1) for row in store.scenes.all())
    metres = max(grid.pixel_area**0.5 for grid in grids) * chips.size
    vertices = shapely.get_coordinates(shapely.segmentize(marks, metres / 4))
    near = KDTree(geocentric_km(centres)).query_ball_point(geocentric_km(vertices), metres / 1000)
    return sorted(set[int]().union(*near))
