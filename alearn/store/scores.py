"""Scores, saved as they come and kept for as long as their model and land cover stand."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import insert
from sqlmodel import Session, select

from alearn.store.tables import Score, Scoring
from strategies import MEASURES, Pool

ROWS_AT_ONCE = 50_000


def scoring_for(session: Session, model_digest: str, landcover: str) -> Scoring:
    query = select(Scoring).filter_by(model_digest=model_digest, landcover=landcover)
    scoring = session.exec(query).first() or Scoring(model_digest=model_digest, landcover=landcover)
    session.add(scoring)
    session.flush()
    return scoring


def save(session: Session, scoring_id: int, scores: dict[int, dict[str, float | None]]) -> None:
    if scores:
        rows = [{"scoring_id": scoring_id, "chip_id": id, **each} for id, each in scores.items()]
        session.exec(insert(Score), params=rows)
    session.commit()


def load(session: Session, scoring_id: int, among: NDArray[np.int64] | None = None) -> Pool:
    """The stored scores, as columns."""
    table = np.concatenate([np.empty((0, 1 + len(MEASURES))), *_blocks(session, scoring_id)])
    if among is not None:
        table = table[np.isin(table[:, 0], among)]
    return Pool(table[:, 0].astype(np.int64), dict(zip(MEASURES, table[:, 1:].T, strict=True)))


def _blocks(session: Session, scoring_id: int) -> Iterator[NDArray[np.float64]]:
    columns = [getattr(Score, name) for name in ("chip_id", *MEASURES)]
    rows = session.exec(select(*columns).where(Score.scoring_id == scoring_id))
    for block in rows.partitions(ROWS_AT_ONCE):
        yield np.array([tuple(row) for row in block], dtype=np.float64)
