"""What is known of a batch of chips, in the terms that measures are written in.

The arrays are NumPy's or torch's, so that a GPU reduces a batch where it lies.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from array_api_compat import array_namespace

Array = Any

MIN_LANDCOVER = 0.85
"""A chip with land cover on less of its ground than this has no land-cover score."""


@dataclass(frozen=True)
class Evidence:
    """Arrays of chips by rows by columns, with bands or classes as a second axis.

    `bands` are R, G, B and NIR of two windows, as reflectance x 10000. `agriculture` is 1, 0, or
    NaN where there is no land cover. `logits` are of background, interior and boundary.
    """

    bands: Array
    valid: Array
    agriculture: Array
    logits: Array | None

    @cached_property
    def xp(self) -> Any:
        return array_namespace(self.valid)

    @cached_property
    def probabilities(self) -> list[Array]:
        """Of background, interior and boundary."""
        odds = self.xp.exp(self.logits - self.xp.max(self.logits, axis=1, keepdims=True))
        odds /= self.xp.sum(odds, axis=1, keepdims=True)
        return [odds[:, index] for index in range(3)]

    @cached_property
    def is_field(self) -> Array:
        """Where interior or boundary is the likeliest class."""
        background, interior, boundary = self.probabilities
        return (interior > background) | (boundary > background)

    @cached_property
    def is_interior(self) -> Array:
        _, interior, boundary = self.probabilities
        return self.is_field & (interior >= boundary)

    @cached_property
    def mapped(self) -> Array:
        """Where both imagery and land cover exist; nowhere on a chip with too little of that."""
        mapped = self.valid & ~self.xp.isnan(self.agriculture)
        enough = self.total(mapped) >= MIN_LANDCOVER * self.total(self.valid)
        return mapped & enough[:, None, None]

    def total(self, values: Array) -> Array:
        return self.xp.sum(values, axis=(1, 2), dtype=self.xp.float32)

    def mean(self, values: Array, where: Array) -> Array:
        """Each chip's mean over some of its ground; NaN if that is none."""
        area = self.total(where)
        return self.total(values * where) / self.xp.where(area > 0, area, self.xp.nan)
