"""Where the pool lies, how it scored, and what the rounds took from it."""

from collections import defaultdict

import numpy as np
from sqlmodel import col, func, select

from alearn.chips.chip import DEGREES, EQUAL_AREA, transformer
from alearn.report import charts
from alearn.store import scores
from alearn.store.store import Store
from alearn.store.tables import ChipRow, Pick, Scoring, Source

MAX_POINTS = 20_000
MEASURES = {
    "confidence": "Mean confidence",
    "discrepancy": "Discrepancy with land cover",
    "discrepancy_interior": "Discrepancy, interior alone",
    "lines": "Share predicted as boundary",
    "disagreement": "Disagreement with land cover",
    "boundary": "Doubt about boundaries",
    "agriculture": "Share of agriculture",
}


def pool_map(store: Store) -> str | None:
    """The new region's chips, evenly thinned if they are many, under every round's picks."""
    step = store.session.exec(select(func.count()).select_from(ChipRow)).one() // MAX_POINTS + 1
    region = select(ChipRow.x, ChipRow.y, ChipRow.split).join(Source).where(~col(Source.retain))
    chips = store.session.exec(region.where(col(ChipRow.id) % step == 0)).all()
    if not chips:
        return None
    picked = select(Pick.round, ChipRow.x, ChipRow.y).join(ChipRow).order_by(col(Pick.round))
    picks = defaultdict(list)
    for number, x, y in store.session.exec(
        picked.where(ChipRow.split == "train", ~col(Pick.released))
    ):
        picks[number].append((x, y))
    return charts.pool_map(
        _degrees([(x, y) for x, y, split in chips if split == "train"]),
        _degrees([(x, y) for x, y, split in chips if split != "train"]),
        {number: _degrees(points) for number, points in picks.items()},
    )


def distributions(store: Store) -> tuple[int, dict[str, str], int] | None:
    """The latest round that was chosen by scores, a chart of each, and how many chips had them."""
    round = next((each for each in reversed(store.rounds()) if each.scoring_id), None)
    if round is None or round.scoring_id is None:
        return None
    pool = scores.load(store.session, store.session.get_one(Scoring, round.scoring_id))
    picked = np.isin(pool.ids, [pick.chip_id for pick, _ in store.picks(round.number)])
    drawn = {}
    for measure, name in MEASURES.items():
        values = pool.column(measure).astype(np.float64)
        if (known := ~np.isnan(values)).any():
            drawn[name] = charts.distribution(values[known], values[known & picked], name)
    return round.number, drawn, len(pool)


def _degrees(points: list[tuple[float, float]]) -> charts.Points:
    x, y = np.reshape(points, (-1, 2)).T
    return np.column_stack(transformer(EQUAL_AREA, DEGREES).transform(x, y))
