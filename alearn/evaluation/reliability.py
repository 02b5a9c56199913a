"""Estimates the probability that a predicted field matches a true one at an IoU above 0.5."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from alearn.evaluation.counts import Matching
from alearn.evaluation.protocol import Protocol
from alearn.imagery.chip import INTERIOR, Example
from alearn.labels.tracing import grow
from alearn.model.prediction import Prediction

MIN_FIELDS = 10  # The regression needs this many right fields, and as many wrong ones.

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Outcomes:
    """The fields predicted on labelled chips, with their area in m² and their chip's weight."""

    confidence: Values
    area: Values
    right: NDArray[np.bool_]
    weight: Values

    @classmethod
    def of(cls, pairs: Iterable[tuple[Example, Prediction]], protocol: Protocol) -> Self:
        """Return the outcome of every field that was predicted on the examples."""
        columns = [np.zeros((4, 0))]
        for example, prediction in pairs:
            pixel_area = example.chip.grid.pixel_area
            classes = prediction.classes(protocol.masked)
            matching = Matching.of(example.truth, classes, protocol.min_field_area / pixel_area)
            numbers = np.arange(len(matching.right)) + 1
            interior = special.softmax(prediction.logits, axis=0)[INTERIOR]
            confidence = ndimage.mean(interior, matching.predicted, numbers)
            quarter_pixels = np.bincount(grow(classes, matching.predicted).ravel())[1:]
            area = quarter_pixels * pixel_area / 4
            weight = np.full(len(numbers), example.weight)
            columns.append(np.array([confidence, area, matching.right, weight]))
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
        weight = outcomes.weight / outcomes.weight.mean()
        self._model = LogisticRegression().fit(features, outcomes.right, sample_weight=weight)

    def __call__(self, confidence: Values, area: Values) -> Values:
        """Return each field's probability. Inputs are clipped to the range that was fitted."""
        if not len(area):
            return np.zeros(0)
        features = _features(confidence, area).clip(*self._range)
        return np.asarray(self._model.predict_proba(features)[:, 1].round(3))


def _features(confidence: Values, area: Values) -> Values:
    return np.column_stack([special.logit(confidence.clip(0.01, 0.996)), np.log(area)])
