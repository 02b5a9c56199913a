"""Cuts training samples out of chips."""

import math
from collections.abc import Collection

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alearn.imagery.chip import UNKNOWN
from alearn.settings import AugmentationName
from alearn.training.augment import Sample

MAX_ZOOM = 1.35
OVERHANG = 0.25
"""The share of a crop's half-width that may lie beyond the chip, so that its edges are seen too."""


def crop(
    image: Tensor, truth: Tensor, side: int, names: Collection[AugmentationName], rng: Generator
) -> Sample:
    """Return a random square of `side` pixels from the labelled part of a sample.

    The augmentations `angle` and `scale` rotate and zoom the square. Doing that here resamples only
    once, and loses fewer pixels than rotating a finished crop would.
    """
    if side == len(truth) and not {"angle", "scale"}.intersection(names):
        return image, truth
    angle = rng.uniform(-math.pi, math.pi) if "angle" in names else 0
    zoom = MAX_ZOOM ** rng.uniform(-1, 1) if "scale" in names else 1
    half = side / len(truth) * zoom  # The chip spans -1 to 1.
    x, y = (
        _random_centre(span, len(truth), side * zoom, rng) for span in known_spans(truth.numpy())
    )
    cos = half * math.cos(angle)
    sin = half * math.sin(angle)
    return warp(image, truth, [[cos, -sin, x], [sin, cos, y]], side)


def known_spans(truth: NDArray[np.integer]) -> list[range]:
    """Return the ranges of columns and rows that have labelled pixels, or all if none has."""
    known = (np.flatnonzero((truth != UNKNOWN).any(axis=axis)) for axis in (0, 1))
    return [range(at[0], at[-1] + 1) if len(at) else range(len(truth)) for at in known]


def _random_centre(span: range, size: int, width: float, rng: Generator) -> float:
    """Shift by whole pixels, so that a crop that is neither rotated nor zoomed is not blurred."""
    reach = int(max(len(span) - width * (1 - OVERHANG), 0) / 2)
    off_centre = (span.start + span.stop - size) // 2 + rng.integers(-reach, reach + 1)
    return float(off_centre * 2 / size)


def tile_or_cut(image: Tensor, truth: Tensor, side: int, rng: Generator) -> Sample:
    """Return a sample at `side` pixels, by repeating a smaller one or cutting a larger one."""
    if len(truth) == side:
        return image, truth
    times = math.ceil(side / len(truth))
    seams = torch.arange(1, times) * len(truth)
    image = image.tile(times, times)
    truth = truth.tile(times, times)
    for line in (seams - 1, seams):
        truth[line] = UNKNOWN
        truth[:, line] = UNKNOWN
    top, left = rng.integers(len(truth) - side + 1, size=2)
    window = np.s_[..., top : top + side, left : left + side]
    return image[window], truth[window]


def warp(image: Tensor, truth: Tensor, matrix: list[list[float]], side: int) -> Sample:
    """Resample a sample to `side` pixels by an affine map. Pixels from outside it are unknown."""
    theta = torch.tensor([matrix], dtype=image.dtype)
    grid = functional.affine_grid(theta, [1, len(image), side, side], align_corners=False)
    image = functional.grid_sample(image[None], grid, "bilinear", "reflection", False)[0]
    shifted = (truth - UNKNOWN).to(image.dtype)  # the padding is zero, so make zero mean unknown
    shifted = functional.grid_sample(shifted[None, None], grid, "nearest", "zeros", False)[0, 0]
    return image, shifted.long() + UNKNOWN
