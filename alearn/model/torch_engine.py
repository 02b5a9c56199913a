"""Runs a model with torch, on a GPU or on too few chips to be worth converting for OpenVINO."""

import logging
import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alearn.errors import ModelError, is_out_of_memory
from alearn.model.checkpoint import Checkpoint
from alearn.model.deployed import InferenceModule
from alearn.model.devices import memory_format
from alearn.model.engine import Engine

log = logging.getLogger(__name__)

# A CPU is fastest while a batch's activations stay in its cache.
PIXELS_PER_BATCH = {"cpu": 256 * 256, "mps": 8 * 256 * 256, "cuda": 64 * 256 * 256}
MAX_READERS = 12


class TorchEngine(Engine):
    """An engine in full precision unless `half` is set. Metrics need full precision."""

    def __init__(self, model: InferenceModule, device: torch.device, half: bool = False) -> None:
        self.layout = memory_format(device)
        self.model: InferenceModule = model.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self._device = device
        self._half = half
        self._pixels = PIXELS_PER_BATCH[device.type]
        self._lock = threading.Lock()
        readers = min(torch.get_num_threads() + 1, MAX_READERS)
        self.threads = {"cuda": readers, "cpu": 2, "mps": 1}[device.type]  # MPS allows only one

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: torch.device, half: bool = False) -> "TorchEngine":
        """Return an engine for a checkpoint."""
        return cls(InferenceModule(checkpoint.network(), checkpoint.preprocessing), device, half)

    def with_preprocessing(self, zoom: float = 1, **preprocessing: object) -> "TorchEngine":
        """Return an engine for the same network with another zoom or preprocessing."""
        changed = self.model.preprocessing.model_copy(update=preprocessing)
        return TorchEngine(
            InferenceModule(self.model.network, changed, zoom), self._device, self._half
        )

    def batch(self, size: int) -> int:
        """Return the best number of stacks of `size` pixels to run at once."""
        return max(self._pixels // self._pixels_of(size), 1)

    def put(self, array: NDArray[Any]) -> Tensor:
        """Return an array as a tensor on the model's device."""
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def get(self, array: Tensor) -> NDArray[Any]:
        """Return a tensor as a NumPy array."""
        return np.asarray(array.cpu())

    def __call__(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the features of a batch of chips."""
        results: list[tuple[Tensor, Tensor]] = []
        with self._lock:
            while len(stacks):
                batch = stacks[: self.batch(stacks.shape[-1])]
                try:
                    results.append(self._forward(batch))
                    stacks = stacks[len(batch) :]
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    self._halve_batch(batch)
        logits, features = zip(*results, strict=True)
        return torch.cat(logits), torch.cat(features)

    @torch.no_grad()
    def _forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self._device.type) if self._half else nullcontext():
            logits, features = self.model(stacks.contiguous(memory_format=self.layout))
        return logits.float().contiguous(), features.float()

    def _pixels_of(self, size: int) -> int:
        return (size * self.model.preprocessing.upsample) ** 2

    def _halve_batch(self, failed: Tensor) -> None:
        if len(failed) == 1:
            raise ModelError(
                f"{self._device} has too little free memory for even one chip or tile. Close other "
                'programs that use it, or set device = "cpu" in alearn.toml.'
            ) from None
        count = len(failed) // 2
        self._pixels = count * self._pixels_of(failed.shape[-1])
        log.info("%s ran out of memory. Continuing in batches of %d.", self._device, count)
