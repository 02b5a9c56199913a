"""Estimates the probability that a predicted field matches a true one at an IoU above 0.5."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from alearn.evaluation.surroundings import MapPart
from alearn.evaluation.whole_fields import FieldMatches
from alearn.imagery.chip import Example

MIN_FIELDS = 10  # The regression needs this many right fields, and as many wrong ones.
MAX_PROBABILITY = 0.99  # Only a checked field is certain.
MIN_SHARE = 0.02  # A label shows too little of a field that has less than this on its chip.

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Outcomes:
    """The fields mapped on labelled chips, with their area in m² and their weight in the sample."""

    confidence: Values
    area: Values
    right: NDArray[np.bool_]
    weight: Values

    @classmethod
    def of(cls, matched: Iterable[tuple[Example, MapPart, FieldMatches]]) -> Self:
        """Return the outcome of every field that lies on the examples' known areas."""
        columns = [np.zeros((4, 0))]
        for example, part, matches in matched:
            area = matches.areas * example.chip.grid.pixel_area
            rows = np.array([part.confidence, area, matches.right, example.weight * matches.shares])
            columns.append(rows[:, matches.shares > MIN_SHARE])
        confidence, area, right, weight = np.concatenate(columns, axis=1)
        return cls(confidence, area, right.astype(bool), weight)

    @property
    def are_enough(self) -> bool:
        """Whether there are enough right and wrong fields to fit `Reliability`."""
        return bool(min(self.right.sum(), (~self.right).sum()) >= MIN_FIELDS)


class Reliability:
    """A logistic regression that predicts whether a field is right from confidence and area."""

    def __init__(self, outcomes: Outcomes) -> None:
        from sklearn.linear_model import LogisticRegression  # slow to import

        features = _features(outcomes.confidence, outcomes.area)
        self._range = features.min(axis=0), features.max(axis=0)
        self._usual = features.mean(axis=0)
        weight = outcomes.weight / outcomes.weight.mean()
        terms = self._terms(features)
        self._model = LogisticRegression().fit(terms, outcomes.right, sample_weight=weight)

    def _terms(self, features: Values) -> Values:
        """Add the square of the size, since both tiny and huge fields tend to be wrong."""
        centred = features - self._usual
        return np.column_stack([centred, centred[:, 1] ** 2])

    def __call__(self, confidence: Values, area: Values) -> Values:
        """Return each field's probability. Inputs are clipped to the range that was fitted."""
        if not len(area):
            return np.zeros(0)
        features = _features(confidence, area).clip(*self._range)
        return np.asarray(
            self._model.predict_proba(self._terms(features))[:, 1].round(3).clip(0, MAX_PROBABILITY)
        )

    def share_lost(self, outcomes: Outcomes, least: float) -> float:
        """Return the share of the right fields whose probability is under `least`."""
        is_removed = self(outcomes.confidence, outcomes.area) < least
        right = outcomes.right
        return float(np.average(is_removed[right], weights=outcomes.weight[right]))


def _features(confidence: Values, area: Values) -> Values:
    return np.column_stack([special.logit(confidence.clip(0.01, 0.996)), np.log(area)])
