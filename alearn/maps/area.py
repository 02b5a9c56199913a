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


def share_in_zone(
    mapped_share: float,
    chips: Sequence[ErrorMatrix],
    weights: Sequence[float],
    blocks: Sequence[Hashable],
    is_inside: Sequence[bool],
) -> Estimate:
    """Return the corrected share of a zone of at least a chip's size, using the whole sample.

    This is a composite small-area estimator (Rao and Molina 2015). The whole sample's
    error rates are applied to the zone's map, and then moved toward the errors that remain on the
    zone's own n blocks, by n / (n + 1). However the errors cluster, the mean squared error of that
    is at most a chip's variance divided by n + 1.
    """
    synthetic = farmland_share(mapped_share, chips, weights, blocks)
    table = np.array(chips)
    areas = (table[:, 0] + table[:, 2]) * weights
    totals = np.dot(weights, table)
    rates = totals[1::2] / np.maximum(totals[::2], 1e-9)
    errors = (
        (table[:, 1::2].sum(axis=1) - table[:, ::2] @ rates) * weights / np.maximum(areas, 1e-9)
    )
    variance = float(np.average(errors**2, weights=areas))
    inside = areas * is_inside
    own_blocks = shift = 0.0
    if inside.any():
        sizes = sums_by_block(inside[:, None], blocks)
        own_blocks = float(sizes.sum() ** 2 / np.sum(sizes**2))
        shift = float(np.average(errors, weights=inside))
        variance = max(variance, float(np.average(errors**2, weights=inside)))
    rest = 1 / (own_blocks + 1)
    spread = np.append(rest * synthetic.deviations, np.sqrt(variance * rest))
    value = float(np.clip(synthetic.value + (1 - rest) * shift, 0, 1))
    return Estimate(value, spread, synthetic.blocks, synthetic.freedom)
