"""One annotator's pace, agreement and accuracy."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from alearn.evaluation.counts import Counts


@dataclass
class Work:
    """`seconds` has each timed chip. `agreement` has counts for each chip that another traced too,
    and `checks` for each that has a trusted label.
    """

    chips: int = 0
    fields: int = 0
    seconds: list[float] = field(default_factory=list)
    agreement: list[Counts] = field(default_factory=list)
    checks: list[Counts] = field(default_factory=list)

    @property
    def minutes(self) -> float | None:
        """For a typical chip: the geometric mean, which one long break hardly moves."""
        return float(np.exp(np.log(self.seconds).mean()) / 60) if self.seconds else None

    @property
    def minutes_interval(self) -> tuple[float, float] | None:
        """At 95%."""
        count = len(self.seconds)
        if self.minutes is None or count < 2:
            return None
        standard_error = np.log(self.seconds).std(ddof=1) / count**0.5
        factor = float(np.exp(special.stdtrit(count - 1, 0.975) * standard_error))
        return self.minutes / factor, self.minutes * factor
