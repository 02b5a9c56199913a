"""Times a little of each part of a run, to estimate its length or to fit it into `--minutes`."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import torch

from alearn.model.checkpoint import Checkpoint
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule
from alearn.training.validation import Validator

WARM_UP_STEPS = 2
MAX_TIMED_STEPS = 30
TIMED_SHARE = 0.02
"""Steps are timed for at most this share of the run, and for at most `MAX_TIMED_SECONDS`."""
MAX_TIMED_SECONDS = 3
TIMED_CHIPS = 4
PAUSE_SHARE = 0.1
"""The largest share of --minutes for validating and saving, unless doing so once takes more."""


@dataclass(frozen=True)
class Timing:
    """The seconds to train on a batch, to validate a chip, to save an epoch and to load a model."""

    step: float
    chip: float
    saving: float = 0
    loading: float = 0

    @classmethod
    def measure(
        cls, start: Checkpoint, batches: Batches, validator: Validator, device: torch.device
    ) -> "Timing":
        """Time each of them on a copy of the model, with the batches that the run will get."""
        schedule = Schedule.plan(batches, start.is_trained)
        began = time.perf_counter()
        trainer = Trainer(start, batches, schedule, device)
        loading = time.perf_counter() - began
        trainer.begin_epoch()
        with closing(batches.draw(np.random.default_rng(0), device)) as drawn:

            def steps(count: int) -> Callable[[], float]:
                return lambda: [trainer.step(*next(drawn)) for _ in range(count)][-1].item()

            steps(WARM_UP_STEPS)()
            step = timeit(steps(1), number=1)
            count = int(
                min(MAX_TIMED_STEPS, TIMED_SHARE * schedule.steps, MAX_TIMED_SECONDS / step)
            )
            if count > 1:
                step = timeit(steps(count), number=1) / count
        chip = 0.0
        if some := validator.region[:TIMED_CHIPS]:
            trainer.validate(replace(validator, region=some[:1], retain=()))
            chip = timeit(
                lambda: trainer.validate(replace(validator, region=some, retain=())), number=1
            )
        with TemporaryDirectory() as scratch:
            saving = timeit(lambda: trainer.save(Path(scratch, "progress.pt")), number=1)
        return cls(step, chip / max(len(some), 1), saving, loading)

    def pause(self, val_chips: int) -> float:
        """Return the seconds between two epochs."""
        return val_chips * self.chip + self.saving

    def seconds(self, schedule: Schedule, val_chips: int) -> float:
        """Return the duration of all epochs."""
        return schedule.seconds or schedule.steps * self.step + schedule.epochs * self.pause(
            val_chips
        )

    def fit_schedule(self, schedule: Schedule, seconds: float, val_chips: int) -> Schedule:
        """Return a schedule that takes `seconds` by the clock, or else the shortest."""
        pause = self.pause(val_chips)
        epochs = schedule.with_steps(seconds / self.step).epochs
        while epochs > 1 and epochs * pause > PAUSE_SHARE * seconds:
            epochs -= 1
        seconds = max(seconds, pause + self.step)
        batches = round((seconds - epochs * pause) / self.step / epochs)
        return replace(schedule, epochs=epochs, batches=batches, seconds=seconds)
