"""Estimates how much of some imagery is missing or cloudy, from squares spread over it."""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window, bounds

from alearn.imagery.mosaic import Mosaic
from alearn.imagery.reader import ChipReader
from alearn.imagery.scenes import Scene
from strategies.table import is_hazy

SQUARE = 128
MAX_ACROSS = 10
"""Imagery of up to this many squares across is read whole."""


class Gaps(NamedTuple):
    """The shares of a scene that are missing and that look cloudy: in A, in B, and in either."""

    missing: tuple[float, ...]
    cloudy: tuple[float, ...]

    @classmethod
    def of(cls, reader: ChipReader, scene: Scene) -> Self:
        """Return a scene's gaps."""
        masks = []
        windows = [scene.one_window(index) for index in (0, 1)]
        for square in _squares(scene.width, scene.height):
            read = [reader.pixels(window, square) for window in windows]
            missing = [~valid for _, valid in read]
            cloudy = [is_hazy(bands[0], bands[2]) & scene.reflectance for bands, _ in read]
            masks.append([[a.sum(), b.sum(), (a | b).sum(), a.size] for a, b in (missing, cloudy)])
        return cls(*(tuple((kind[:3] / kind[3]).tolist()) for kind in np.sum(masks, axis=0)))


def cloudy_share(mosaics: Sequence[Mosaic]) -> float:
    """Return the share of the scenes' area that has data and looks cloudy in either window."""
    counts = np.zeros(2)
    for mosaic in mosaics:
        squares = _squares(mosaic.width, mosaic.height)
        weight = mosaic.width * mosaic.height / sum(each.width * each.height for each in squares)
        is_reflectance = all(scene.reflectance for scene in mosaic.scenes)
        for bands, _ in map(mosaic.read, squares if is_reflectance else ()):
            cloudy = is_hazy(bands[0], bands[2]) | is_hazy(bands[4], bands[6])
            counts[0] += weight * cloudy.sum()
        covered = [shapely.box(*bounds(place, Affine.identity())) for _, place in mosaic.members]
        counts[1] += (
            shapely.union_all(covered) & shapely.box(0, 0, mosaic.width, mosaic.height)
        ).area
    return float(counts[0] / max(counts[1], 1))


def _squares(width: int, height: int) -> list[Window]:
    """Return the middle of each cell of an even grid."""

    def spans(length: int) -> list[tuple[int, int]]:
        edges = np.linspace(0, length, min(math.ceil(length / SQUARE), MAX_ACROSS) + 1, dtype=int)
        cells = ((start, end, max(end - start - SQUARE, 0) // 2) for start, end in pairwise(edges))
        return [(int(start + inset), int(end - inset)) for start, end, inset in cells]

    return [Window.from_slices(*both) for both in product(spans(height), spans(width))]
