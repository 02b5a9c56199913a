"""Defines the losses. Each takes logits and a mask, and ignores unknown pixels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from alearn.imagery.chip import UNKNOWN
from alearn.settings import LossName, TrainingSettings

TINY = 1e-7


def cross_entropy(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Return the class-weighted mean over the known pixels, or zero if there are none."""
    weights = logits.new_tensor(settings.class_weights.values())
    total = functional.cross_entropy(logits, truth, weights, ignore_index=UNKNOWN, reduction="sum")
    return total / weights[truth[truth != UNKNOWN]].sum().clamp(min=TINY)


def log_cosh_dice(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Return PRUE's loss (arXiv 2603.27101), which divides by the number of classes."""
    half = logits.new_tensor(0.5)
    return (_overlap_loss(logits, truth, half, half, settings) / logits.shape[1]).cosh().log()


def tversky(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Return a Dice loss with separate costs for each class's false positives and negatives."""
    false_positives = logits.new_tensor(settings.false_positives.values())
    false_negatives = logits.new_tensor(settings.false_negatives.values())
    return _overlap_loss(logits, truth, false_positives, false_negatives, settings)


LOSSES: dict[LossName, Callable[[Tensor, Tensor, TrainingSettings], Tensor]] = {
    "cross-entropy": cross_entropy,
    "log-cosh-dice": log_cosh_dice,
    "tversky": tversky,
}


def total_loss(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Return the sum of the losses that the settings name."""
    return torch.stack([LOSSES[name](logits, truth, settings) for name in settings.loss]).sum()


def _overlap_loss(
    logits: Tensor, truth: Tensor, fp_cost: Tensor, fn_cost: Tensor, settings: TrainingSettings
) -> Tensor:
    """Return the weighted mean of 1 - Tversky index. A class not in the batch adds nothing."""
    known = truth != UNKNOWN
    predicted = logits.softmax(dim=1).movedim(1, -1)[known]
    actual = functional.one_hot(truth[known], logits.shape[1])
    tp = (predicted * actual).sum(dim=0)
    fp = predicted.sum(dim=0) - tp
    fn = actual.sum(dim=0) - tp
    index = tp / (tp + fp_cost * fp + fn_cost * fn).clamp(min=TINY)
    weights = logits.new_tensor(settings.class_weights.values())
    return ((1 - index) * actual.any(dim=0) * weights).sum() / weights.sum().clamp(min=TINY)
