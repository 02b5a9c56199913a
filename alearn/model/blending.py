"""Predicts a scene in overlapping tiles, and blends them with Gaussian weights like PRUE."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, product

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy.special import softmax

from alearn.imagery.mosaic import Mosaic
from alearn.model.engine import Engine
from alearn.parallel import bounded_map
from alearn.progress import track

TILE = 256
OVERLAP = 0.25
SIGMA_IN_TILES = 1 / 8
PIXELS_PER_READ = 8 * 256 * 256

Tile = tuple[int, NDArray[np.float32], NDArray[np.bool_]]
"""A tile's left edge, its logits, and which of its pixels have data."""


@dataclass(frozen=True)
class Strip:
    """The finished prediction of some rows, across the whole width that is mapped."""

    window: Window
    logits: NDArray[np.float32]
    valid: NDArray[np.bool_]

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """Return the probability of each class."""
        return np.asarray(softmax(self.logits, axis=0))


def starts(length: int, tile: int) -> list[int]:
    """Return where tiles begin. The last is moved back to end exactly at the scene's edge."""
    last = max(length - tile, 0)
    return [*range(0, last, round(tile * (1 - OVERLAP))), last]


def count_tiles(mosaic: Mosaic, tile: int) -> int:
    """Return how many tiles cover a mosaic."""
    return len(starts(mosaic.height, tile)) * len(starts(mosaic.width, tile))


def strips(
    mosaic: Mosaic,
    window: Window,
    engine: Engine,
    tile: int,
    progress: bool,
    averaged: bool,
    done: dict[tuple[int, int], Tile] | None = None,
) -> Iterator[Strip]:
    """Yield a window's strips. Tiles are laid over the whole mosaic, so windows have no seams.

    Tiles are taken from `done` and added to it, by their row and column, if that is given.
    """
    (first_row, end_row), (first_col, end_col) = window.toranges()
    tops = [top for top in starts(mosaic.height, tile) if first_row - tile < top < end_row]
    lefts = [left for left in starts(mosaic.width, tile) if first_col - tile < left < end_col]
    window_cols = slice(first_col - lefts[0], end_col - lefts[0])
    size = max(PIXELS_PER_READ // tile**2, engine.batch(tile))
    groups = [lefts[start : start + size] for start in range(0, len(lefts), size)]
    bell = np.exp(-0.5 * (np.linspace(-0.5, 0.5, tile, dtype=np.float32) / SIGMA_IN_TILES) ** 2)
    weight = np.outer(bell, bell)
    sums = np.zeros((4, tile, lefts[-1] - lefts[0] + tile), np.float32)  # three logits, and weights
    valid = np.zeros(sums.shape[1:], bool)
    predict = partial(_predict, mosaic, engine, tile, averaged)
    if done is not None:
        predict = partial(_remembered, predict, done)
    with ThreadPoolExecutor(engine.threads) as pool:
        results = bounded_map(pool, predict, product(tops, groups), engine.threads + 1)
        spans = list(zip(tops, [*tops[1:], end_row], strict=True))
        for top, bottom in track(spans, "Mapping rows of tiles") if progress else spans:
            valid[:] = False
            for left, logits, present in chain.from_iterable(islice(results, len(groups))):
                cols = np.s_[left - lefts[0] : left - lefts[0] + tile]
                sums[:3, :, cols] += logits * weight
                sums[3, :, cols] += weight
                valid[:, cols] = present
            if bottom > first_row:
                start = max(top, first_row)
                rows = np.s_[..., start - top : bottom - top, window_cols]
                blended = sums[:3][rows] / np.maximum(sums[3][rows], 1e-30)
                finished = Window(first_col, start, window.width, bottom - start)
                yield Strip(finished, blended, valid[rows].copy())
            sums = np.roll(sums, top - bottom, axis=1)
            sums[:, top - bottom :] = 0


def _remembered(
    predict: Callable[[tuple[int, list[int]]], list[Tile]],
    done: dict[tuple[int, int], Tile],
    group: tuple[int, list[int]],
) -> list[Tile]:
    top, lefts = group
    if missing := [left for left in lefts if (top, left) not in done]:
        done.update({(top, tile[0]): tile for tile in predict((top, missing))})
    return [done[top, left] for left in lefts if (top, left) in done]


def _predict(
    mosaic: Mosaic, engine: Engine, tile: int, averaged: bool, group: tuple[int, list[int]]
) -> list[Tile]:
    """Return the tiles with data in a group of one row."""
    top, lefts = group
    width = min(lefts[-1] + tile, mosaic.width) - lefts[0]
    bands, valid = mosaic.read(Window(lefts[0], top, width, min(tile, mosaic.height)))
    if any(lacking := [max(tile - length, 0) for length in valid.shape]):
        padding = [(0, pixels) for pixels in lacking]
        bands = np.pad(bands, [(0, 0), *padding], "symmetric")
        valid = np.pad(valid, padding)
    spans = {left: np.s_[..., left - lefts[0] : left - lefts[0] + tile] for left in lefts}
    spans = {left: span for left, span in spans.items() if valid[span].any()}
    if not spans:
        return []
    logits = engine.logits(np.stack([bands[span] for span in spans.values()]), averaged)
    return list(zip(spans, logits, (valid[s] for s in spans.values()), strict=True))
