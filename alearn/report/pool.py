"""Where the pool lies, how it scored, and what the rounds took from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from alearn.report import charts
from connectors.geometry import DEGREES, EQUAL_AREA, transformer
from strategies import Pool

MEASURES = {
    "confidence": "Mean confidence",
    "discrepancy": "Discrepancy with land cover",
    "discrepancy_interior": "Discrepancy, interior alone",
    "lines": "Share predicted as boundary",
    "disagreement": "Disagreement with land cover",
    "boundary": "Doubt about boundaries",
    "agriculture": "Share of agriculture",
}

Centres = Sequence[tuple[float, float]]
"""Of chips, in the equal-area CRS."""


@dataclass(frozen=True)
class PoolMap:
    pool: Centres
    held_out: Centres
    picked_by_round: Mapping[int, Centres]

    def chart(self) -> str:
        picked = {number: _degrees(centres) for number, centres in self.picked_by_round.items()}
        return charts.pool_map(_degrees(self.pool), _degrees(self.held_out), picked)


@dataclass(frozen=True)
class ScoredPool:
    """The scores from which a round was chosen."""

    round: int
    pool: Pool
    is_picked: NDArray[np.bool_]

    def histograms(self) -> dict[str, str]:
        drawn = {}
        for measure, name in MEASURES.items():
            values = self.pool.column(measure).astype(np.float64)
            known = ~np.isnan(values)
            if known.any():
                picked = values[known & self.is_picked]
                drawn[name] = charts.distribution(values[known], picked, name)
        return drawn


def _degrees(centres: Centres) -> charts.Points:
    x, y = np.reshape(centres, (-1, 2)).T
    return np.column_stack(transformer(EQUAL_AREA, DEGREES).transform(x, y))
