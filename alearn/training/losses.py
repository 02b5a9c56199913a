"""The losses by name. Each takes logits and a truth mask, and ignores unknown ground."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from alearn.chips.chip import UNKNOWN
from alearn.settings import LossName, TrainingSettings

TINY = 1e-7


def cross_entropy(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """The class-weighted mean over known pixels; zero, not NaN, if there are none."""
    weights = logits.new_tensor(settings.class_weights.values())
    total = functional.cross_entropy(logits, truth, weights, ignore_index=UNKNOWN, reduction="sum")
    return total / weights[truth[truth != UNKNOWN]].sum().clamp(min=TINY)


def log_cosh_dice(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """PRUE's loss (arXiv 2603.27101), with its division by the number of classes."""
    half = logits.new_tensor(0.5)
    return (_overlap_loss(logits, truth, half, half, settings) / logits.shape[1]).cosh().log()


def tversky(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Dice with a price for each class's false positives and another for its false negatives."""
    false_positives = logits.new_tensor(settings.false_positives.values())
    false_negatives = logits.new_tensor(settings.false_negatives.values())
    return _overlap_loss(logits, truth, false_positives, false_negatives, settings)


LOSSES: dict[LossName, Callable[[Tensor, Tensor, TrainingSettings], Tensor]] = {
    "cross-entropy": cross_entropy,
    "log-cosh-dice": log_cosh_dice,
    "tversky": tversky,
}


def total_loss(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """The sum of the losses that the settings name."""
    return torch.stack([LOSSES[name](logits, truth, settings) for name in settings.loss]).sum()


def _overlap_loss(
    logits: Tensor, truth: Tensor, fp_price: Tensor, fn_price: Tensor, settings: TrainingSettings
) -> Tensor:
    """One minus each class's Tversky index over the batch, as a weighted mean.

    A class that the batch lacks costs nothing.
    """
    known = truth != UNKNOWN
    predicted = logits.softmax(dim=1).movedim(1, -1)[known]
    actual = functional.one_hot(truth[known], logits.shape[1])
    tp = (predicted * actual).sum(dim=0)
    fp = predicted.sum(dim=0) - tp
    fn = actual.sum(dim=0) - tp
    index = tp / (tp + fp_price * fp + fn_price * fn).clamp(min=TINY)
    weights = logits.new_tensor(settings.class_weights.values())
    return ((1 - index) * actual.any(dim=0) * weights).sum() / weights.sum().clamp(min=TINY)
