"""Describes a chip without a model, so that one description serves every round.

The measures are means over a chip, of something that depends on the ground near each pixel. So are
these: random functions of each cell's colour and edges, averaged (after Rolf et al. 2021).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

CELL = 8
TEXTURES = 128
DARK = 300
"""Added to reflectance x 10000 before its logarithm, so that noise in shadows is no edge."""

FLAT = 1e-5


def textures(bands: Planes) -> Planes:
    """From eight bands of one chip."""
    size = bands.shape[-1]
    cells = size // CELL
    grey = np.log(abs(bands.mean(axis=0, keepdims=True)) + DARK)
    colour = np.log(abs(bands[:, ::2, ::2]) + DARK)
    windows = colour.reshape(2, 4, size // 2, size // 2).mean(axis=1)
    local = np.concatenate(
        [
            _pooled(colour, cells) - 7,
            _edges(grey, 1, cells),
            _edges(colour, 1, cells),
            _edges(windows, 3, cells),
        ]
    )
    around = _neighbours(cells) @ local @ _neighbours(cells).T
    inputs = np.concatenate([local, around, np.ones_like(local[:1])]).reshape(-1, cells**2)
    return np.asarray(np.maximum(_weights(len(inputs)) @ inputs, 0).mean(axis=1))


def _edges(planes: Planes, lag: int, cells: int) -> Planes:
    """Each cell's edges, from its structure tensor: how strong, how straight, how evenly spread."""
    across = planes - np.concatenate([planes[..., :lag], planes[..., :-lag]], axis=2)
    down = planes - np.concatenate([planes[:, :lag], planes[:, :-lag]], axis=1)
    pairs = (across, across), (down, down), (across, down)
    xx, yy, xy = (np.einsum("bij,bij->ij", *pair) / len(planes) for pair in pairs)
    xx, yy, xy, slope = (_pooled(plane, cells) for plane in (xx, yy, xy, np.sqrt(xx + yy)))
    energy = xx + yy + FLAT
    straightness = np.hypot(xx - yy, 2 * xy) / energy
    evenness = slope / np.sqrt(energy)
    return np.array([np.log(energy) / 3 + 2, 2 * straightness - 1, 4 * evenness - 3], np.float32)


def _pooled(planes: Planes, cells: int) -> Planes:
    pooling = _pooling(planes.shape[-1] // cells, cells)
    return pooling @ planes @ pooling.T


@cache
def _pooling(step: int, cells: int) -> Planes:
    """The matrix that averages the pixels of each cell."""
    return np.repeat(np.eye(cells, dtype=np.float32) / step, step, axis=1)


@cache
def _neighbours(cells: int) -> Planes:
    """The matrix that averages each cell with the one before and the one after."""
    near = abs(np.subtract.outer(range(cells), range(cells))) <= 1
    return np.asarray(near / near.sum(axis=1, keepdims=True), np.float32)


@cache
def _weights(inputs: int) -> Planes:
    """From the generator whose numbers NumPy never changes, since textures are stored."""
    return np.random.RandomState(0).normal(0, 0.7, (TEXTURES, inputs)).astype(np.float32)
