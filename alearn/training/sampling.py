"""Decides at random how each sample is cut and varied, and reads the pixels that it needs.

The augmentations are those of PRUE (arXiv 2603.27101). `augment.py` applies them to whole batches.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from alearn.evaluation.packed import Packed
from alearn.imagery.chip import UNKNOWN
from alearn.settings import AugmentationName

MAX_ZOOM = 1.35
OVERHANG = 0.25
"""The share of a crop's half-width that may lie beyond the chip, so that its edges are seen too."""


class Symmetry(NamedTuple):
    """The axes of a batch that are flipped, and whether they are then exchanged."""

    flips: tuple[int, ...]
    is_transposed: bool


FLIPS = [Symmetry(flips, False) for flips in ((), (1,), (2,), (1, 2))]
TURNS = [Symmetry((), False), Symmetry((2,), True), Symmetry((1, 2), False), Symmetry((1,), True)]
SYMMETRIES = {
    (False, False): FLIPS[:1],
    (True, False): FLIPS,
    (False, True): TURNS,
    (True, True): [*FLIPS, *(Symmetry(flips, True) for flips, _ in FLIPS)],
}
"""The symmetries to draw from, by whether `flips` and `turns` are asked for."""


class Sample(NamedTuple):
    """One use of an example. Its middle lies `shift` pixels right of and below the chip's.

    `width` is the side of the square that is read, which has room for the `angle` and `zoom`.
    """

    example: Packed
    symmetry: Symmetry
    is_swapped: bool
    gain: float
    angle: float
    zoom: float
    shift: tuple[int, int]
    width: int

    @classmethod
    def at_random(
        cls, example: Packed, side: int, names: Collection[AugmentationName], rng: Generator
    ) -> Self:
        """Draw a square of `side` pixels from the labelled part of an example."""
        symmetries = SYMMETRIES["flips" in names, "turns" in names]
        symmetry = symmetries[rng.integers(len(symmetries))]
        # `ftw` trains with window B first but predicts with A first, so a model must take both.
        is_swapped = "window-swap" in names and rng.random() < 0.5
        # Half of the time, the brightness is divided by a factor from 0.5 to 1.5.
        gain = 1 / rng.uniform(0.5, 1.5) if "brightness" in names and rng.random() < 0.5 else 1
        angle = rng.uniform(-math.pi, math.pi) if "angle" in names else 0
        zoom = MAX_ZOOM ** rng.uniform(-1, 1) if "scale" in names else 1
        size = example.grid.size
        x = y = 0
        if is_warped(size, side, names):
            x, y = (_random_shift(span, size, side * zoom, rng) for span in example.spans)
        reach = MAX_ZOOM ** ("scale" in names) * math.sqrt(2) ** ("angle" in names)
        width = min(2 * math.ceil(side * reach / 2) + 2, max(size, side))
        return cls(example, symmetry, is_swapped, gain, angle, zoom, (x, y), width)

    @property
    def corner(self) -> tuple[int, int]:
        """The column and row of the square that is read, which lies inside the chip."""
        room = max(self.example.grid.size - self.width, 0)
        left, top = (min(max(room // 2 + shift, 0), room) for shift in self.shift)
        return left, top

    def matrix(self, side: int) -> list[list[float]]:
        """Return the affine map from the sample to the square that is read, both from -1 to 1."""
        room = max(self.example.grid.size - self.width, 0)
        x, y = (
            2 * (room / 2 + shift - at) / self.width
            for shift, at in zip(self.shift, self.corner, strict=True)
        )
        half = side * self.zoom / self.width
        cos, sin = half * math.cos(self.angle), half * math.sin(self.angle)
        return [[cos, -sin, x], [sin, cos, y]]

    def read(self) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Return the square's bands and truth. A chip that is smaller is repeated to fill it."""
        size = self.example.grid.size
        left, top = self.corner
        bands, truth = self.example.rows(top, min(self.width, size))
        if size < self.width:
            more = (0, self.width - size)
            bands, truth = np.pad(bands, (more, more, (0, 0)), "wrap"), np.pad(truth, more, "wrap")
            is_seam = np.isin(np.arange(self.width) % size, (0, size - 1))
            truth[is_seam] = truth[:, is_seam] = UNKNOWN
        return bands[:, left : left + self.width], truth[:, left : left + self.width]


def is_warped(size: int, side: int, names: Collection[AugmentationName]) -> bool:
    """Return whether samples of this side must be resampled from chips of this size."""
    return side < size or "angle" in names or "scale" in names


def _random_shift(span: range, size: int, width: float, rng: Generator) -> int:
    """Shift by whole pixels, so that a crop that is neither rotated nor zoomed is not blurred."""
    reach = int(max(len(span) - width * (1 - OVERHANG), 0) / 2)
    return (span.start + span.stop - size) // 2 + int(rng.integers(-reach, reach + 1))
