"""Defines how a model is run, whether by torch or by OpenVINO."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alearn.imagery.chip import Chip
from alearn.model.prediction import Prediction

STRIDE = 32
"""The encoder halves its input five times."""

FEATURES = 32

Array = Any
"""A NumPy array, or a torch tensor on a GPU."""

Calibration = Sequence[NDArray[np.float32]]
"""A few stacks that are used to set the value ranges of an int8 model."""


@dataclass(frozen=True)
class InferenceSpec:
    """A checkpoint and its digest, to be run on `count` stacks that are `size` pixels wide."""

    checkpoint: Path
    digest: str
    size: int
    count: int
    device: str


class Engine(ABC):
    """A loaded model, which up to `threads` threads can safely call at once."""

    threads: int

    def batch(self, size: int) -> int:
        """Return the best number of stacks of `size` pixels to run at once."""
        return 1

    def put(self, array: NDArray[Any]) -> Array:
        """Return an array on the model's device."""
        return array

    def get(self, array: Array) -> NDArray[Any]:
        """Return an array from the model's device as a NumPy array."""
        return np.asarray(array)

    @abstractmethod
    def __call__(self, stacks: Array) -> tuple[Array, Array]:
        """Return the logits and the features of 8-band stacks that have window A first."""

    def logits(self, stacks: NDArray[np.float32], averaged: bool = False) -> NDArray[np.float32]:
        """Return the logits. `averaged` averages four quarter turns, every second one mirrored."""
        views = []
        for quarters in range(4 if averaged else 1):
            mirror = np.s_[..., :: -1 if quarters % 2 else 1]
            view = np.rot90(stacks, quarters, (-2, -1))[mirror]
            logits, _ = self(self.put(view.copy() if quarters else stacks))
            views.append(np.rot90(self.get(logits)[mirror], -quarters, (-2, -1)))
        return np.mean(views, axis=0) if averaged else views[0]

    def predict(self, chips: Iterable[Chip], averaged: bool = False) -> Iterator[Prediction]:
        """Yield a prediction for each chip in order, holding one batch in memory at a time."""
        remaining = iter(chips)
        for first in remaining:
            batch = [first, *islice(remaining, self.batch(first.grid.size) - 1)]
            stacks = np.stack([chip.bands for chip in batch])
            yield from map(Prediction, batch, self.logits(stacks, averaged))
