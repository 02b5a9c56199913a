"""Merges the fine-tuned models into the base, at a scale that is chosen on val."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

import merging
from alearn.errors import ModelError
from alearn.model.checkpoint import Checkpoint
from alearn.progress import track
from alearn.training.validation import Validator, ValMetrics

SCALES = (0.25, 0.5, 0.75, 0.9, 1.0)
DEFAULT_SCALE = 0.75
"""The scale that WRI suggests, which is used if no val chip is labelled."""


@dataclass(frozen=True)
class Merged:
    """A merged model, with the val metrics of each scale that was tried. Scale 0 is the base."""

    checkpoint: Checkpoint
    scale: float
    reason: str
    val_metrics: dict[float, ValMetrics]


@dataclass(frozen=True)
class Merger:
    """A base and its fine-tuned models, oldest first, to be merged at any scale."""

    base: Checkpoint
    tuned: Sequence[Checkpoint]
    method: str
    device: torch.device
    base_has_region: bool = True
    """Whether the base was trained on another region, which a merge can keep it from forgetting."""

    def at(self, scale: float) -> Checkpoint:
        """Return the merge at one scale."""
        return merge_checkpoints(self.base, self.tuned, scale, self.method)

    def best(self, validator: Validator | None, given: float | None) -> Merged:
        """Return the merge at the `given` scale, or else at the one that is chosen on val."""
        scales = SCALES if given is None else (given,)
        metrics = {}
        if validator is not None:
            for scale in track((0.0, *scales), "Merging, scale"):
                metrics[scale] = validator.of(self.at(scale), self.device)
        if given is not None:
            scale, reason = given, "you gave --scale"
        elif validator is None:
            scale, reason = DEFAULT_SCALE, "there are no labelled val chips"
        else:
            scale, reason = choose_scale({s: metrics[s] for s in scales}, self.base_has_region)
        return Merged(self.at(scale), scale, reason, metrics)


def check_merge(method: str, scale: float | None, also: Sequence[str] = ()) -> None:
    """Raise an error for an invalid scale, or a method that is unknown and not in `also`."""
    if method not in (known := [*merging.METHODS, *also]):
        raise ModelError(f"There is no merge method {method!r}. Use one of: {', '.join(known)}.")
    if scale is not None and not (math.isfinite(scale) and scale >= 0):
        raise ModelError(f"A merge cannot have the scale {scale}. Give 0 or more, such as 0.75.")


def merge_checkpoints(
    base: Checkpoint, tuned: Sequence[Checkpoint], scale: float, method: str
) -> Checkpoint:
    """Return the base with the fine-tuned weights merged into it."""
    weights = merging.merge(base.weights, [model.weights for model in tuned], scale, method)
    return replace(base, weights=weights)


def choose_scale(
    val_metrics: dict[float, ValMetrics], base_has_region: bool = True
) -> tuple[float, str]:
    """Return the smallest scale within one paired standard error of the best, and the reason.

    Val chips from the new region always favour a large scale, and cannot show what it forgets.
    If the base has no region of its own, the best scale is returned.
    """
    quality = {scale: metrics.quality for scale, metrics in sorted(val_metrics.items())}
    best = max(quality, key=lambda scale: quality[scale].value)
    shortfalls = {scale: quality[best] - other for scale, other in quality.items()}
    scale = min(s for s, short in shortfalls.items() if short.value <= short.standard_error)
    if scale == best or not base_has_region:
        return best, f"it is best on val (quality {quality[best].value:.3f})"
    return scale, (
        f"it is the smallest whose val quality ({quality[scale].value:.3f}) is within noise of "
        f"the best ({quality[best].value:.3f}, at {best:g})"
    )
