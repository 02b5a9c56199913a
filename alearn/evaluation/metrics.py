"""Ratios of summed counts, and their intervals from leaving out one block of chips at a time.

Neighbouring chips share their crops, soils and weather, and a model errs alike on them. So the
block is the unit of evidence, and Student's t allows for how few blocks there are.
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
)
BOUNDARY_METRICS = ("boundary_iou", "boundary_dice")

MIN_BLOCKS = 5
"""On fewer blocks than this, no change is called more than noise."""

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure, and how far it leans on each block. NaN is undefined.

    `deviations` are the jackknife's, scaled so that their norm is the standard error. Those of
    two estimates from the same chips subtract, which pairs them. `blocks` counts those that hold
    a true field, since the others say little. `freedom` is the degrees of freedom of Student's t.
    """

    value: float
    deviations: Values
    blocks: int
    freedom: float

    def __sub__(self, other: "Estimate") -> "Estimate":
        deviations = self.deviations - other.deviations
        freedom = min(self.freedom, other.freedom)
        return Estimate(self.value - other.value, deviations, self.blocks, freedom)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Of estimates from separate sets of chips."""
        return cls(
            float(np.mean([estimate.value for estimate in estimates])),
            np.concatenate([estimate.deviations for estimate in estimates]) / len(estimates),
            min(estimate.blocks for estimate in estimates),
            min(estimate.freedom for estimate in estimates),
        )

    @property
    def defined(self) -> float | None:
        return None if np.isnan(self.value) else self.value

    @property
    def too_few_blocks(self) -> bool:
        return self.blocks < MIN_BLOCKS

    @property
    def standard_error(self) -> float:
        """Zero where nothing shows it."""
        return float(np.linalg.norm(self.deviations)) if self._has_spread else 0.0

    @property
    def interval(self) -> tuple[float, float] | None:
        """At 95%, within what a difference of two shares can be."""
        if not self._has_spread:
            return None
        half = float(special.stdtrit(self.freedom, 0.975)) * self.standard_error
        return max(self.value - half, -1.0), min(self.value + half, 1.0)

    @property
    def share_interval(self) -> tuple[float, float] | None:
        """The interval of a figure that cannot be negative."""
        interval = self.interval
        return (max(interval[0], 0.0), interval[1]) if interval else None

    @property
    def p_value(self) -> float | None:
        """The chance of a figure so far from zero, by noise alone; None if too few blocks tell."""
        if self.too_few_blocks or not self._has_spread:
            return None
        if not self.standard_error:
            return 0.0 if self.value else 1.0
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.standard_error))

    @property
    def sign(self) -> int:
        """1 or -1 if the figure is clear of zero on that side; 0 if it may be noise."""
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
    """The metrics of a set of chips, with the boundary's and `quality` besides.

    `blocks` names each chip's block. A chip without one is a block of its own. Each chip counts
    by its weight, if it has one.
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
    sums: dict[Hashable, Values] = {}
    for counts, block in zip(chips, blocks, strict=True):
        key = object() if block is None else block
        sums[key] = sums.get(key, 0) + counts
    return np.array(list(sums.values())).reshape(len(sums), chips.shape[1])


def freedom(sizes: Values) -> float:
    """One less than Kish's effective number of blocks: a few large ones outweigh many small."""
    effective = sizes.sum() ** 2 / max(np.sum(sizes**2), 1)
    return max(float(effective) - 1, 1)


def deviations(left_out: Values) -> Values:
    """For `Estimate`, from the figure with each block left out."""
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
    ratios["boundary_dice"] = ratios["boundary_f1"]
    # Interior IoU alone would reward a model that draws no lines between fields. Where there is
    # nothing to find and nothing was found, a model has made no mistake.
    parts = [ratios[name] for name in ("pixel_iou", "boundary_iou", "object_f1")]
    ratios["quality"] = np.nan_to_num(parts, nan=1.0).mean(axis=0)
    if sums["background"][0] == 0 and sums["unknown"][0] > 0:
        # Presence-only labels mark no ground on which a prediction could be wrong.
        for name in ("pixel_precision", "object_precision", "object_f1"):
            ratios[name] = np.full_like(ratios["quality"], np.nan)
    return {name: ratios[name] for name in (*METRICS, *BOUNDARY_METRICS, "quality")}
