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
    grey = np.log(abs(bands.reshape(2, 4, size, size).mean(axis=1)) + DARK)
    colour = np.log(abs(_halved(bands)) + DARK)
    local = np.concatenate(
        [
            _pooled(colour, cells) - 7,
            _edges(grey, 1, cells),
            _edges(colour, 1, cells),
            _edges(_halved(grey), 3, cells),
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
    xx, yy, xy, slope = _pooled(np.stack([xx, yy, xy, np.sqrt(xx + yy)]), cells)
    energy = xx + yy + FLAT
    straightness = np.hypot(xx - yy, 2 * xy) / energy
    evenness = slope / np.sqrt(energy)
    return np.array([np.log(energy) / 3 + 2, 2 * straightness - 1, 4 * evenness - 3], np.float32)


def _halved(planes: Planes) -> Planes:
    rows = planes[:, ::2] + planes[:, 1::2]
    return np.asarray((rows[..., ::2] + rows[..., 1::2]) / 4, np.float32)


def _pooled(planes: Planes, cells: int) -> Planes:
    step = planes.shape[-1] // cells
    rows = planes.reshape(len(planes), cells, step, -1).sum(axis=2)
    return np.asarray(sum(rows[..., start::step] for start in range(step)) / step**2)


@cache
def _neighbours(cells: int) -> Planes:
    """The matrix that averages each cell with the one before and the one after."""
    near = abs(np.subtract.outer(range(cells), range(cells))) <= 1
    return np.asarray(near / near.sum(axis=1, keepdims=True), np.float32)


@cache
def _weights(inputs: int) -> Planes:
    """From the generator whose numbers NumPy never changes, since textures are stored."""
    return np.random.RandomState(0).normal(0, 0.7, (TEXTURES, inputs)).astype(np.float32)
