"""Where chips lie, and which of them are held out for that and no other reason."""

import hashlib
from pathlib import Path

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from alearn.chips.chip import EQUAL_AREA, reproject, transformer
from alearn.chips.scenes import Scene
from alearn.errors import ImageryError
from connectors.vectors import read_polygons, words

CHIPS_PER_BLOCK = 3
SPLIT_BY_TENTH = ("val", "test", *["train"] * 8)

Points = NDArray[np.float64]
"""Positions in the equal-area CRS, one (x, y) to a row."""


def centres(scene: Scene, size: int) -> Points:
    rows, cols = scene.origins(size)
    x, y = scene.on_ground(np.column_stack([cols, rows]).astype(float) + size / 2).T
    return np.column_stack(transformer(scene.crs, EQUAL_AREA).transform(x, y))


def block_width(scene: Scene, size: int) -> float:
    """Metres across a held-out block, rounded so that scenes of one resolution agree on it."""
    pixel = scene.grid(0, 0, size).pixel_area ** 0.5
    return float(f"{pixel:.2g}") * size * CHIPS_PER_BLOCK


def by_blocks(points: Points, width: float, seed: int) -> NDArray[np.str_]:
    """A tenth of the blocks of one global grid are val, and a tenth test."""
    blocks, block_of_point = np.unique(points // width, axis=0, return_inverse=True)
    digests = (hashlib.sha256(f"{seed} {int(x)} {int(y)}".encode()).digest() for x, y in blocks)
    splits = [SPLIT_BY_TENTH[int.from_bytes(digest) % 10] for digest in digests]
    return np.array(splits, dtype="U5")[block_of_point]


class SplitLayer:
    """Polygons whose `split` column says `val` or `test`. Chips outside them are for training."""

    def __init__(self, path: Path) -> None:
        self._frame = read_polygons(path, layer="splits")
        if "split" not in self._frame:
            raise ImageryError(
                f"{path} has no column `split`. Add one that says val or test for each polygon."
            )
        self._splits = np.array(words(self._frame, "split"), dtype=str)
        if strange := sorted(set(self._splits) - {"val", "test", "train", "pool", "none", ""}):
            raise ImageryError(
                f"The column `split` of {path} holds '{strange[0]}'. Use val, test or train."
            )

    def at(self, points: Points) -> NDArray[np.str_]:
        splits = np.full(len(points), "train")
        for split in ("val", "test"):
            splits[_covered(self._frame[self._splits == split], points)] = split
        return splits


def inside(layer: Path, points: Points) -> NDArray[np.bool_]:
    return _covered(read_polygons(layer), points)


def in_space(points: Points) -> NDArray[np.float64]:
    """As x, y, z in km from the Earth's centre, between which distances are true anywhere."""
    x, y = points.T
    place = transformer(EQUAL_AREA, "EPSG:4978").transform(x, y, np.zeros(len(points)))
    return np.asarray(np.column_stack(place) / 1000)


def _covered(polygons: GeoDataFrame, points: Points) -> NDArray[np.bool_]:
    x, y = transformer(EQUAL_AREA, polygons.crs.to_wkt()).transform(*points.T)
    return np.asarray(shapely.intersects_xy(polygons.union_all(), x, y))


def footprints(
    scene: Scene,
    rows: NDArray[np.int64],
    cols: NDArray[np.int64],
    size: int,
    crs: str,
    inset: float = 0,
) -> NDArray[np.object_]:
    """The outlines of chips, less `inset` pixels all round."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (size - 2 * inset) + inset
    pixels = np.column_stack([cols, rows])[:, None] + corners
    return np.asarray(reproject(shapely.polygons(scene.on_ground(pixels)), scene.crs, crs))
