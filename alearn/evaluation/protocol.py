"""The default protocol, from a model and labelled chips to counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import TYPE_CHECKING

from alearn.chips.chip import Classes, Example
from alearn.evaluation.counts import Counts, count

if TYPE_CHECKING:  # torch takes seconds to import, and commands that only handle labels need none
    from alearn.model.predictor import Predictor


@dataclass(frozen=True)
class Protocol:
    """`min_field_area` is in square metres; `masked` keeps predictions to agricultural land."""

    min_field_area: float
    masked: bool = False

    def predictions(
        self, predictor: "Predictor", examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        behind, ahead = tee(examples)
        predictions = predictor.predict(example.chip for example in ahead)
        for example, prediction in zip(behind, predictions, strict=True):
            yield example, prediction.classes(self.masked)

    def count(self, example: Example, predicted: Classes) -> Counts:
        return count(example.truth, predicted, self.min_field_area / example.chip.grid.pixel_area)

    def counts(self, predictor: "Predictor", examples: Iterable[Example]) -> list[Counts]:
        return [self.count(*pair) for pair in self.predictions(predictor, examples)]
