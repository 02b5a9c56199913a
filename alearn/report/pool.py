"""Draws the pool's map and its scores, with the chips that each round selected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from alearn.report import charts
from connectors.geometry import DEGREES, EQUAL_AREA, transformer
from strategies import STRATEGIES, Pool

CAPTIONS = {
    "confidence": "Mean confidence",
    "discrepancy": "Discrepancy with land cover",
    "discrepancy_interior": "Discrepancy, interiors only",
    "lines": "Share predicted as boundary",
    "disagreement": "Disagreement with land cover",
    "boundary": "Uncertainty about boundaries",
    "agriculture": "Share of agriculture",
}

Centres = Sequence[tuple[float, float]]  # of chips, in the equal-area CRS


@dataclass(frozen=True)
class ScoredPool:
    """The scores from which a round was chosen."""

    round: int
    pool: Pool
    is_selected: NDArray[np.bool_]

    def histograms(self) -> dict[str, str]:
        """Return a histogram of each score that was computed, by its caption."""
        drawn = {}
        ranked = [each.measure.__name__ for each in STRATEGIES.values() if each.measure]
        for measure, name in ({name: name for name in ranked} | CAPTIONS).items():
            values = self.pool.column(measure).astype(np.float64)
            known = ~np.isnan(values)
            if known.any():
                selected = values[known & self.is_selected]
                drawn[name] = charts.histogram(values[known], selected, name)
        return drawn


def draw_map(pool: Centres, held_out: Centres, selected: Mapping[int, Centres]) -> str:
    """Return a map of the pool, the held-out chips, and the chips `selected` in each round."""
    by_round = {number: _degrees(centres) for number, centres in selected.items()}
    return charts.pool_map(_degrees(pool), _degrees(held_out), by_round)


def _degrees(centres: Centres) -> charts.Points:
    x, y = np.reshape(centres, (-1, 2)).T
    return np.column_stack(transformer(EQUAL_AREA, DEGREES).transform(x, y))
