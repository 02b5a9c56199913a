"""Measures how much predictions depend on things that should not matter, as PRUE's authors do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from alearn.evaluation.metrics import QUALITY, Estimate
from alearn.evaluation.protocol import Protocol
from alearn.imagery.chip import Chip, Example
from alearn.model.torch_engine import TorchEngine
from connectors.safe import OFFSET

REPORTED = ("pixel_iou", "object_f1")
DIVISOR_FACTORS = (0.5, 1.5)
SCALES = (0.5, 2.0)


def translation_consistency(engine: TorchEngine, examples: Sequence[Example]) -> float | None:
    """Return the share of the chips' central pixels that get one class in all four corner crops."""
    agreement = [_agreement(engine, example.chip) for example in examples]
    weights = np.repeat([example.weight for example in examples], list(map(len, agreement)))
    return float(np.average(np.concatenate(agreement), weights=weights)) if weights.size else None


def instability(engine: TorchEngine, chip: Chip) -> float:
    """Return the mean share of pixels whose class changes with a shift or with swapped windows."""
    swapped = replace(chip, bands=np.roll(chip.bands, 4, axis=0))
    one, other = (found.classes()[chip.valid] for found in engine.predict([chip, swapped]))
    shifted = ~_agreement(engine, chip)
    return float(shifted.sum() / max(shifted.size, 1) + np.mean(one != other)) / 2


def _agreement(engine: TorchEngine, chip: Chip) -> NDArray[np.bool_]:
    """Return whether the four corner crops agree, for each valid pixel in the chip's centre."""
    shift = chip.grid.size // 4
    corners = [(0, 0), (0, shift), (shift, 0), (shift, shift)]
    crops = engine.predict(_crop(chip, *corner, 3 * shift) for corner in corners)
    centres = np.array(
        [
            crop.classes()[shift - row : 3 * shift - row, shift - col : 3 * shift - col]
            for crop, (row, col) in zip(crops, corners, strict=True)
        ]
    )
    return np.asarray((centres == centres[0]).all(axis=0)[chip.valid[shift:-shift, shift:-shift]])


def sensitivities(
    engine: TorchEngine, examples: Sequence[Example], protocol: Protocol
) -> dict[str, dict[str, float | None]]:
    """Return each metric's mean absolute change with another window order, divisor or scale."""
    usual = engine.model.preprocessing
    variants = {
        "window_order": [engine.with_preprocessing(window_order=usual.window_order[::-1])],
        "preprocessing": [
            engine.with_preprocessing(divisor=usual.divisor * times) for times in DIVISOR_FACTORS
        ],
        "scale": [engine.with_preprocessing(zoom=scale) for scale in SCALES],
    }
    metrics = protocol.metrics(engine, examples)
    return {
        name: _mean_change(metrics, [protocol.metrics(other, examples) for other in others])
        for name, others in variants.items()
    }


def gains_with_offset(
    engine: TorchEngine, examples: Sequence[Example], protocol: Protocol
) -> dict[str, Estimate]:
    """Return the paired gain in each metric from adding Sentinel-2's offset to the imagery."""
    brighter = (replace(example, chip=_with_offset(example.chip)) for example in examples)
    usual = protocol.metrics(engine, examples)
    return {name: found - usual[name] for name, found in protocol.metrics(engine, brighter).items()}


def offset_advice(gain: Estimate) -> str:
    """Say whether the base prefers imagery with the offset, which not every publisher states."""
    added = f"with +{OFFSET} added to the imagery: its quality ({QUALITY}) changes by"
    if gain.sign > 0:
        return (
            f"The base model is clearly better {added} {gain.value:+.3f}. It was probably trained "
            "with Sentinel-2's offset left in. To match that, add the imagery to a new workspace "
            f"with --offset 0 if the files include the offset, or --offset -{OFFSET} if not."
        )
    effect = "clearly worse" if gain.sign else "not clearly better"
    return f"The base model is {effect} {added} {gain.value:+.3f}. Keep the imagery as it is."


def _mean_change(
    usual: dict[str, Estimate], others: list[dict[str, Estimate]]
) -> dict[str, float | None]:
    changes = {
        metric: float(np.mean([abs(other[metric].value - usual[metric].value) for other in others]))
        for metric in REPORTED
    }
    return {metric: None if np.isnan(change) else change for metric, change in changes.items()}


def _with_offset(chip: Chip) -> Chip:
    return replace(chip, bands=np.where(chip.valid, chip.bands + OFFSET, chip.bands))


def _crop(chip: Chip, row: int, col: int, size: int) -> Chip:
    window = np.s_[..., row : row + size, col : col + size]
    transform = chip.grid.transform @ Affine.translation(col, row)
    grid = replace(chip.grid, transform=transform, size=size)
    return Chip(chip.id, grid, chip.bands[window], chip.valid[window])
