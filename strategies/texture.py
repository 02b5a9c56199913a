"""Describes a chip without a model, so that one description serves every round.

Like the measures, textures are means over a chip of something local. They average random functions
of each cell's colour and edges (after Rolf et al. 2021).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

CELL = 8
TEXTURES = 128
DARK = 300
"""This is added to reflectance x 10000 before the logarithm, to hide the noise in shadows."""

FLAT = 1e-5


def textures(bands: Planes) -> Planes:
    """Return the texture features of one chip, from its eight bands."""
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
    """Return the strength, straightness and evenness of each cell's edges (structure tensor)."""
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
    """Return the matrix that averages the pixels of each cell."""
    return np.repeat(np.eye(cells, dtype=np.float32) / step, step, axis=1)


@cache
def _neighbours(cells: int) -> Planes:
    """Return the matrix that averages each cell with the one before and the one after."""
    near = abs(np.subtract.outer(range(cells), range(cells))) <= 1
    return np.asarray(near / near.sum(axis=1, keepdims=True), np.float32)


@cache
def _weights(inputs: int) -> Planes:
    """Use `RandomState`, whose numbers NumPy never changes, because textures are stored."""
    return np.random.RandomState(0).normal(0, 0.7, (TEXTURES, inputs)).astype(np.float32)
