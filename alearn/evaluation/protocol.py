"""The default protocol, from a model and labelled chips to counts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, tee
from typing import TYPE_CHECKING, Self

from alearn.chips.chip import Classes, Example
from alearn.evaluation.counts import Counts, count
from alearn.evaluation.metrics import Estimate, estimate
from alearn.model.prediction import Prediction
from alearn.settings import Settings

if TYPE_CHECKING:  # torch takes seconds to import, and commands that only handle labels need none
    from alearn.model.torch_engine import TorchEngine


@dataclass(frozen=True)
class Protocol:
    """`min_field_area` is in square metres; `masked` keeps predictions to agricultural land.

    Predictions are `averaged` over turned and mirrored views only on request.
    """

    min_field_area: float
    masked: bool = False
    averaged: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        masked = settings.landcover.mask_predictions and bool(settings.landcover.path)
        return cls(settings.min_field_area, masked)

    def predictions(
        self, engine: "TorchEngine", examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        for example, prediction in self.outputs(engine, examples):
            yield example, prediction.classes(self.masked)

    def outputs(
        self, engine: "TorchEngine", examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Prediction]]:
        for upsample, alike in groupby(examples, lambda example: example.upsample):
            suited = engine.fed(engine.model.zoom, upsample=upsample) if upsample else engine
            behind, ahead = tee(alike)
            predictions = suited.predict((example.chip for example in ahead), self.averaged)
            yield from zip(behind, predictions, strict=True)

    def count(self, example: Example, predicted: Classes) -> Counts:
        return count(example.truth, predicted, self.min_field_area / example.chip.grid.pixel_area)

    def metrics(self, engine: "TorchEngine", examples: Iterable[Example]) -> dict[str, Estimate]:
        counts = []
        blocks = []
        weights = []
        for example, classes in self.predictions(engine, examples):
            counts.append(self.count(example, classes))
            blocks.append(example.block)
            weights.append(example.weight)
        return estimate(counts, blocks, weights)
