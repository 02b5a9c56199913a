"""Runs a network on a few chips, in full precision: to judge it, or to draw its outlines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from alearn.chips.chip import BACKGROUND, UNKNOWN, Chip, Classes
from alearn.model.checkpoint import Checkpoint
from alearn.model.preprocessing import Preprocessing

# Small, since a training run shares the device with these.
PIXELS_PER_BATCH = {"cpu": 256 * 256, "mps": 4 * 256 * 256, "cuda": 8 * 256 * 256}


@dataclass(frozen=True)
class Prediction:
    """The softmax of background, interior and boundary, on the chip's own grid."""

    chip: Chip
    probabilities: NDArray[np.float32]

    def classes(self, masked: bool = False) -> Classes:
        """The likeliest class; if `masked`, background wherever land cover rules farming out."""
        classes: Classes = self.probabilities.argmax(axis=0).astype(np.uint8)
        if masked and self.chip.agriculture is not None:
            classes[self.chip.agriculture == 0] = BACKGROUND
        classes[~self.chip.valid] = UNKNOWN
        return classes


@dataclass(frozen=True)
class Predictor:
    network: nn.Module
    preprocessing: Preprocessing
    device: torch.device

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: torch.device) -> "Predictor":
        network = checkpoint.network().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(network, checkpoint.preprocessing, device)

    def predict(self, chips: Iterable[Chip]) -> Iterator[Prediction]:
        """A prediction for each chip, in order, with one batch in memory at a time."""
        self.network.eval()
        remaining = iter(chips)
        for first in remaining:
            pixels = (first.grid.size * self.preprocessing.upsample) ** 2
            more = max(PIXELS_PER_BATCH[self.device.type] // pixels - 1, 0)
            batch = [first, *islice(remaining, more)]
            yield from map(Prediction, batch, self._probabilities(batch))

    @torch.inference_mode()
    def _probabilities(self, chips: list[Chip]) -> NDArray[np.float32]:
        inputs = self.preprocessing.inputs(chips).to(self.device, memory_format=torch.channels_last)
        logits = self.preprocessing.outputs(self.network(inputs))
        return logits.softmax(dim=1).contiguous().cpu().numpy()
