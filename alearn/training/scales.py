"""Merges the rounds into the base, at the scale that val supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

import merging
from alearn.errors import ModelError
from alearn.model.checkpoint import Checkpoint
from alearn.model.torch_engine import TorchEngine
from alearn.progress import track
from alearn.training.judge import Judge, Verdict

SCALES = (0.25, 0.5, 0.75, 0.9, 1.0)
BLIND_SCALE = 0.75
"""WRI's suggestion, for when there are no val chips to ask."""


@dataclass(frozen=True)
class Merged:
    """`verdicts` has every scale that was tried, and the base as scale 0."""

    checkpoint: Checkpoint
    scale: float
    reason: str
    verdicts: dict[float, Verdict]


@dataclass(frozen=True)
class Merger:
    base: Checkpoint
    tuned: Sequence[Checkpoint]
    method: str
    device: torch.device
    protects: bool = True
    """Whether the base was trained elsewhere, and so knows a region that a merge can keep."""

    def at(self, scale: float) -> Checkpoint:
        return merge_checkpoints(self.base, self.tuned, scale, self.method)

    def best(self, judge: Judge | None, given: float | None) -> Merged:
        """The merge at the `given` scale, or else at the one that val supports."""
        if judge is None:
            if given is not None:
                return Merged(self.at(given), given, "it was asked for", {})
            return Merged(self.at(BLIND_SCALE), BLIND_SCALE, "there are no labelled val chips", {})
        scales = SCALES if given is None else (given,)
        models = {scale: self.at(scale) for scale in track((0.0, *scales), "Merging, scale")}
        verdicts = {s: judge(TorchEngine.of(model, self.device)) for s, model in models.items()}
        if given is not None:
            return Merged(models[given], given, "it was asked for", verdicts)
        scale, reason = choose_scale({scale: verdicts[scale] for scale in scales}, self.protects)
        return Merged(models[scale], scale, reason, verdicts)


def check_merge(method: str, scale: float | None, also: Sequence[str] = ()) -> None:
    if method not in (known := [*merging.METHODS, *also]):
        raise ModelError(f"There is no merge {method!r}. Use one of: {', '.join(known)}.")
    if scale is not None and not (math.isfinite(scale) and scale >= 0):
        raise ModelError(f"A merge cannot have the scale {scale}. Give one from 0 to 1.")


def merge_checkpoints(
    base: Checkpoint, tuned: Sequence[Checkpoint], scale: float, method: str
) -> Checkpoint:
    weights = merging.merge(base.weights, [model.weights for model in tuned], scale, method)
    return replace(base, weights=weights)


def choose_scale(verdicts: dict[float, Verdict], protects: bool = True) -> tuple[float, str]:
    """The smallest scale within one paired standard error of the best, and the reason in words.

    Val chips from the new region always favour a large scale, and cannot show what it forgets.
    Where the base has no region to keep, it is simply the best.
    """
    quality = {scale: verdict.quality for scale, verdict in sorted(verdicts.items())}
    best = max(quality, key=lambda scale: quality[scale].value)
    shortfalls = {scale: quality[best] - other for scale, other in quality.items()}
    scale = min(s for s, short in shortfalls.items() if short.value <= short.standard_error)
    if scale == best or not protects:
        return best, f"it is best on val (quality {quality[best].value:.3f})"
    return scale, (
        f"it is the smallest whose val quality ({quality[scale].value:.3f}) is within noise of "
        f"the best ({quality[best].value:.3f}, at {best:g})"
    )
