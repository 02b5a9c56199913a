"""Forecasts what more hours of labelling would gain, from the rounds so far.

Whenever the hours double, the same share of the model's remaining error is assumed to go. That
share is fitted to the rounds, starting from what was measured in France (see docs/methods.md).
The fit is a straight line through -log(1 - accuracy), which no accuracy above 1 can reach.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alearn.evaluation.results import Gain

STEP = 0.043  # the expected rise of the line when the hours double: 0.026 at an object F1 of 0.4
STEP_SD = 0.033  # the standard deviation of that step between regions
NOISE_SD = 0.02  # the standard deviation between runs on similar labels, on the same scale
NOISE_WEIGHT = 4  # In estimating the noise, NOISE_SD weighs as much as this many real rounds.
Z = 1.645  # for 90% ranges
FEWEST_ROUNDS = 2


@dataclass(frozen=True)
class LearningCurve:
    """For each round, the total hours spent labelling training chips, and the accuracy reached.

    `current` is the accuracy of the model in use, if that is not the last. After a `setback`,
    which is a round that did harm, no gain is promised.
    """

    hours: Sequence[float]
    accuracy: Sequence[float]
    current: float | None = None
    setback: bool = False

    def gain(self, more: float) -> Gain | None:
        """Return the 90% range of the change after `more` hours, or None if it is too early."""
        if len(set(self.hours)) < FEWEST_ROUNDS:
            return None
        step, step_error, noise = self._fit()
        beyond = math.log2(self.hours[-1] + more) - np.log2(self.hours).mean()
        expected = _on_line(self.accuracy).mean() + step * beyond
        half = Z * math.hypot(step_error * beyond, noise * math.sqrt(1 + 1 / len(self.hours)))
        now = self.accuracy[-1] if self.current is None else self.current
        low, high = (-math.expm1(-max(expected + side, 0)) - now for side in (-half, half))
        if self.setback or self.accuracy[-1] < self.accuracy[-2]:
            low = min(low, 0)
        return Gain(more, low, high)

    def _fit(self) -> tuple[float, float, float]:
        """Return the fitted step, its standard error, and the noise of one round."""
        doublings = np.log2(self.hours) - np.log2(self.hours).mean()
        gains = _on_line(self.accuracy) - _on_line(self.accuracy).mean()
        scatter = gains - doublings * (doublings @ gains) / max(doublings @ doublings, 1e-9)
        freedom = NOISE_WEIGHT + max(len(gains) - 2, 0)
        variance = (NOISE_WEIGHT * NOISE_SD**2 + scatter @ scatter) / freedom
        precision = doublings @ doublings / variance + 1 / STEP_SD**2
        step = (doublings @ gains / variance + STEP / STEP_SD**2) / precision
        return float(step), float(precision**-0.5), math.sqrt(variance)


def verdict_on(gain: Gain | None) -> str:
    """Return what a range says, once it is rounded as it is shown. A gain of 0.01 is negligible."""
    if gain is None:
        return "too early"
    if round(gain.high, 2) <= 0.01:
        return "not worth it"
    return "worth it" if round(gain.low, 2) > 0 else "unclear"


def _on_line(accuracy: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(-np.log1p(-np.minimum(accuracy, 0.999)))
