"""Totals of the annotators' work, by person and by round."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from alearn.evaluation.counts import Counts
from alearn.evaluation.results import Flag


@dataclass
class Work:
    """One annotator's work over all rounds."""

    chips: int = 0
    fields: int = 0
    seconds: list[float] = field(default_factory=list)  # for each chip that was timed
    agreement: list[Counts] = field(default_factory=list)  # with others who labelled the same chip
    checks: list[Counts] = field(default_factory=list)  # against trusted labels

    @property
    def minutes(self) -> float | None:
        """The time for a typical chip, as a geometric mean, which a long break hardly affects."""
        return float(np.exp(np.log(self.seconds).mean()) / 60) if self.seconds else None

    @property
    def minutes_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `minutes`."""
        count = len(self.seconds)
        if self.minutes is None or count < 2:
            return None
        standard_error = np.log(self.seconds).std(ddof=1) / count**0.5
        factor = float(np.exp(special.stdtrit(count - 1, 0.975) * standard_error))
        return self.minutes / factor, self.minutes * factor


@dataclass
class RoundTotals:
    """The totals of one round's annotations, and the labels that were flagged."""

    round: int
    seconds: float = 0.0
    annotations: int = 0
    offered: int = 0  # the model's outlines that the annotators started from
    kept: int = 0  # how many of those they left as they were
    edited: int = 0  # how many they changed; they deleted the rest
    agreement: list[Counts] = field(default_factory=list)  # for each chip with two annotators
    flags: list[Flag] = field(default_factory=list)
