"""Cuts the piece of a chip that one place in a batch gets."""

import math
from collections.abc import Collection

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from alearn.chips.chip import UNKNOWN
from alearn.settings import AugmentationName
from alearn.training.augment import Sample, warp

MAX_ZOOM = 1.35
OVERHANG = 0.25
"""The share of a crop's half-width that may lie beyond the chip, so that its edges are seen too."""


def crop(
    image: Tensor, truth: Tensor, side: int, names: Collection[AugmentationName], rng: Generator
) -> Sample:
    """A square of `side` pixels from a sample's known ground. What lies beyond that is unknown.

    With the augmentations `angle` and `scale`, it lies at any angle and is a little enlarged or
    shrunk. Cutting it so costs one resampling, and wastes less than turning a crop would.
    """
    if side == len(truth) and not {"angle", "scale"}.intersection(names):
        return image, truth
    angle = rng.uniform(-math.pi, math.pi) if "angle" in names else 0
    zoom = MAX_ZOOM ** rng.uniform(-1, 1) if "scale" in names else 1
    half = side / len(truth) * zoom  # where the chip reaches from -1 to 1
    x, y = (_middle(span, len(truth), side * zoom, rng) for span in known_spans(truth.numpy()))
    cos = half * math.cos(angle)
    sin = half * math.sin(angle)
    return warp(image, truth, [[cos, -sin, x], [sin, cos, y]], side)


def known_spans(truth: NDArray[np.integer]) -> list[range]:
    """The columns and the rows over which known ground reaches, or else all of them."""
    held = (np.flatnonzero((truth != UNKNOWN).any(axis=axis)) for axis in (0, 1))
    return [range(at[0], at[-1] + 1) if len(at) else range(len(truth)) for at in held]


def _middle(span: range, size: int, width: float, rng: Generator) -> float:
    """By whole pixels, so that a crop which is neither turned nor zoomed is not blurred."""
    reach = int(max(len(span) - width * (1 - OVERHANG), 0) / 2)
    off_centre = (span.start + span.stop - size) // 2 + rng.integers(-reach, reach + 1)
    return float(off_centre * 2 / size)


def fitted(image: Tensor, truth: Tensor, side: int, rng: Generator) -> Sample:
    """A replayed chip at the size of the region's: repeated if it is smaller, and cut if larger."""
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
