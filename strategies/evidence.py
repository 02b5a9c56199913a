"""Holds a batch of chips as NumPy or torch arrays, so that measures also run on a GPU."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from array_api_compat import array_namespace

Array = Any

MIN_LANDCOVER = 0.85
"""A chip with land cover on less than this share of its area has no land-cover score."""


@dataclass(frozen=True)
class Evidence:
    """A batch as arrays of chips by rows by columns, with bands or classes as a second axis.

    `bands` are R, G, B and NIR of two windows, as reflectance x 10000. `agriculture` is 1, 0, or
    NaN where there is no land cover. `logits` are of background, interior and boundary.
    """

    bands: Array
    valid: Array
    agriculture: Array
    logits: Array | None

    @cached_property
    def xp(self) -> Any:
        """Return the library of these arrays: NumPy or torch."""
        return array_namespace(self.valid)

    @cached_property
    def probabilities(self) -> list[Array]:
        """Return the probabilities of background, interior and boundary."""
        odds = self.xp.exp(self.logits - self.xp.max(self.logits, axis=1, keepdims=True))
        odds /= self.xp.sum(odds, axis=1, keepdims=True)
        return [odds[:, index] for index in range(3)]

    @cached_property
    def is_field(self) -> Array:
        """Return a mask of the pixels where interior or boundary is the likeliest class."""
        background, interior, boundary = self.probabilities
        return (interior > background) | (boundary > background)

    @cached_property
    def is_interior(self) -> Array:
        """Return a mask of the pixels where interior is the likeliest class."""
        _, interior, boundary = self.probabilities
        return self.is_field & (interior >= boundary)

    @cached_property
    def mapped(self) -> Array:
        """Return a mask of the pixels with imagery and land cover, on chips that have enough."""
        mapped = self.valid & ~self.xp.isnan(self.agriculture)
        enough = self.total(mapped) >= MIN_LANDCOVER * self.total(self.valid)
        return mapped & enough[:, None, None]

    def total(self, values: Array) -> Array:
        """Return each chip's sum."""
        return self.xp.sum(values, axis=(1, 2), dtype=self.xp.float32)

    def mean(self, values: Array, where: Array) -> Array:
        """Return each chip's mean over a mask, or NaN if its mask is empty."""
        area = self.total(where)
        return self.total(values * where) / self.xp.where(area > 0, area, self.xp.nan)
