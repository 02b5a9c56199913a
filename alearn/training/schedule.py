"""How long and how fast to train."""

import math
from dataclasses import dataclass, replace

from alearn.training.batches import Batches

MIN_BATCHES = 20
"""An epoch repeats a small set of chips until it has this many batches."""

WARM_UP = 0.1
COOL_DOWN = 0.5
"""The shares of a run over which the rate rises from nothing, and falls back to it."""


@dataclass(frozen=True)
class Defaults:
    """On whole chips, a run makes `passes`. On crops, it makes `crop_passes` over a million
    labelled pixels, and half as many over four times that.
    """

    passes: int
    crop_passes: int
    learning_rate: float


FROM_SCRATCH = Defaults(passes=32, crop_passes=120, learning_rate=1.5e-3)
FROM_TRAINED = Defaults(passes=20, crop_passes=50, learning_rate=3e-4)
MIN_EPOCHS = 20

STAGES = 10
"""A run on crops, or to a budget, has this many epochs of whatever length: val is dear to judge."""


@dataclass(frozen=True)
class Schedule:
    """A trained model's BatchNorm statistics are frozen, so that a round changes weights alone.

    Every merge then runs under the statistics that its parents were trained with. Of the three
    policies compared in docs/benchmarks.md, this one forgets least.
    """

    epochs: int
    batches: int
    peak_rate: float
    frozen_statistics: bool

    @classmethod
    def plan(cls, batches: Batches, from_trained: bool) -> "Schedule":
        """The settings' values, or else those that suit the start and the number of chips."""
        defaults = FROM_TRAINED if from_trained else FROM_SCRATCH
        settings = batches.settings
        rate = settings.learning_rate or defaults.learning_rate
        per_epoch = max(batches.per_pass, MIN_BATCHES)
        epochs = max(math.ceil(defaults.passes * batches.per_pass / per_epoch), MIN_EPOCHS)
        schedule = cls(settings.epochs or epochs, per_epoch, rate, frozen_statistics=from_trained)
        if settings.epochs or not settings.crop:
            return schedule
        passes = defaults.crop_passes / math.sqrt(batches.labelled_pixels / 1e6)
        return schedule.of_steps(max(passes * batches.per_pass, STAGES * MIN_BATCHES))

    @property
    def steps(self) -> int:
        return self.epochs * self.batches

    def of_steps(self, steps: float) -> "Schedule":
        """The same schedule at another length. A very short one has fewer stages."""
        epochs = min(max(int(steps / MIN_BATCHES), 1), STAGES)
        return replace(self, epochs=epochs, batches=max(int(steps / epochs), 1))

    def rate(self, step: int) -> float:
        rising = (step + 1) / (WARM_UP * self.steps)
        falling = (1 - step / self.steps) / COOL_DOWN
        return self.peak_rate * min(rising, 1, falling)

    def should_stop(self, epoch: int, best_epoch: int) -> bool:
        """Give up late: most of the gain on val comes only as the rate falls."""
        return epoch - best_epoch >= max(5, self.epochs // 2)
