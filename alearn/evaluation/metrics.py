"""Ratios of summed counts, and their intervals from resampling chips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from alearn.evaluation.counts import Counts

METRICS = (
    "pixel_iou",
    "pixel_precision",
    "pixel_recall",
    "object_precision",
    "object_recall",
    "object_f1",
)
RESAMPLES = 1000

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure on the chips as they are, and on each resample of them. NaN is undefined.

    Sets of one size are always resampled alike, so the difference of two estimates from the same
    chips is paired.
    """

    value: float
    resamples: Values

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resamples - other.resamples)

    @classmethod
    def mean(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        return cls(
            float(np.mean([estimate.value for estimate in estimates])),
            np.mean([estimate.resamples for estimate in estimates], axis=0),
        )

    @property
    def defined(self) -> float | None:
        return None if np.isnan(self.value) else self.value

    @property
    def interval(self) -> tuple[float, float] | None:
        """The central 95% of the resamples."""
        if np.isnan(self.value) or np.isnan(self.resamples).all():
            return None
        low, high = np.nanpercentile(self.resamples, [2.5, 97.5])
        return float(low), float(high)

    @property
    def standard_error(self) -> float:
        return 0.0 if self.interval is None else float(np.nanstd(self.resamples))

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies clear of zero on that side; 0 if it is within noise."""
        low, high = self.interval or (0, 0)
        return (low > 0) - (high < 0)


def estimate(chips: Sequence[Counts]) -> dict[str, Estimate]:
    """The metrics of a set of chips, with `boundary_iou` and `quality` besides."""
    table = np.array(chips, dtype=np.float64).reshape(len(chips), len(Counts._fields))
    totals = table.sum(axis=0)
    sums = np.full((RESAMPLES, len(totals)), np.nan)
    if len(chips) > 1:  # one chip says nothing about its own noise
        shares = np.full(len(chips), 1 / len(chips))
        sums = np.random.default_rng(0).multinomial(len(chips), shares, RESAMPLES) @ table
    columns = dict(zip(Counts._fields, np.vstack([totals, sums]).T, strict=True))
    return {name: Estimate(float(v[0]), v[1:]) for name, v in _ratios(columns).items()}


def _ratios(sums: dict[str, Values]) -> dict[str, Values]:
    ratios = {}
    with np.errstate(invalid="ignore"):
        for kind in ("pixel", "boundary", "object"):
            tp, fp, fn = (sums[f"{kind}_{part}"] for part in ("tp", "fp", "fn"))
            ratios[f"{kind}_iou"] = tp / (tp + fp + fn)
            ratios[f"{kind}_precision"] = tp / (tp + fp)
            ratios[f"{kind}_recall"] = tp / (tp + fn)
            ratios[f"{kind}_f1"] = 2 * tp / (2 * tp + fp + fn)
    # Interior IoU alone would reward a model that draws no lines between fields. Where there is
    # nothing to find and nothing was found, a model has made no mistake.
    parts = [ratios[name] for name in ("pixel_iou", "boundary_iou", "object_f1")]
    quality = np.nan_to_num(parts, nan=1.0).mean(axis=0)
    ratios["quality"] = np.where(np.isnan(sums["pixel_tp"]), np.nan, quality)
    if sums["background"][0] == 0 and sums["unknown"][0] > 0:
        # Presence-only labels mark no ground on which a prediction could be wrong.
        for name in ("pixel_precision", "object_precision", "object_f1"):
            ratios[name] = np.full_like(quality, np.nan)
    return {name: ratios[name] for name in (*METRICS, "boundary_iou", "quality")}
