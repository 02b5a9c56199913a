"""Turns a model's logits into classes, by the same rule for chips and for whole maps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from alearn.imagery.chip import BACKGROUND, UNKNOWN, Chip, Classes


def classify(
    logits: NDArray[np.float32], valid: NDArray[np.bool_], agriculture: NDArray[np.float32] | None
) -> Classes:
    """Return the likeliest class, but background where `agriculture` is 0 and unknown in gaps."""
    classes: Classes = logits.argmax(axis=0).astype(np.uint8)
    if agriculture is not None:
        classes[agriculture == 0] = BACKGROUND
    classes[~valid] = UNKNOWN
    return classes


@dataclass(frozen=True)
class Prediction:
    """The logits of background, interior and boundary, on the chip's own grid."""

    chip: Chip
    logits: NDArray[np.float32]

    def classes(self, masked: bool = False) -> Classes:
        """Return each pixel's class. If `masked`, fields are limited to agricultural land."""
        return classify(self.logits, self.chip.valid, self.chip.agriculture if masked else None)
