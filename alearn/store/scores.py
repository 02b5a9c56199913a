"""Scores, saved a block at a time and kept for as long as all that they rest on stands."""

from typing import Any

import numpy as np
from sqlmodel import Session, select

from alearn.model.engine import FEATURES
from alearn.scoring.blocks import Scores
from alearn.store.tables import ScoreBlock, Scoring
from strategies import MEASURES, Ids, Pool

ID, MEASURE, FEATURE = np.dtype("<i8"), np.dtype("<f4"), np.dtype("<f2")


def scoring_for(session: Session, model_digest: str, landcover: str, exact: bool) -> Scoring:
    terms: dict[str, Any] = {
        "model_digest": model_digest,
        "landcover": landcover,
        "exact": exact,
        "measures": " ".join(MEASURES),
    }
    scoring = session.exec(select(Scoring).filter_by(**terms)).first() or Scoring(**terms)
    session.add(scoring)
    session.flush()
    return scoring


def save(session: Session, scoring: Scoring, scores: Scores) -> None:
    if scores.ids:
        block = ScoreBlock(
            scoring_id=scoring.id,
            chips=np.array(scores.ids, ID).tobytes(),
            measures=np.array(scores.measures, MEASURE).tobytes(),
            features=np.array(scores.features, FEATURE).tobytes(),
        )
        session.add(block)


def scored(session: Session, scoring: Scoring) -> Ids:
    return np.frombuffer(_joined(session, scoring, "chips"), ID)


def load(session: Session, scoring: Scoring, features: bool = False) -> Pool:
    names = scoring.measures.split()
    measures = np.frombuffer(_joined(session, scoring, "measures"), MEASURE).reshape(-1, len(names))
    pool = Pool(scored(session, scoring), dict(zip(names, measures.T, strict=True)))
    if not features:
        return pool
    values = np.frombuffer(_joined(session, scoring, "features"), FEATURE)
    return pool.with_column("features", values.reshape(-1, FEATURES))


def forget(session: Session, ids: Ids) -> None:
    """Drop every block that holds one of these chips, so that it is scored again."""
    stale = set(ids.tolist())
    for id, chips in session.exec(select(ScoreBlock.id, ScoreBlock.chips)).all():
        if not stale.isdisjoint(np.frombuffer(chips, ID).tolist()):
            session.delete(session.get_one(ScoreBlock, id))


def _joined(session: Session, scoring: Scoring, column: str) -> bytes:
    query = select(getattr(ScoreBlock, column)).where(ScoreBlock.scoring_id == scoring.id)
    return b"".join(session.exec(query.order_by("id")))
