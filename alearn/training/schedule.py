"""Decides how long to train, and at what learning rate."""

import math
from dataclasses import dataclass, replace

from alearn.training.batches import Batches

MIN_BATCHES = 20
"""An epoch repeats a small set of chips until it has this many batches."""

WARM_UP = 0.1
COOL_DOWN = 0.5
"""The shares of a run over which the learning rate rises from zero, and falls back to zero."""


@dataclass(frozen=True)
class Defaults:
    """The default number of passes over whole chips or over crops, and the learning rate."""

    passes: int
    crop_passes: int
    learning_rate: float


FROM_SCRATCH = Defaults(passes=32, crop_passes=120, learning_rate=1.5e-3)
FROM_TRAINED = Defaults(passes=20, crop_passes=50, learning_rate=3e-4)
MIN_EPOCHS = 20

MANY_CHIPS = 100
MIN_PASSES = 8
"""Above `MANY_CHIPS`, four times the chips get half the passes, but no fewer than this."""

FITTED_EPOCHS = 10
"""A run on crops or with --minutes has at most this many epochs, since validating each is slow."""


@dataclass(frozen=True)
class Schedule:
    """The length and learning rate of a run. `batches` is the number in each epoch.

    With `seconds`, the clock ends each epoch instead, so that together they take `seconds`.

    A trained model's BatchNorm statistics are frozen, so a merge runs with the statistics that its
    parents were trained with. That forgets less than interpolating or re-estimating them.
    """

    epochs: int
    batches: int
    peak_rate: float
    frozen_statistics: bool
    seconds: float | None = None

    @classmethod
    def plan(cls, batches: Batches, from_trained: bool) -> "Schedule":
        """Return the schedule from the settings, with defaults that suit the model and labels."""
        defaults = FROM_TRAINED if from_trained else FROM_SCRATCH
        settings = batches.settings
        # Above eight samples, the rate grows with the square root of the batch size.
        rate = settings.learning_rate or defaults.learning_rate * max(batches.size / 8, 1) ** 0.5
        per_epoch = max(batches.per_pass, MIN_BATCHES)
        passes = defaults.passes * min(math.sqrt(MANY_CHIPS / len(batches.region)), 1)
        steps = max(max(passes, MIN_PASSES) * batches.per_pass, MIN_EPOCHS * MIN_BATCHES)
        epochs = math.ceil(steps / per_epoch)
        schedule = cls(settings.epochs or epochs, per_epoch, rate, frozen_statistics=from_trained)
        if settings.epochs or not settings.crop:
            return schedule
        # `crop_passes` is for a million labelled pixels. Four times as many get half the passes.
        passes = defaults.crop_passes / math.sqrt(batches.labelled_pixels / 1e6)
        return schedule.with_steps(max(passes * batches.per_pass, FITTED_EPOCHS * MIN_BATCHES))

    @property
    def steps(self) -> int:
        """The number of batches in the whole run."""
        return self.epochs * self.batches

    def with_steps(self, steps: float) -> "Schedule":
        """Return the schedule with about this many steps. A very short one has fewer epochs."""
        epochs = min(max(int(steps / MIN_BATCHES), 1), FITTED_EPOCHS)
        return replace(self, epochs=epochs, batches=max(int(steps / epochs), 1))

    def rate(self, progress: float) -> float:
        """Return the learning rate of the step that starts at this share of the run."""
        rising = (progress + 1 / self.steps) / WARM_UP
        return self.peak_rate * max(min(rising, 1, (1 - progress) / COOL_DOWN), 0)
