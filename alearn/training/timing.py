"""Times a few batches, to estimate how long training takes or to fit it into `--minutes`."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat, timeit

import numpy as np
import torch

from alearn.model.checkpoint import Checkpoint
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule
from alearn.training.validation import Validator

TRIALS = 5
FEWEST_BATCHES = 2
PAUSE_SHARE = 0.1
"""The largest share of --minutes for validating and saving, unless doing so once takes more."""


@dataclass(frozen=True)
class Timing:
    """The seconds that it takes to train on a batch, to validate a chip and to save an epoch."""

    step: float
    chip: float
    saving: float = 0

    @classmethod
    def measure(
        cls, start: Checkpoint, batches: Batches, validator: Validator, device: torch.device
    ) -> "Timing":
        """Time each of them on a copy of the model."""
        trainer = Trainer(start, batches, Schedule.plan(batches, start.is_trained), device)
        first = replace(batches, region=batches.region[:1], replay=batches.replay[:1])
        drawn = first.draw(TRIALS, np.random.default_rng(0))
        trainer.begin_epoch()
        # The median ignores the first trials, which are slow while the model warms up.
        step = median(repeat(lambda: trainer.step(*next(drawn)).item(), repeat=TRIALS, number=1))
        one_chip = replace(validator, region=first.region, retain=())
        chip = median(repeat(lambda: trainer.validate(one_chip), repeat=TRIALS, number=1))
        with TemporaryDirectory() as scratch:
            return cls(step, chip, timeit(lambda: trainer.save(Path(scratch, "p.pt")), number=1))

    def seconds(self, schedule: Schedule, val_chips: int, later_chips: int) -> float:
        """Return a run's duration. `later_chips` are predicted afterwards, to merge and report."""
        pauses = schedule.epochs * (val_chips * self.chip + self.saving)
        return schedule.steps * self.step + pauses + later_chips * self.chip

    def fit_schedule(
        self, schedule: Schedule, seconds: float, val_chips: int, later_chips: int
    ) -> Schedule:
        """Return the longest schedule that fits into `seconds`, or the shortest if none does."""
        left = seconds - later_chips * self.chip
        pause = val_chips * self.chip + self.saving
        epochs = schedule.with_steps(left / self.step).epochs
        while epochs > 1 and epochs * pause > PAUSE_SHARE * left:
            epochs -= 1
        batches = int((left - epochs * pause) / self.step / epochs)
        return replace(schedule, epochs=epochs, batches=max(batches, FEWEST_BATCHES))
