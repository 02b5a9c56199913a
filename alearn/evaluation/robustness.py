"""PRUE's four measures of how much a prediction hangs on things that should not matter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from alearn.chips.chip import Chip, Example
from alearn.evaluation.metrics import Estimate
from alearn.evaluation.protocol import Protocol
from alearn.model.torch_engine import TorchEngine
from connectors.safe import OFFSET

REPORTED = ("pixel_iou", "object_f1")
DIVISOR_FACTORS = (0.5, 1.5)
SCALES = (0.5, 2.0)


def translation_consistency(engine: TorchEngine, examples: Sequence[Example]) -> float | None:
    """The share of each chip's central half on which its four corner crops all agree."""
    agreement = [_agreement(engine, example.chip) for example in examples]
    weights = np.repeat([example.weight for example in examples], list(map(len, agreement)))
    return float(np.average(np.concatenate(agreement), weights=weights)) if weights.size else None


def instability(engine: TorchEngine, chip: Chip) -> float:
    """The mean share of a chip whose class changes under a shift, and under a window swap."""
    swapped = replace(chip, bands=np.roll(chip.bands, 4, axis=0))
    one, other = (found.classes()[chip.valid] for found in engine.predict([chip, swapped]))
    shifted = ~_agreement(engine, chip)
    return float(shifted.sum() / max(shifted.size, 1) + np.mean(one != other)) / 2


def _agreement(engine: TorchEngine, chip: Chip) -> NDArray[np.bool_]:
    """For each pixel with data in the central half, whether the four corner crops agree."""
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
    """The mean absolute change in each metric under another window order, divisor or scale."""
    usual = engine.model.preprocessing
    variants = {
        "window_order": [engine.fed(window_order=usual.window_order[::-1])],
        "preprocessing": [engine.fed(divisor=usual.divisor * times) for times in DIVISOR_FACTORS],
        "scale": [engine.fed(zoom=scale) for scale in SCALES],
    }
    metrics = protocol.metrics(engine, examples)
    return {
        name: _mean_change(metrics, [protocol.metrics(other, examples) for other in others])
        for name, others in variants.items()
    }


def gains_with_offset(
    engine: TorchEngine, examples: Sequence[Example], protocol: Protocol
) -> dict[str, Estimate]:
    """How much better each metric is with Sentinel-2's offset in the imagery, chip for chip."""
    brighter = (replace(example, chip=_with_offset(example.chip)) for example in examples)
    usual = protocol.metrics(engine, examples)
    return {name: found - usual[name] for name, found in protocol.metrics(engine, brighter).items()}


def offset_advice(gain: Estimate) -> str:
    """Not every published model says whether its imagery had the offset."""
    figure = f"{gain.value:+.3f} in quality"
    if gain.sign > 0:
        return (
            f"The base is clearly better with +{OFFSET} added ({figure}), as if it had learned "
            "with Sentinel-2's offset left in. To give it that, add the imagery to a new "
            f"workspace with --offset 0 if it has the offset, or --offset -{OFFSET} if it has not."
        )
    verdict = "is clearly worse" if gain.sign else "is not clearly better"
    return f"The base {verdict} with +{OFFSET} added ({figure}). Keep the imagery as it is."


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
    grid = replace(
        chip.grid, transform=chip.grid.transform @ Affine.translation(col, row), size=size
    )
    return Chip(chip.id, grid, chip.bands[window], chip.valid[window])
