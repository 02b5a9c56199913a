"""What runs a model over many chips or tiles, and which engine suits this machine."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

STRIDE = 32
"""The encoder halves its input five times."""

FEATURES = 32
WORTH_CONVERTING = 24 * 256 * 256
"""Fewer pixels than this take torch less time than OpenVINO needs to prepare a model."""

Array = Any
"""NumPy's, or torch's on a GPU."""

Calibration = Callable[[], list[NDArray[np.float32]]]
"""Reads a few stacks, from which an int8 model learns the range of its numbers."""


class Engine(Protocol):
    """Safe to call from `threads` threads at once, each with up to `batch` stacks."""

    batch: int
    threads: int

    def put(self, array: NDArray[Any]) -> Array:
        """An array, where the model is."""

    def get(self, array: Array) -> NDArray[Any]:
        """An array, back from there."""

    def __call__(self, stacks: Array) -> tuple[Array, Array]:
        """The logits and the features of 8-band stacks, window A first."""


@dataclass(frozen=True)
class Order:
    """A checkpoint, to be run on `count` stacks of `size` pixels. `digest` names its content."""

    checkpoint: Path
    digest: str
    size: int
    count: int
    device: str


def engine_for(order: Order, calibration: Calibration | None = None) -> Engine:
    """OpenVINO on a CPU, in int8 if there is a `calibration`; torch elsewhere."""
    from alearn.model import cpu_engine
    from alearn.model.devices import choose_device
    from alearn.model.torch_engine import TorchEngine

    device = choose_device(order.device)
    if device.type == "cpu":
        try:
            cpu_engine.import_openvino()
            if calibration or order.count * order.size**2 >= WORTH_CONVERTING:
                return cpu_engine.OpenVinoEngine(order, calibration)
        except cpu_engine.UnavailableError as error:
            log.warning("Using torch, which is slower: %s.", error)
    return TorchEngine(order, device)
