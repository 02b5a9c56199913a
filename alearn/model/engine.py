"""The one way to run a model, whatever does the arithmetic."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alearn.chips.chip import Chip
from alearn.model.prediction import Prediction

STRIDE = 32
"""The encoder halves its input five times."""

FEATURES = 32

Array = Any
"""NumPy's, or torch's on a GPU."""

Calibration = Sequence[NDArray[np.float32]]
"""A few stacks, from which an int8 model learns the range of its numbers."""


@dataclass(frozen=True)
class InferenceSpec:
    """A checkpoint, to be run on `count` stacks of `size` pixels. `digest` names its content."""

    checkpoint: Path
    digest: str
    size: int
    count: int
    device: str


class Engine(ABC):
    """Safe to call from `threads` threads at once."""

    threads: int

    @abstractmethod
    def batch(self, size: int) -> int:
        """How many stacks of `size` pixels are best given at once."""

    @abstractmethod
    def put(self, array: NDArray[Any]) -> Array:
        """An array, where the model is."""

    @abstractmethod
    def get(self, array: Array) -> NDArray[Any]:
        """An array, back from there."""

    @abstractmethod
    def __call__(self, stacks: Array) -> tuple[Array, Array]:
        """The logits and the features of 8-band stacks, window A first."""

    def logits(self, stacks: NDArray[np.float32], averaged: bool = False) -> NDArray[np.float32]:
        """If `averaged`, the mean over four views: each quarter turn, every second one mirrored."""
        views = []
        for quarters in range(4 if averaged else 1):
            mirror = np.s_[..., :: -1 if quarters % 2 else 1]
            view = np.rot90(stacks, quarters, (-2, -1))[mirror]
            logits, _ = self(self.put(view.copy() if quarters else stacks))
            views.append(np.rot90(self.get(logits)[mirror], -quarters, (-2, -1)))
        return np.mean(views, axis=0) if averaged else views[0]

    def predict(self, chips: Iterable[Chip], averaged: bool = False) -> Iterator[Prediction]:
        """A prediction for each chip, in order, with one batch in memory at a time."""
        remaining = iter(chips)
        for first in remaining:
            batch = [first, *islice(remaining, self.batch(first.grid.size) - 1)]
            stacks = np.stack([chip.bands for chip in batch])
            yield from map(Prediction, batch, self.logits(stacks, averaged))
