"""Runs a model in torch: on a GPU, and on the CPU where chips are too few for OpenVINO."""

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
from alearn.model.deployed import Deployed
from alearn.model.devices import memory_format
from alearn.model.engine import Engine

log = logging.getLogger(__name__)

# A CPU is fastest while a batch's activations stay in its cache.
PIXELS_PER_BATCH = {"cpu": 256 * 256, "mps": 8 * 256 * 256, "cuda": 64 * 256 * 256}
MAX_READERS = 12


class TorchEngine(Engine):
    """In full precision, as all that is measured must be, unless it is `half`."""

    def __init__(self, model: Deployed, device: torch.device, half: bool = False) -> None:
        self.layout = memory_format(device)
        self.model: Deployed = model.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self._device = device
        self._half = half
        self._pixels = PIXELS_PER_BATCH[device.type]
        self._turn = threading.Lock()
        readers = min(torch.get_num_threads() + 1, MAX_READERS)
        self.threads = {"cuda": readers, "cpu": 2, "mps": 1}[device.type]  # MPS takes no more

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: torch.device, half: bool = False) -> "TorchEngine":
        return cls(Deployed(checkpoint.network(), checkpoint.preprocessing), device, half)

    def fed(self, zoom: float = 1, **preprocessing: object) -> "TorchEngine":
        """The same network, with its imagery prepared in another way."""
        changed = self.model.preprocessing.model_copy(update=preprocessing)
        return TorchEngine(Deployed(self.model.network, changed, zoom), self._device, self._half)

    def batch(self, size: int) -> int:
        return max(self._pixels // self._pixels_of(size), 1)

    def put(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":
            return tensor.pin_memory().to(self._device, non_blocking=True)
        return tensor.to(self._device)

    def get(self, array: Tensor) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def __call__(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        results: list[tuple[Tensor, Tensor]] = []
        with self._turn:
            while len(stacks):
                batch = stacks[: self.batch(stacks.shape[-1])]
                try:
                    results.append(self._forward(batch))
                    stacks = stacks[len(batch) :]
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    self._halve(batch)
        logits, features = zip(*results, strict=True)
        return torch.cat(logits), torch.cat(features)

    @torch.no_grad()
    def _forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self._device.type) if self._half else nullcontext():
            logits, features = self.model(stacks.contiguous(memory_format=self.layout))
        return logits.float().contiguous(), features.float()

    def _pixels_of(self, size: int) -> int:
        return (size * self.model.preprocessing.upsample) ** 2

    def _halve(self, failed: Tensor) -> None:
        if len(failed) == 1:
            raise ModelError(
                f"{self._device} has too little free memory for even one chip or tile. Close what "
                'else uses it, or set device = "cpu" in alearn.toml.'
            ) from None
        count = len(failed) // 2
        self._pixels = count * self._pixels_of(failed.shape[-1])
        log.info("%s ran out of memory. Going on in batches of %d.", self._device, count)
