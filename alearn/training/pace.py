"""Times a few batches, to say how long training will take or to fit it to a budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from alearn.model.checkpoint import Checkpoint
from alearn.training.batches import Batches
from alearn.training.judge import Judge
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule

TRIALS = 3
FEWEST_BATCHES = 2
JUDGING_SHARE = 0.1
"""Of a budget, at most, unless val cannot be judged even once in that."""


@dataclass(frozen=True)
class Pace:
    """Seconds to draw and learn one batch, and to predict and count one whole chip."""

    step: float
    chip: float

    @classmethod
    def measure(
        cls, start: Checkpoint, batches: Batches, judge: Judge, device: torch.device
    ) -> "Pace":
        """On a copy of the model. The first trial warms it up, so the fastest counts."""
        trainer = Trainer(start, batches, Schedule.plan(batches, start.is_trained), device)
        first = replace(batches, region=batches.region[:1], replay=batches.replay[:1])
        drawn = first.draw(TRIALS, np.random.default_rng(0))
        trainer.begin_epoch()
        step = _fastest(lambda: trainer.step(*next(drawn)).item())
        one_chip = replace(judge, region=first.region, retain=())
        return cls(step, _fastest(lambda: trainer.judged_by(one_chip)))

    def seconds(self, schedule: Schedule, val_chips: int, later_chips: int) -> float:
        """`later_chips` are predicted once the training is over: to merge, judge and report."""
        predicted = schedule.epochs * val_chips + later_chips
        return schedule.steps * self.step + predicted * self.chip

    def fitted(
        self, schedule: Schedule, seconds: float, val_chips: int, later_chips: int
    ) -> Schedule:
        """The longest schedule that takes no more than `seconds`, or else the shortest there is."""
        left = seconds - later_chips * self.chip
        judging = val_chips * self.chip
        epochs = schedule.of_steps(left / self.step).epochs
        while epochs > 1 and epochs * judging > JUDGING_SHARE * left:
            epochs -= 1
        batches = int((left - epochs * judging) / self.step / epochs)
        return replace(schedule, epochs=epochs, batches=max(batches, FEWEST_BATCHES))


def _fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(TRIALS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
