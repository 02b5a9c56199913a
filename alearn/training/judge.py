"""Scores a model on the val chips: the only evidence that picks an epoch or a merge scale."""

from collections.abc import Sequence
from dataclasses import dataclass

from alearn.chips.chip import Example
from alearn.evaluation.metrics import Estimate
from alearn.evaluation.protocol import Protocol
from alearn.model.torch_engine import TorchEngine

CLEAR_LOSS = 0.01
"""A smaller drop in quality is no reason to throw a round away, however consistent it is."""

COLLAPSE = 0.1
"""A drop of this much is reason enough, where val has too few blocks to tell it from noise."""


@dataclass(frozen=True)
class Verdict:
    """Metrics on the region's val chips, and on the base's own if there are any."""

    region: dict[str, Estimate]
    retain: dict[str, Estimate] | None

    @property
    def quality(self) -> Estimate:
        """Each domain has an equal say, however many chips it has."""
        return Estimate.mean([domain["quality"] for domain in (self.region, self.retain) if domain])

    def clearly_worse_than(self, other: "Verdict") -> bool:
        change = self.region["quality"] - other.region["quality"]
        if change.too_few_blocks:
            return change.value < -COLLAPSE
        return change.sign < 0 and change.value < -CLEAR_LOSS


@dataclass(frozen=True)
class Judge:
    protocol: Protocol
    region: Sequence[Example]
    retain: Sequence[Example] = ()

    def __call__(self, engine: TorchEngine) -> Verdict:
        region = self.protocol.metrics(engine, self.region)
        retain = self.protocol.metrics(engine, self.retain) if self.retain else None
        return Verdict(region, retain)
