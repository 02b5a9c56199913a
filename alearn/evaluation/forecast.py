"""What more hours of labelling would gain, from the rounds so far.

Object F1 is taken to rise by the same step with each doubling of the hours. A line is fitted to the
rounds, starting from the step that was measured on France (see docs/methods.md).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alearn.results import Forecast, Gain

STEP = 0.026
STEP_DOUBT = 0.02
LUCK = 0.012
"""Standard deviations: of the step between regions, and of F1 between two runs on like labels."""

LUCK_WEIGHT = 4
"""So many rounds' worth, against the scatter of the workspace's own."""

Z = 1.645
"""Ranges are at 90%."""

AHEAD = (10, 50)
NEGLIGIBLE = 0.01
FEWEST_ROUNDS = 2


@dataclass(frozen=True)
class LearningCurve:
    """The hours of training labels behind each round's model, and its object F1."""

    hours: Sequence[float]
    f1: Sequence[float]

    def gain(self, more: float) -> Gain:
        """The range for the figure of a round with `more` hours, less the last one's."""
        step, doubt, luck = self._fit()
        beyond = math.log2(self.hours[-1] + more) - np.log2(self.hours).mean()
        expected = np.mean(self.f1) + step * beyond - self.f1[-1]
        half = Z * math.hypot(doubt * beyond, luck * math.sqrt(1 + 1 / len(self.f1)))
        most = 1 - self.f1[-1]
        low = min(expected - half, most / 2)  # the line must bend before it reaches 1
        bounds = np.clip([low, expected + half], 0 - self.f1[-1], most)
        return Gain(more, *bounds.tolist())

    def forecast(self) -> Forecast:
        if len(set(self.hours)) < FEWEST_ROUNDS:
            return Forecast("too early", [])
        step, doubt, _ = self._fit()
        doublings = math.log2(1 + AHEAD[-1] / self.hours[-1])
        verdict = "unclear"
        if (step + Z * doubt) * doublings < NEGLIGIBLE:
            verdict = "not worth it"
        elif step > Z * doubt and step * doublings >= NEGLIGIBLE:
            verdict = "worth it"
        return Forecast(verdict, [self.gain(more) for more in AHEAD])

    def _fit(self) -> tuple[float, float, float]:
        """The step for a doubling, its standard error, and a round's luck."""
        doublings = np.log2(self.hours) - np.log2(self.hours).mean()
        gains = np.array(self.f1) - np.mean(self.f1)
        scatter = gains - doublings * (doublings @ gains) / max(doublings @ doublings, 1e-9)
        variance = (LUCK_WEIGHT * LUCK**2 + scatter @ scatter) / (
            LUCK_WEIGHT + max(len(gains) - 2, 0)
        )
        precision = doublings @ doublings / variance + 1 / STEP_DOUBT**2
        step = (doublings @ gains / variance + STEP / STEP_DOUBT**2) / precision
        return float(step), float(precision**-0.5), math.sqrt(variance)
