"""Trains all weights of a model, reproducibly. A run can be resumed after any epoch."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alearn.errors import TrainingError
from alearn.model.checkpoint import Checkpoint, save_tensors, weights_of
from alearn.model.torch_engine import TorchEngine
from alearn.progress import track
from alearn.training.batches import Batches
from alearn.training.losses import Costs, Output, total_loss
from alearn.training.schedule import Schedule
from alearn.training.validation import Validator

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 1.0
FEWEST_BATCHES = 2
STEPS_BETWEEN_CHECKS = 50
"""The loss is read this seldom, because reading it makes a GPU finish all its work first."""
LAST_GOOD_FILE = "last-good.ckpt"

VAL_NOISE = 0.02
"""On 12 val chips, quality moves by this much from one epoch to the next while the loss falls."""


@dataclass(frozen=True)
class Trained:
    """The weights of the last epoch that was not clearly worse on val, and the history."""

    checkpoint: Checkpoint
    history: list[dict[str, Any]]
    best_epoch: int


class Trainer:
    """One training run, on a copy of the weights of `start`."""

    def __init__(
        self, start: Checkpoint, batches: Batches, schedule: Schedule, device: torch.device
    ) -> None:
        self._start = start
        self._batches = batches
        self._schedule = schedule
        self._device = device
        self._engine = TorchEngine.of(start, device)
        self._network = self._engine.model.network
        self._optimizer = torch.optim.AdamW(self._network.parameters(), fused=True)
        self._costs = Costs.of(batches.settings, device)
        self._half = _half_precision(device)
        self._scaler = torch.GradScaler("cuda", enabled=self._half == torch.float16)
        self._history: list[dict[str, Any]] = []
        self._best_epoch = 0
        self._best_weights: dict[str, Tensor] = {}

    def run(
        self, validator: Validator | None, seed: int, progress_file: Path, pause: float = 0
    ) -> Trained:
        """Train, resuming from `progress_file` if an earlier run left one.

        `pause` is the expected seconds to validate and save an epoch, until that has been timed.
        """
        if progress_file.exists():
            self._restore(torch.load(progress_file, map_location="cpu", weights_only=True))
            log.info("Resuming after epoch %d.", len(self._history))
        schedule = self._schedule
        epochs = range(len(self._history), schedule.epochs)
        started = time.monotonic()
        for done, epoch in enumerate(track(epochs, "Training, epoch"), start=1):
            ends = schedule.seconds and started + schedule.seconds * done / schedule.epochs - pause
            loss = self._train_epoch(epoch, seed, ends)
            paused = time.monotonic()
            weights = self._network.state_dict().values()
            if not (math.isfinite(loss) and all(tensor.isfinite().all() for tensor in weights)):
                raise self._divergence_error(epoch, progress_file.with_name(LAST_GOOD_FILE))
            quality = self.validate(validator) if validator else None
            best_quality = max((earlier["quality"] or 0 for earlier in self._history), default=0)
            self._history.append({"loss": loss, "quality": quality})
            if quality is None or quality >= best_quality - VAL_NOISE:
                self._best_epoch = len(self._history)
                self._best_weights = weights_of(self._network)
            self.save(progress_file)
            pause = time.monotonic() - paused
        best = replace(self._start, weights=self._best_weights)
        return Trained(best, self._history, self._best_epoch)

    def validate(self, validator: Validator) -> float:
        """Return the quality of the current weights on val."""
        self._network.eval()
        return validator(self._engine).quality.value

    def begin_epoch(self) -> None:
        """Put the network in training mode, except for BatchNorm if its statistics are frozen."""
        for module in self._network.train().modules():
            if isinstance(module, torch.nn.BatchNorm2d) and self._schedule.frozen_statistics:
                module.eval()

    def _train_epoch(self, epoch: int, seed: int, ends: float | None) -> float:
        """Train one epoch and return its mean loss. Stop early at a loss that is not finite."""
        # Seeding each epoch separately makes a resumed run equal to an uninterrupted one.
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(rng.integers(2**32)))
        self.begin_epoch()
        total = torch.zeros((), device=self._device)
        with closing(self._batches.draw(rng, self._device)) as batches:
            for count, share in enumerate(self._shares_of_epoch(ends), start=1):
                for group in self._optimizer.param_groups:
                    group["lr"] = self._schedule.rate((epoch + share) / self._schedule.epochs)
                total += self.step(*next(batches))
                if count % STEPS_BETWEEN_CHECKS == 0 and not total.isfinite():
                    break
        return float(total) / count

    def _shares_of_epoch(self, ends: float | None) -> Iterator[float]:
        """Yield the share of the epoch that is done before each step, by steps or by the clock."""
        if ends is None:
            yield from (step / self._schedule.batches for step in range(self._schedule.batches))
            return
        began = time.monotonic()
        yield from [0] * FEWEST_BATCHES
        while (now := time.monotonic()) < ends:
            yield (now - began) / (ends - began)

    def step(self, images: Tensor, truth: Tensor) -> Tensor:
        """Train on one batch, and return its loss."""
        self._optimizer.zero_grad()
        # By default, cuDNN's gradients differ slightly between runs with the same seed.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            with torch.autocast(self._device.type, self._half) if self._half else nullcontext():
                logits = self._network(images.contiguous(memory_format=self._engine.layout))
            output = Output(logits.float(), truth)
            loss = total_loss(output, self._batches.settings.loss, self._costs)
            torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach()

    def _divergence_error(self, epoch: int, path: Path) -> TrainingError:
        """Save the best weights so far, if there are any, and return the error to raise."""
        kept = ""
        if self._best_weights:
            replace(self._start, weights=self._best_weights).save(path)
            kept = f" The weights of epoch {self._best_epoch} are in {path}."
        return TrainingError(
            f"Training stopped in epoch {epoch + 1}: the loss is no longer a finite number. The "
            f"model in use and the labels are unchanged.{kept} Lower learning_rate under "
            "[training] in alearn.toml, and check that the imagery is reflectance x 10000."
        )

    def save(self, progress_file: Path) -> None:
        """Write everything that is needed to resume the run."""
        progress = {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "history": self._history,
            "schedule": asdict(self._schedule),
            "best": (self._best_epoch, self._best_weights),
        }
        save_tensors(progress, progress_file)

    def _restore(self, progress: dict[str, Any]) -> None:
        self._network.load_state_dict(progress["network"])
        self._optimizer.load_state_dict(progress["optimizer"])
        if progress["scaler"]:  # empty if the run began on a card that needs no scaling
            self._scaler.load_state_dict(progress["scaler"])
        self._history = progress["history"]
        # The epochs that fit into --minutes would differ if they were timed again.
        self._schedule = replace(self._schedule, **progress["schedule"])
        self._best_epoch, self._best_weights = progress["best"]


def _half_precision(device: torch.device) -> torch.dtype | None:
    """Return the type for mixed precision, if the hardware has one. Emulating it is far slower."""
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    return None
