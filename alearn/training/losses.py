"""The losses by name. Each takes logits and a truth mask, and ignores unknown ground."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from alearn.chips.chip import UNKNOWN
from alearn.settings import LossName, TrainingSettings

TINY = 1e-7
SHIFTS = list(product((1, 0, 2), repeat=2))
"""Into a truth with a border of one pixel. No shift is first, so that it wins a tie."""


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
    """The sum of the losses that the settings name.

    With `forgive_shift`, half of it is taken against the truth at its best fit. The other half
    stays where the truth was drawn, or the model's lines would be free to drift.
    """
    truths = [truth, best_fit(logits, truth, settings)] if settings.forgive_shift else [truth]
    losses = [LOSSES[name](logits, aim, settings) for aim in truths for name in settings.loss]
    return torch.stack(losses).sum() / len(truths)


@torch.no_grad()
def best_fit(logits: Tensor, truth: Tensor, settings: TrainingSettings) -> Tensor:
    """Each sample's truth, moved by up to a pixel to where the prediction matches it best."""
    rows, cols = truth.shape[-2:]
    padded = functional.pad(truth, (1, 1, 1, 1), value=UNKNOWN)
    moved = torch.stack([padded[:, y : y + rows, x : x + cols] for y, x in SHIFTS])
    weights = logits.new_tensor([*settings.class_weights.values(), 0])[moved]
    surprise = functional.pad(-logits.log_softmax(dim=1), (0, 0, 0, 0, 0, 1))  # none if unknown
    costs = surprise.gather(1, moved.movedim(0, 1)).movedim(1, 0) * weights
    means = costs.sum(dim=(2, 3)) / weights.sum(dim=(2, 3)).clamp(min=TINY)
    return moved[means.argmin(dim=0), torch.arange(len(truth))]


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
