"""The default way to measure a model on labelled chips."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, tee
from typing import TYPE_CHECKING, Self

from alearn.evaluation.counts import Counts, count
from alearn.evaluation.metrics import Estimate, estimate
from alearn.imagery.chip import Classes, Example
from alearn.model.prediction import Prediction
from alearn.settings import Settings

if TYPE_CHECKING:  # torch takes seconds to import, and commands that only handle labels need none
    from alearn.model.torch_engine import TorchEngine


@dataclass(frozen=True)
class Protocol:
    """The rules by which predictions are made and counted."""

    min_field_area: float  # in square metres
    masked: bool = False  # whether predictions are limited to agricultural land cover
    averaged: bool = False  # whether predictions are averaged over turned and mirrored views

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the protocol that a workspace's settings ask for."""
        masked = settings.landcover.mask_predictions and bool(settings.landcover.path)
        return cls(settings.min_field_area, masked)

    def predictions(
        self, engine: "TorchEngine", examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Classes]]:
        """Yield each example with its predicted classes."""
        for example, prediction in self.outputs(engine, examples):
            yield example, prediction.classes(self.masked)

    def outputs(
        self, engine: "TorchEngine", examples: Iterable[Example]
    ) -> Iterator[tuple[Example, Prediction]]:
        """Yield each example with the model's output, at the upsampling that the example needs."""
        for upsample, alike in groupby(examples, lambda example: example.upsample):
            suited = (
                engine.with_preprocessing(engine.model.zoom, upsample=upsample)
                if upsample
                else engine
            )
            behind, ahead = tee(alike)
            predictions = suited.predict((example.chip for example in ahead), self.averaged)
            yield from zip(behind, predictions, strict=True)

    def count(self, example: Example, predicted: Classes) -> Counts:
        """Return the hits and misses of a prediction on one example."""
        return count(example.truth, predicted, self.min_field_area / example.chip.grid.pixel_area)

    def metrics(self, engine: "TorchEngine", examples: Iterable[Example]) -> dict[str, Estimate]:
        """Run a model on the examples, and return its metrics by name."""
        counts = []
        blocks = []
        weights = []
        for example, classes in self.predictions(engine, examples):
            counts.append(self.count(example, classes))
            blocks.append(example.block)
            weights.append(example.weight)
        return estimate(counts, blocks, weights)
