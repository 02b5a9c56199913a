"""Runs a model in torch: in large half-precision batches on a GPU, and as the CPU's fallback."""

import logging
import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alearn.errors import ModelError
from alearn.model.engine import Order

log = logging.getLogger(__name__)

# A CPU is fastest while a batch's activations stay in its cache.
PIXELS_PER_BATCH = {"cpu": 256 * 256, "mps": 8 * 256 * 256, "cuda": 64 * 256 * 256}
MAX_READERS = 12


class TorchEngine:
    def __init__(self, order: Order, device: torch.device) -> None:
        from alearn.model import checkpoint  # slow to import, and OpenVINO's cache spares it
        from alearn.model.deployed import Deployed

        model = checkpoint.load(order.checkpoint)
        self._network = Deployed(model, fold=False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._turn = device, threading.Lock()
        pixels = (order.size * model.preprocessing.upsample) ** 2
        self.batch = max(PIXELS_PER_BATCH[device.type] // pixels, 1)
        readers = min(torch.get_num_threads() + 1, MAX_READERS)
        self.threads = {"cuda": readers, "cpu": 2, "mps": 1}[device.type]  # MPS takes no more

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
                try:
                    results.append(self._forward(stacks[: self.batch]))
                    stacks = stacks[self.batch :]
                except torch.OutOfMemoryError:
                    self._halve(len(stacks[: self.batch]))
        logits, features = zip(*results, strict=True)
        return torch.cat(logits), torch.cat(features)

    @torch.no_grad()
    def _forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cuda") if self._device.type == "cuda" else nullcontext():
            logits, features = self._network(stacks.contiguous(memory_format=torch.channels_last))
        return logits.float().contiguous(), features.float()

    def _halve(self, failed: int) -> None:
        if failed == 1:
            raise ModelError(
                f"{self._device} has too little free memory for even one chip or tile. Close what "
                'else uses it, or set device = "cpu" in alearn.toml.'
            ) from None
        self.batch = failed // 2
        log.info("%s ran out of memory. Going on in batches of %d.", self._device, self.batch)
