"""Forecasts what more hours of labelling would gain, from the rounds so far.

Object F1 is assumed to rise by the same step whenever the hours double. The step is fitted to the
rounds, starting from the value that was measured in France (see docs/methods.md).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alearn.evaluation.results import Forecast, Gain

STEP = 0.026  # the expected gain in object F1 when the hours double
STEP_SD = 0.02  # the standard deviation of that step between regions
NOISE_SD = 0.012  # the standard deviation of object F1 between runs on similar labels
NOISE_WEIGHT = 4  # In estimating the noise, NOISE_SD weighs as much as this many real rounds.
Z = 1.645  # for 90% ranges
HOURS_AHEAD = (10, 50)
NEGLIGIBLE = 0.01  # A smaller gain in object F1 is not worth more labelling.
FEWEST_ROUNDS = 2


@dataclass(frozen=True)
class LearningCurve:
    """For each round, the total hours spent labelling training chips, and the object F1."""

    hours: Sequence[float]
    f1: Sequence[float]

    def gain(self, more: float) -> Gain:
        """Return the 90% range of the change in object F1 after `more` hours of labelling."""
        step, step_error, noise = self._fit()
        beyond = math.log2(self.hours[-1] + more) - np.log2(self.hours).mean()
        expected = np.mean(self.f1) + step * beyond - self.f1[-1]
        half = Z * math.hypot(step_error * beyond, noise * math.sqrt(1 + 1 / len(self.f1)))
        most = 1 - self.f1[-1]
        low = min(expected - half, most / 2)  # gains must slow down as F1 nears 1
        bounds = np.clip([low, expected + half], 0 - self.f1[-1], most)
        return Gain(more, *bounds.tolist())

    def forecast(self) -> Forecast:
        """Return whether more labelling is likely to pay, with the gains to expect."""
        if len(set(self.hours)) < FEWEST_ROUNDS:
            return Forecast("too early", [])
        step, step_error, _ = self._fit()
        doublings = math.log2(1 + HOURS_AHEAD[-1] / self.hours[-1])
        verdict = "unclear"
        if (step + Z * step_error) * doublings < NEGLIGIBLE:
            verdict = "not worth it"
        elif step > Z * step_error and step * doublings >= NEGLIGIBLE:
            verdict = "worth it"
        return Forecast(verdict, [self.gain(more) for more in HOURS_AHEAD])

    def _fit(self) -> tuple[float, float, float]:
        """Return the fitted step, its standard error, and the noise of one round's object F1."""
        doublings = np.log2(self.hours) - np.log2(self.hours).mean()
        gains = np.array(self.f1) - np.mean(self.f1)
        scatter = gains - doublings * (doublings @ gains) / max(doublings @ doublings, 1e-9)
        freedom = NOISE_WEIGHT + max(len(gains) - 2, 0)
        variance = (NOISE_WEIGHT * NOISE_SD**2 + scatter @ scatter) / freedom
        precision = doublings @ doublings / variance + 1 / STEP_SD**2
        step = (doublings @ gains / variance + STEP / STEP_SD**2) / precision
        return float(step), float(precision**-0.5), math.sqrt(variance)
