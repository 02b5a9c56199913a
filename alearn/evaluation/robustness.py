"""PRUE's four measures of how much a prediction hangs on things that should not matter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from alearn.chips.chip import Chip, Example
from alearn.evaluation.metrics import Estimate, estimate
from alearn.evaluation.protocol import Protocol
from alearn.model.predictor import Predictor

REPORTED = ("pixel_iou", "object_f1")
DIVISOR_FACTORS = (0.5, 1.5)
SCALES = (0.5, 2.0)


def translation_consistency(predictor: Predictor, examples: Sequence[Example]) -> float | None:
    """The share of each chip's central half on which its four corner crops all agree."""
    agreement = [_agreement(predictor, example.chip) for example in examples]
    known = np.concatenate(agreement)
    return float(known.mean()) if known.size else None


def instability(predictor: Predictor, chip: Chip) -> float:
    """The mean share of a chip whose class changes under a shift, and under a window swap."""
    swapped = replace(chip, bands=np.roll(chip.bands, 4, axis=0))
    one, other = (each.classes()[chip.valid] for each in predictor.predict([chip, swapped]))
    shifted = ~_agreement(predictor, chip)
    return float(shifted.sum() / max(shifted.size, 1) + np.mean(one != other)) / 2


def _agreement(predictor: Predictor, chip: Chip) -> NDArray[np.bool_]:
    """For each pixel with data in the central half, whether the four corner crops agree."""
    shift = chip.grid.size // 4
    corners = [(0, 0), (0, shift), (shift, 0), (shift, shift)]
    crops = predictor.predict(_crop(chip, *corner, 3 * shift) for corner in corners)
    centres = np.array(
        [
            crop.classes()[shift - row : 3 * shift - row, shift - col : 3 * shift - col]
            for crop, (row, col) in zip(crops, corners, strict=True)
        ]
    )
    return np.asarray((centres == centres[0]).all(axis=0)[chip.valid[shift:-shift, shift:-shift]])


def sensitivities(
    predictor: Predictor, examples: Sequence[Example], protocol: Protocol
) -> dict[str, dict[str, float | None]]:
    """The mean absolute change in each metric under another window order, divisor or scale."""
    own = predictor.preprocessing

    def fed(**changes: object) -> Predictor:
        return replace(predictor, preprocessing=own.model_copy(update=changes))

    variants = {
        "window_order": [fed(window_order=own.window_order[::-1])],
        "preprocessing": [fed(divisor=own.divisor * factor) for factor in DIVISOR_FACTORS],
        "scale": [replace(predictor, network=_Rescaled(predictor.network, s)) for s in SCALES],
    }
    usual = estimate(protocol.counts(predictor, examples))
    return {
        name: _mean_change(usual, [estimate(protocol.counts(each, examples)) for each in others])
        for name, others in variants.items()
    }


def _mean_change(
    usual: dict[str, Estimate], others: list[dict[str, Estimate]]
) -> dict[str, float | None]:
    changes = {
        metric: float(np.mean([abs(other[metric].value - usual[metric].value) for other in others]))
        for metric in REPORTED
    }
    return {metric: None if np.isnan(change) else change for metric, change in changes.items()}


class _Rescaled(nn.Module):
    def __init__(self, network: nn.Module, scale: float) -> None:
        super().__init__()
        self.network, self.scale = network, scale

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(interpolate(images, scale_factor=self.scale, mode="bilinear"))
        return interpolate(logits, size=images.shape[-2:], mode="bilinear")


def _crop(chip: Chip, row: int, col: int, size: int) -> Chip:
    window = np.s_[..., row : row + size, col : col + size]
    grid = replace(
        chip.grid, transform=chip.grid.transform @ Affine.translation(col, row), size=size
    )
    return Chip(chip.id, grid, chip.bands[window], chip.valid[window])
