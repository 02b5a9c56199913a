"""Computes where chips lie, and assigns their splits from their position alone."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from alearn.errors import ImageryError
from alearn.imagery.scenes import Scene
from alearn.states import Split
from connectors.geometry import EQUAL_AREA, reproject, transformer
from connectors.vectors import read_polygons, words

CHIPS_PER_CHUNK = 3
SPLIT_BY_TENTH = (Split.VAL, Split.TEST, *[Split.TRAIN] * 8)
VAL_CHIPS = 12
TEST_CHIPS = 36
GOLDEN_RATIO = (5**0.5 - 1) / 2

Points = NDArray[np.float64]
"""Positions in the equal-area CRS, one (x, y) to a row."""


def centres(scene: Scene, size: int) -> Points:
    """Return the centres of a scene's chips, row by row."""
    rows, cols = scene.origins(size)
    x, y = scene.to_crs(np.column_stack([cols, rows]).astype(float) + size / 2).T
    return np.column_stack(transformer(scene.crs, EQUAL_AREA).transform(x, y))


def block_width(scene: Scene, size: int) -> float:
    """Return a block's width in metres, rounded so that scenes of one resolution agree on it."""
    pixel = scene.grid(0, 0, size).pixel_area ** 0.5
    return float(f"{pixel:.2g}") * size * CHIPS_PER_CHUNK


def by_blocks(points: Points, width: float, seed: int) -> NDArray[np.str_]:
    """Return each point's split. A tenth of the blocks of a global grid are val, a tenth test."""
    blocks, block_of_point = np.unique(points // width, axis=0, return_inverse=True)
    digests = (hashlib.sha256(f"{seed} {int(x)} {int(y)}".encode()).digest() for x, y in blocks)
    splits = [SPLIT_BY_TENTH[int.from_bytes(digest) % 10].value for digest in digests]
    return np.array(splits, dtype="U5")[block_of_point]


def spread_over_blocks(points: Points, width: float, seed: int) -> NDArray[np.intp]:
    """Return a random order of the points, whose first n are spread over many blocks.

    Each point is equally likely to be among the first n. The points are lined up block by block,
    and visited in steps of the golden ratio.
    """
    rng = np.random.default_rng(seed % 2**32)
    blocks, block_of_point = np.unique(points // width, axis=0, return_inverse=True)
    line = np.lexsort((rng.random(len(points)), rng.permutation(len(blocks))[block_of_point]))
    visits = np.argsort((np.arange(len(points)) * GOLDEN_RATIO + rng.random()) % 1)
    return line[visits]


@dataclass(frozen=True)
class SplitLayer:
    """The areas that are held out for val and for test. The rest of `reach` is for training.

    `reach` is the bounding box of those areas and of the imagery that they came with.
    """

    crs: str
    val: Geometry
    test: Geometry
    reach: Geometry

    @classmethod
    def read(cls, path: Path, scenes: Sequence[Scene]) -> Self:
        """Read a file of polygons whose `split` column says `val` or `test`."""
        frame = read_polygons(path, "splits", ["split"])
        if "split" not in frame:
            raise ImageryError(
                f"{path} has no column `split`. Add one that says val or test for each polygon."
            )
        named = np.array(words(frame, "split"), dtype=str)
        if invalid := sorted(set(named) - {*Split, "pool", "none", ""}):
            raise ImageryError(
                f"The column `split` of {path} contains '{invalid[0]}'. Use val, test or train."
            )
        crs = frame.crs.to_wkt()
        extents = [reproject(scene.extent, scene.crs, crs) for scene in scenes]
        reach = shapely.box(*shapely.total_bounds([*frame.geometry, *extents]))
        val = frame[named == Split.VAL].union_all()
        test = frame[named == Split.TEST].union_all()
        return cls(crs, val, test, reach)

    @classmethod
    def from_json(cls, stored: Sequence[str]) -> Self:
        """Read what `as_json` returned."""
        crs, *shapes = stored
        return cls(crs, *shapely.from_wkb(shapes))

    def as_json(self) -> list[str]:
        """Return the CRS, and the three areas as hexadecimal WKB."""
        return [self.crs, self.val.wkb_hex, self.test.wkb_hex, self.reach.wkb_hex]

    def at(self, points: Points) -> NDArray[np.str_]:
        """Return the split of each point."""
        splits = np.full(len(points), Split.TRAIN.value)
        splits[_covered(self.val, self.crs, points)] = Split.VAL.value
        splits[_covered(self.test, self.crs, points)] = Split.TEST.value
        return splits

    def reaches(self, points: Points) -> NDArray[np.bool_]:
        """Return which points the layer applies to."""
        return _covered(self.reach, self.crs, points)


def by_layers(
    points: Points, layers: Sequence[SplitLayer], elsewhere: NDArray[np.str_]
) -> NDArray[np.str_]:
    """Return each point's strictest split in the layers that reach it, or else `elsewhere`."""
    splits = elsewhere.astype("U5")
    for layer in layers:
        splits[layer.reaches(points)] = Split.TRAIN.value
    return strictest(points, layers, splits)


def strictest(
    points: Points, layers: Sequence[SplitLayer], given: NDArray[np.str_]
) -> NDArray[np.str_]:
    """Return the `given` splits, made stricter wherever a layer holds a point out."""
    found = np.array([given, *(layer.at(points) for layer in layers)])
    splits = given.astype("U5")
    for split in (Split.VAL, Split.TEST):
        splits[(found == split.value).any(axis=0)] = split.value
    return splits


def geocentric_km(points: Points) -> NDArray[np.float64]:
    """Return points as x, y, z in km from the Earth's centre, where distances are undistorted."""
    x, y = points.T
    place = transformer(EQUAL_AREA, "EPSG:4978").transform(x, y, np.zeros(len(points)))
    return np.asarray(np.column_stack(place) / 1000)


def _covered(area: Geometry, crs: str, points: Points) -> NDArray[np.bool_]:
    x, y = transformer(EQUAL_AREA, crs).transform(*points.T)
    return np.asarray(shapely.intersects_xy(area, x, y))


def footprints(
    scene: Scene,
    rows: NDArray[np.int64],
    cols: NDArray[np.int64],
    size: int,
    crs: str,
    inset: float = 0,
) -> NDArray[np.object_]:
    """Return the outlines of some chips of a scene, shrunk by `inset` pixels on each side."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (size - 2 * inset) + inset
    pixels = np.column_stack([cols, rows])[:, None] + corners
    return np.asarray(reproject(shapely.polygons(scene.to_crs(pixels)), scene.crs, crs))
