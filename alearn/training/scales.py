"""Merges the rounds into the base, at the scale that val supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

import merging
from alearn.model.checkpoint import Checkpoint
from alearn.model.predictor import Predictor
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

    def at(self, scale: float) -> Checkpoint:
        states = [each.weights for each in self.tuned]
        weights = merging.merge(self.base.weights, states, scale, self.method)
        return replace(self.base, weights=weights)

    def best(self, judge: Judge | None, given: float | None) -> Merged:
        """The merge at the `given` scale, or else at the one that val supports."""
        if judge is None:
            if given is not None:
                return Merged(self.at(given), given, "it was asked for", {})
            return Merged(self.at(BLIND_SCALE), BLIND_SCALE, "there are no labelled val chips", {})
        scales = SCALES if given is None else (given,)
        models = {scale: self.at(scale) for scale in track((0.0, *scales), "Merging, scale")}
        verdicts = {s: judge(Predictor.of(model, self.device)) for s, model in models.items()}
        if given is not None:
            return Merged(models[given], given, "it was asked for", verdicts)
        scale, reason = choose_scale({scale: verdicts[scale] for scale in scales})
        return Merged(models[scale], scale, reason, verdicts)


def choose_scale(verdicts: dict[float, Verdict]) -> tuple[float, str]:
    """The smallest scale within one paired standard error of the best, and the reason in words.

    Val chips from the new region always favour a large scale, and cannot show what it forgets.
    """
    quality = {scale: verdict.quality for scale, verdict in sorted(verdicts.items())}
    best = max(quality, key=lambda scale: quality[scale].value)
    shortfalls = {scale: quality[best] - each for scale, each in quality.items()}
    scale = min(s for s, short in shortfalls.items() if short.value <= short.standard_error)
    if scale == best:
        return scale, f"it is best on val (quality {quality[best].value:.3f})"
    return scale, (
        f"it is the smallest whose val quality ({quality[scale].value:.3f}) is within noise of "
        f"the best ({quality[best].value:.3f}, at {best:g})"
    )
