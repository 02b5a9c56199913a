"""Defines the losses. Unknown pixels get zero weight, since indexing by a mask waits for a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from alearn.settings import LossName, TrainingSettings

TINY = 1e-7
PER_CLASS = (0, 2, 3)
"""The axes to sum over, so that one value is left for each class."""


@dataclass(frozen=True)
class Costs:
    """The settings' weight of each class, and of its false positives and negatives, on a device."""

    weights: Tensor
    false_positives: Tensor
    false_negatives: Tensor

    @classmethod
    def of(cls, settings: TrainingSettings, device: torch.device) -> Self:
        """Copy the settings to a device."""
        tables = settings.class_weights, settings.false_positives, settings.false_negatives
        return cls(*(torch.tensor(table.values(), device=device) for table in tables))


@dataclass(frozen=True)
class Output:
    """A batch's logits and its truth."""

    logits: Tensor
    truth: Tensor

    @cached_property
    def logs(self) -> Tensor:
        """The logarithm of each class's probability."""
        return self.logits.contiguous().log_softmax(dim=1)

    @cached_property
    def actual(self) -> Tensor:
        """For each class, 1 where it is true. An unknown pixel is 0 in all."""
        classes = torch.arange(self.logits.shape[1], device=self.truth.device)
        return (self.truth[:, None] == classes.view(-1, 1, 1)).float()

    @cached_property
    def pixels(self) -> Tensor:
        """The number of true pixels of each class."""
        return self.actual.sum(PER_CLASS)


def cross_entropy(output: Output, costs: Costs) -> Tensor:
    """Return the class-weighted mean over the known pixels, or zero if there are none."""
    totals = -(output.logs * output.actual).sum(PER_CLASS)
    return totals @ costs.weights / (output.pixels @ costs.weights).clamp(min=TINY)


def log_cosh_dice(output: Output, costs: Costs) -> Tensor:
    """Return PRUE's loss (arXiv 2603.27101), which divides by the number of classes."""
    return (_overlap_loss(output, 0.5, 0.5, costs.weights) / len(costs.weights)).cosh().log()


def tversky(output: Output, costs: Costs) -> Tensor:
    """Return a Dice loss with separate costs for each class's false positives and negatives."""
    return _overlap_loss(output, costs.false_positives, costs.false_negatives, costs.weights)


LOSSES: dict[LossName, Callable[[Output, Costs], Tensor]] = {
    "cross-entropy": cross_entropy,
    "log-cosh-dice": log_cosh_dice,
    "tversky": tversky,
}


def total_loss(output: Output, names: list[LossName], costs: Costs) -> Tensor:
    """Return the sum of the named losses."""
    return torch.stack([LOSSES[name](output, costs) for name in names]).sum()


def _overlap_loss(
    output: Output, fp_cost: Tensor | float, fn_cost: Tensor | float, weights: Tensor
) -> Tensor:
    """Return the weighted mean of 1 - Tversky index. A class not in the batch adds nothing."""
    predicted = output.logs.exp() * output.actual.sum(dim=1, keepdim=True)
    tp = (predicted * output.actual).sum(PER_CLASS)
    fp = predicted.sum(PER_CLASS) - tp
    fn = output.pixels - tp
    index = tp / (tp + fp_cost * fp + fn_cost * fn).clamp(min=TINY)
    return ((1 - index) * (output.pixels > 0) * weights).sum() / weights.sum().clamp(min=TINY)
