"""Measures a model on the val chips, which alone decide the best epoch and merge scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from alearn.evaluation.metrics import Estimate
from alearn.evaluation.protocol import Protocol
from alearn.imagery.chip import Example
from alearn.model.checkpoint import Checkpoint
from alearn.model.torch_engine import TorchEngine

MIN_DROP = 0.01
"""A round is never rejected for a smaller drop in quality, however consistent it is."""

LARGE_DROP = 0.1
"""A larger drop rejects a round even if val has too few blocks to tell it from noise."""


@dataclass(frozen=True)
class ValMetrics:
    """The metrics on the new region's val chips, and on those of the base's region if any."""

    region: dict[str, Estimate]
    retain: dict[str, Estimate] | None

    @property
    def quality(self) -> Estimate:
        """The mean quality of the two regions, however many chips each has."""
        return Estimate.mean([domain["quality"] for domain in (self.region, self.retain) if domain])

    def clearly_worse_than(self, other: "ValMetrics") -> bool:
        """Return whether the quality in the new region has dropped enough to reject a round."""
        change = self.region["quality"] - other.region["quality"]
        if change.too_few_blocks:
            return change.value < -LARGE_DROP
        return change.sign < 0 and change.value < -MIN_DROP


@dataclass(frozen=True)
class Validator:
    """A function that measures an engine on the val chips of the new and the base's region."""

    protocol: Protocol
    region: Sequence[Example]
    retain: Sequence[Example] = ()
    _by_digest: dict[str, ValMetrics] = field(default_factory=dict, init=False)

    def of(self, checkpoint: Checkpoint, device: torch.device) -> ValMetrics:
        """Return a checkpoint's metrics, which are measured only the first time."""
        if (digest := checkpoint.digest) not in self._by_digest:
            self._by_digest[digest] = self(TorchEngine.of(checkpoint, device))
        return self._by_digest[digest]

    def __call__(self, engine: TorchEngine) -> ValMetrics:
        """Return a model's metrics on the val chips of both regions."""
        region = self.protocol.metrics(engine, self.region)
        retain = self.protocol.metrics(engine, self.retain) if self.retain else None
        return ValMetrics(region, retain)
