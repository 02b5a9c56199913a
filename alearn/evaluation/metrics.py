"""Computes metrics from summed counts, with intervals from leaving out one block at a time.

A model makes similar errors on neighbouring chips, so blocks are treated as the independent
samples, and not chips. Student's t allows for their small number.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from alearn.evaluation.counts import Counts

METRICS = (
    "pixel_iou",
    "pixel_precision",
    "pixel_recall",
    "object_precision",
    "object_recall",
    "object_f1",
    "right_farmland",
)
BOUNDARY_METRICS = ("boundary_iou", "boundary_dice")

MIN_BLOCKS = 5  # With fewer blocks, no change is called significant.
QUALITY = "the mean of pixel IoU, boundary IoU and object F1"  # explains "quality" to users

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure with its sampling error. A `value` of NaN means that it is undefined.

    Subtracting two estimates from the same chips gives their paired difference.
    """

    value: float
    deviations: Values  # one per left-out block, scaled so that their norm is the standard error
    blocks: int  # the number of blocks that contain a true field
    freedom: float  # the degrees of freedom of Student's t

    def __sub__(self, other: "Estimate") -> "Estimate":
        deviations = self.deviations - other.deviations
        freedom = min(self.freedom, other.freedom)
        return Estimate(self.value - other.value, deviations, self.blocks, freedom)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Return the mean of estimates that come from separate sets of chips."""
        return cls(
            float(np.mean([estimate.value for estimate in estimates])),
            np.concatenate([estimate.deviations for estimate in estimates]) / len(estimates),
            min(estimate.blocks for estimate in estimates),
            min(estimate.freedom for estimate in estimates),
        )

    @property
    def defined(self) -> float | None:
        """The value, or None if it is undefined."""
        return None if np.isnan(self.value) else self.value

    @property
    def too_few_blocks(self) -> bool:
        """Whether there are too few blocks to tell a change from noise."""
        return self.blocks < MIN_BLOCKS

    @property
    def standard_error(self) -> float:
        """The standard error, or zero if it cannot be estimated."""
        return float(np.linalg.norm(self.deviations)) if self._has_spread else 0.0

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval, limited to the range from -1 to 1."""
        if not self._has_spread:
            return None
        half = float(special.stdtrit(self.freedom, 0.975)) * self.standard_error
        return max(self.value - half, -1.0), min(self.value + half, 1.0)

    @property
    def share_interval(self) -> tuple[float, float] | None:
        """The 95% interval limited to the range from 0 to 1, for a figure that is a share."""
        interval = self.interval
        return (max(interval[0], 0.0), interval[1]) if interval else None

    @property
    def p_value(self) -> float | None:
        """The two-sided p-value against zero, or None if there are too few blocks."""
        if self.too_few_blocks or not self._has_spread:
            return None
        if not self.standard_error:
            return 0.0 if self.value else 1.0
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.standard_error))

    @property
    def sign(self) -> int:
        """The sign of the figure if it differs significantly from zero, and otherwise 0."""
        is_clear = self.p_value is not None and self.p_value < 0.05
        return int(np.sign(self.value)) if is_clear else 0

    @property
    def _has_spread(self) -> bool:
        return self.blocks > 1 and bool(np.isfinite([self.value, *self.deviations]).all())


def estimate(
    chips: Sequence[Counts],
    blocks: Sequence[Hashable] | None = None,
    weights: Sequence[float] | None = None,
) -> dict[str, Estimate]:
    """Return the metrics of some chips by name, including `BOUNDARY_METRICS` and "quality".

    `blocks` and `weights` have an entry for each chip. A chip without a block is its own block.
    """
    table = np.array(chips, np.float64).reshape(-1, len(Counts._fields))
    if weights is not None:
        table *= np.reshape(weights, (-1, 1))
    sums = sums_by_block(table, blocks or [None] * len(chips))
    totals = sums.sum(axis=0)
    whole_then_each_left_out = np.vstack([totals, totals - sums])
    columns = dict(zip(Counts._fields, whole_then_each_left_out.T, strict=True))
    tp, fp, fn = (sums[:, Counts._fields.index(f"pixel_{part}")] for part in ("tp", "fp", "fn"))
    with_fields = int(np.count_nonzero(tp + fn))
    return {
        name: Estimate(float(values[0]), deviations(values[1:]), with_fields, freedom(tp + fp + fn))
        for name, values in _ratios(columns).items()
    }


def sums_by_block(chips: Values, blocks: Sequence[Hashable]) -> Values:
    """Add up the rows of a table by block. A row whose block is None stays separate."""
    sums: dict[Hashable, Values] = {}
    for counts, block in zip(chips, blocks, strict=True):
        key = object() if block is None else block
        sums[key] = sums.get(key, 0) + counts
    return np.array(list(sums.values())).reshape(len(sums), chips.shape[1])


def freedom(sizes: Values) -> float:
    """Return the degrees of freedom for blocks of these `sizes`.

    That is Kish's effective number of blocks minus one. Unequal sizes make it smaller.
    """
    effective = sizes.sum() ** 2 / max(np.sum(sizes**2), 1)
    return max(float(effective) - 1, 1)


def deviations(left_out: Values) -> Values:
    """Return the `deviations` of an `Estimate`, given its value with each block left out."""
    count = len(left_out)
    if not count:
        return left_out
    return np.asarray((left_out - left_out.mean()) * np.sqrt((count - 1) / count))


def _ratios(sums: dict[str, Values]) -> dict[str, Values]:
    ratios = {}
    with np.errstate(invalid="ignore"):
        for kind in ("pixel", "boundary", "object"):
            tp, fp, fn = (sums[f"{kind}_{part}"] for part in ("tp", "fp", "fn"))
            ratios[f"{kind}_iou"] = tp / (tp + fp + fn)
            ratios[f"{kind}_precision"] = tp / (tp + fp)
            ratios[f"{kind}_recall"] = tp / (tp + fn)
            ratios[f"{kind}_f1"] = 2 * tp / (2 * tp + fp + fn)
        ratios["right_farmland"] = sums["right_farmland"] / sums["farmland"]
    ratios["boundary_dice"] = ratios["boundary_f1"]
    # Interior IoU alone would reward a model that draws no lines between fields. Where there is
    # nothing to find and nothing was found, a model has made no mistake.
    parts = [ratios[name] for name in ("pixel_iou", "boundary_iou", "object_f1")]
    ratios["quality"] = np.nan_to_num(parts, nan=1.0).mean(axis=0)
    if sums["background"][0] == 0 and sums["unknown"][0] > 0:
        # Presence-only labels have no background, so no prediction can be shown to be false.
        for name in ("pixel_precision", "object_precision", "object_f1"):
            ratios[name] = np.full_like(ratios["quality"], np.nan)
    return {name: ratios[name] for name in (*METRICS, *BOUNDARY_METRICS, "quality")}
