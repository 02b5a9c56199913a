"""Where chips lie, and which of them are held out for that and no other reason."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from alearn.chips.scenes import Scene
from alearn.errors import ImageryError
from alearn.states import Split
from connectors.geometry import EQUAL_AREA, reproject, transformer
from connectors.vectors import read_polygons, words

CHIPS_PER_BLOCK = 3
SPLIT_BY_TENTH = (Split.VAL, Split.TEST, *[Split.TRAIN] * 8)

GOLDEN = (5**0.5 - 1) / 2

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
    splits = [SPLIT_BY_TENTH[int.from_bytes(digest) % 10].value for digest in digests]
    return np.array(splits, dtype="U5")[block_of_point]


def spread_over_blocks(points: Points, width: float, seed: int) -> NDArray[np.intp]:
    """An order in which every point is as likely as another to be among the first so many, and
    those lie in nearly as many blocks as they can.

    The points are lined up block by block, and visited in steps of the golden ratio.
    """
    rng = np.random.default_rng(seed % 2**32)
    blocks, block_of_point = np.unique(points // width, axis=0, return_inverse=True)
    line = np.lexsort((rng.random(len(points)), rng.permutation(len(blocks))[block_of_point]))
    visits = np.argsort((np.arange(len(points)) * GOLDEN + rng.random()) % 1)
    return line[visits]


@dataclass(frozen=True)
class SplitLayer:
    """The ground that a user holds out for val and for test. The rest of `reach` is for training.

    `reach` is the box around that ground and the imagery that it came with.
    """

    crs: str
    val: Geometry
    test: Geometry
    reach: Geometry

    @classmethod
    def read(cls, path: Path, scenes: Sequence[Scene]) -> Self:
        """From polygons whose `split` column says `val` or `test`."""
        frame = read_polygons(path, "splits", ["split"])
        if "split" not in frame:
            raise ImageryError(
                f"{path} has no column `split`. Add one that says val or test for each polygon."
            )
        named = np.array(words(frame, "split"), dtype=str)
        if strange := sorted(set(named) - {*Split, "pool", "none", ""}):
            raise ImageryError(
                f"The column `split` of {path} holds '{strange[0]}'. Use val, test or train."
            )
        crs = frame.crs.to_wkt()
        extents = [reproject(scene.extent, scene.crs, crs) for scene in scenes]
        reach = shapely.box(*shapely.total_bounds([*frame.geometry, *extents]))
        val = frame[named == Split.VAL].union_all()
        test = frame[named == Split.TEST].union_all()
        return cls(crs, val, test, reach)

    @classmethod
    def from_json(cls, stored: Sequence[str]) -> Self:
        crs, *shapes = stored
        return cls(crs, *shapely.from_wkb(shapes))

    def as_json(self) -> list[str]:
        return [self.crs, self.val.wkb_hex, self.test.wkb_hex, self.reach.wkb_hex]

    def at(self, points: Points) -> NDArray[np.str_]:
        splits = np.full(len(points), Split.TRAIN.value)
        splits[_covered(self.val, self.crs, points)] = Split.VAL.value
        splits[_covered(self.test, self.crs, points)] = Split.TEST.value
        return splits

    def reaches(self, points: Points) -> NDArray[np.bool_]:
        return _covered(self.reach, self.crs, points)


def by_layers(
    points: Points, layers: Sequence[SplitLayer], elsewhere: NDArray[np.str_]
) -> NDArray[np.str_]:
    """The splits that earlier layers give, the strictest where they differ; or else `elsewhere`."""
    splits = elsewhere.astype("U5")
    for layer in layers:
        splits[layer.reaches(points)] = Split.TRAIN.value
    return held_out_by(points, layers, splits)


def held_out_by(
    points: Points, layers: Sequence[SplitLayer], given: NDArray[np.str_]
) -> NDArray[np.str_]:
    """The `given` splits, made stricter wherever a layer holds the ground out."""
    found = np.array([given, *(layer.at(points) for layer in layers)])
    splits = given.astype("U5")
    for split in (Split.VAL, Split.TEST):
        splits[(found == split.value).any(axis=0)] = split.value
    return splits


def in_space(points: Points) -> NDArray[np.float64]:
    """As x, y, z in km from the Earth's centre, between which distances are true anywhere."""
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
    """The outlines of chips, less `inset` pixels all round."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (size - 2 * inset) + inset
    pixels = np.column_stack([cols, rows])[:, None] + corners
    return np.asarray(reproject(shapely.polygons(scene.on_ground(pixels)), scene.crs, crs))
