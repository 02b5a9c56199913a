"""Estimates how long training will take, by timing a few batches."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import Settings
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.schedule import Schedule

OVERHEAD = 1.6
"""Judging each epoch and each merge scale adds about this much."""


def seconds_to_train(
    architecture: Architecture,
    settings: Settings,
    device: torch.device,
    sizes: Sequence[int],
    epochs: int | None,
) -> float:
    """For one round on each of these numbers of chips."""
    training = settings.training.model_copy(update={"epochs": epochs or settings.training.epochs})
    plans = [Batches(np.empty(size), (), Preprocessing(), training) for size in sizes]  # type: ignore[arg-type]
    schedules = [Schedule.plan(batches, from_trained=True) for batches in plans]
    start = Checkpoint(architecture, weights_of(architecture.build()))
    trainer = Trainer(start, plans[0], schedules[0], device)
    side = settings.model.chip_size * settings.model.upsample
    images = torch.rand(training.batch_size, 8, side, side)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        trainer.step(images, (images[:, 0] * 3).long()).item()
        times.append(time.perf_counter() - started)
    return OVERHEAD * min(times) * sum(plan.epochs * plan.batches for plan in schedules)
