import re

import numpy as np
import pytest

from alearn.evaluation.forecast import LearningCurve, verdict_on
from alearn.results import Forecast


@pytest.mark.parametrize(
    ("hours", "f1", "verdict"),
    [
        ([5], [0.3], "too early"),
        ([2, 4, 8], [0.30, 0.40, 0.48], "worth it"),
        ([5, 10, 15], [0.5, 0.9, 0.99], "not worth it"),
        ([5, 6], [0.40, 0.39], "unclear"),
        ([2, 4, 6, 8], [0.3, 0.5, 0.6, 0.58], "unclear"),
    ],
)
def test_when_to_stop(hours, f1, verdict):
    assert verdict_on(LearningCurve(hours, f1).gain(hours[-1])) == verdict


def test_the_range_contains_the_next_round_of_synthetic_curves():
    rng = np.random.default_rng(0)
    hours = np.array([2.0, 4, 6, 8])
    held = []
    for step in rng.normal(0.026, 0.02, 400):
        f1 = 0.3 + step * np.log2(hours) + rng.normal(0, 0.012, 4)
        gain = LearningCurve(hours[:3], f1[:3]).gain(2)
        held.append(gain.low <= f1[3] - f1[2] <= gain.high)
    assert 0.85 < np.mean(held) < 0.96


def test_more_hours_are_not_given_the_same_range():
    steep = LearningCurve([0.1, 0.2, 0.4], [0.6, 0.7, 0.8])
    assert steep.gain(10).low < steep.gain(50).low < steep.gain(50).high < 0.2


def test_the_printed_verdict_follows_from_the_printed_range_which_f1_can_reach():
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(1000):
        count = rng.integers(2, 7)
        f1 = (rng.uniform(-0.1, 1) + rng.normal(0.03, 0.04, count).cumsum()).clip(0, 1)
        setback = rng.random() < 0.2
        curve = LearningCurve(rng.uniform(0.1, 20, count).cumsum(), f1, setback=setback)
        gain = curve.gain(rng.uniform(0.1, 50))
        assert 0 <= f1[-1] + gain.low <= f1[-1] + gain.high <= 1
        text = str(Forecast(verdict_on(gain), [gain]))
        ends = list(map(float, re.search("by (.*) after", text)[1].split(" to ")))
        assert "-0.00" not in text
        assert ("likely to pay" in text) == (ends[0] > 0 and ends[-1] > 0.01)
        assert ("not worth it" in text) == (ends[-1] <= 0.01)
        assert not (setback and "likely to pay" in text)
        seen.add(verdict_on(gain))
    assert len(seen) == 3
