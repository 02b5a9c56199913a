"""Estimates the share of an area that is farmland, from a map and a random sample of labels.

This is the estimator of Olofsson et al. 2014 (doi:10.1016/j.rse.2014.02.015), with the map's two
classes as strata and weighted chips. Blocks were sampled, so the standard error is their jackknife.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from alearn.evaluation.metrics import Estimate, deviations, freedom, sums_by_block


class ErrorMatrix(NamedTuple):
    """A chip's labelled area that is mapped as fields and as other, and the farmland in each."""

    fields: float
    farmed_in_fields: float
    other: float
    farmed_in_other: float

    @classmethod
    def of(cls, mapped: NDArray[np.bool_], farmed: NDArray[np.bool_], pixel_area: float) -> Self:
        """Return the areas from the pixels that are mapped as fields and labelled as fields."""
        cells = mapped, mapped & farmed, ~mapped, ~mapped & farmed
        return cls(*(float(cell.sum()) * pixel_area for cell in cells))


def farmland_share(
    mapped_share: float,
    chips: Sequence[ErrorMatrix],
    weights: Sequence[float],
    blocks: Sequence[Hashable],
) -> Estimate:
    """Return the corrected share. It is undefined if the chips miss a class that the map has."""
    sums = sums_by_block(np.array(chips) * np.array(weights)[:, None], blocks)
    totals = sums.sum(axis=0)
    fields, farmed_in_fields, other, farmed_in_other = np.vstack([totals, totals - sums]).T
    shares = np.zeros(len(fields))
    strata = (mapped_share, farmed_in_fields, fields), (1 - mapped_share, farmed_in_other, other)
    for weight, farmed, sampled in strata:
        if weight > 0:
            with np.errstate(invalid="ignore", divide="ignore"):
                shares += weight * farmed / sampled
    areas = sums[:, 0] + sums[:, 2]
    block_count = int(np.count_nonzero(areas))
    return Estimate(float(shares[0]), deviations(shares[1:]), block_count, freedom(areas))
