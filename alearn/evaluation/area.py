"""The share of the ground that is farmed: a map's, corrected by a random sample of labelled chips.

This is the estimator of Olofsson et al. 2014 (doi:10.1016/j.rse.2014.02.015), with the map's two
classes as strata. Each chip counts by its weight in the sample. Blocks were drawn
and not pixels, so the standard error is the jackknife's over blocks.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alearn.evaluation.metrics import Estimate, deviations, freedom, sums_by_block


class ErrorMatrix(NamedTuple):
    """A chip's known ground that is mapped as fields and as other, and the farmed part of each."""

    fields: float
    farmed_in_fields: float
    other: float
    farmed_in_other: float

    @classmethod
    def of(
        cls, mapped: NDArray[np.bool_], farmed: NDArray[np.bool_], pixel_area: float
    ) -> "ErrorMatrix":
        cells = mapped, mapped & farmed, ~mapped, ~mapped & farmed
        return cls(*(float(cell.sum()) * pixel_area for cell in cells))


def farmed_share(
    mapped_share: float,
    chips: Sequence[ErrorMatrix],
    weights: Sequence[float],
    blocks: Sequence[Hashable],
) -> Estimate:
    """Undefined if a class of the map has ground, and the chips hold none of it."""
    sums = sums_by_block(np.array(chips) * np.array(weights)[:, None], blocks)
    totals = sums.sum(axis=0)
    fields, farmed_in_fields, other, farmed_in_other = np.vstack([totals, totals - sums]).T
    shares = np.zeros(len(fields))
    strata = (mapped_share, farmed_in_fields, fields), (1 - mapped_share, farmed_in_other, other)
    for weight, farmed, seen in strata:
        if weight > 0:
            with np.errstate(invalid="ignore", divide="ignore"):
                shares += weight * farmed / seen
    ground = sums[:, 0] + sums[:, 2]
    blocks_seen = int(np.count_nonzero(ground))
    return Estimate(float(shares[0]), deviations(shares[1:]), blocks_seen, freedom(ground))
