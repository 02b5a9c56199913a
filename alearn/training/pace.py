"""Times a few batches, to say how long training will take or to fit it to a budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch

from alearn.model.checkpoint import Checkpoint
from alearn.training.batches import Batches
from alearn.training.judge import Judge
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule

TRIALS = 5
FEWEST_BATCHES = 2
PAUSE_SHARE = 0.1
"""Of a budget, at most, goes to judging and saving epochs, unless one such pause takes more."""


@dataclass(frozen=True)
class Pace:
    """Seconds to draw and learn one batch, to predict and count one chip, and to save an epoch."""

    step: float
    chip: float
    saving: float = 0

    @classmethod
    def measure(
        cls, start: Checkpoint, batches: Batches, judge: Judge, device: torch.device
    ) -> "Pace":
        """On a copy of the model."""
        trainer = Trainer(start, batches, Schedule.plan(batches, start.is_trained), device)
        first = replace(batches, region=batches.region[:1], replay=batches.replay[:1])
        drawn = first.draw(TRIALS, np.random.default_rng(0))
        trainer.begin_epoch()
        step = _typical(lambda: trainer.step(*next(drawn)).item())
        one_chip = replace(judge, region=first.region, retain=())
        chip = _typical(lambda: trainer.judged_by(one_chip))
        with TemporaryDirectory() as scratch:
            return cls(step, chip, _timed(lambda: trainer.save(Path(scratch, "progress.pt"))))

    def seconds(self, schedule: Schedule, val_chips: int, later_chips: int) -> float:
        """`later_chips` are predicted once the training is over: to merge, judge and report."""
        pauses = schedule.epochs * self._pause(val_chips)
        return schedule.steps * self.step + pauses + later_chips * self.chip

    def fitted(
        self, schedule: Schedule, seconds: float, val_chips: int, later_chips: int
    ) -> Schedule:
        """The longest schedule that takes no more than `seconds`, or else the shortest there is."""
        left = seconds - later_chips * self.chip
        pause = self._pause(val_chips)
        epochs = schedule.of_steps(left / self.step).epochs
        while epochs > 1 and epochs * pause > PAUSE_SHARE * left:
            epochs -= 1
        batches = int((left - epochs * pause) / self.step / epochs)
        return replace(schedule, epochs=epochs, batches=max(batches, FEWEST_BATCHES))

    def _pause(self, val_chips: int) -> float:
        return val_chips * self.chip + self.saving


def _typical(work: Callable[[], object]) -> float:
    """The median, since the first trials warm the model up."""
    return median(_timed(work) for _ in range(TRIALS))


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
