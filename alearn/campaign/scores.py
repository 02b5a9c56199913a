"""Scores as arrays, saved a block at a time and kept while all that they rest on stands."""

import sys
from collections.abc import Iterable

import numpy as np

from alearn.digests import code_digest
from alearn.model.engine import FEATURES
from alearn.scoring.blocks import Scores
from alearn.store.store import Store
from alearn.store.tables import ScoreBlock, Scoring
from strategies import MEASURES, Evidence, Ids, Pool
from strategies.texture import TEXTURES, textures

ID = np.dtype("<i8")
MEASURE = np.dtype("<f4")
FEATURE = np.dtype("<f2")


def measures_code() -> str:
    """A digest of the modules that define the measures, their evidence, and the textures."""
    names = {defined.__module__ for defined in (Evidence, textures, *MEASURES.values())}
    return code_digest(*(sys.modules[name] for name in sorted(names)))


def scoring_for(store: Store, model_digest: str, landcover: str, exact: bool) -> Scoring:
    wanted = Scoring(
        model_digest=model_digest,
        landcover=landcover,
        exact=exact,
        measures=" ".join(MEASURES),
        code=measures_code(),
    )
    return store.scores.scoring_like(wanted)


def save(store: Store, scoring: Scoring, scores: Scores) -> None:
    if scores.ids:
        block = ScoreBlock(
            scoring_id=scoring.id,
            chips=np.array(scores.ids, ID).tobytes(),
            measures=np.array(scores.measures, MEASURE).tobytes(),
            features=np.array(scores.features, FEATURE).tobytes(),
        )
        store.scores.add(block)


def scored(store: Store, scoring: Scoring) -> Ids:
    return np.frombuffer(store.scores.joined(scoring, "chips"), ID)


def load(store: Store, scoring: Scoring, features: bool = False) -> Pool:
    names = scoring.measures.split()
    measures = np.frombuffer(store.scores.joined(scoring, "measures"), MEASURE)
    columns = dict(zip(names, measures.reshape(-1, len(names)).T, strict=True))
    pool = Pool(scored(store, scoring), columns)
    if not features:
        return pool
    values = np.frombuffer(store.scores.joined(scoring, "features"), FEATURE)
    return pool.with_column("features", values.reshape(-1, FEATURES if scoring.exact else TEXTURES))


def forget(store: Store, ids: Iterable[int]) -> None:
    """Drop every block that holds one of these chips, so that it is scored again."""
    stale = set(ids)
    store.scores.remove(
        block
        for block, chips in store.scores.chips_by_block().items()
        if not stale.isdisjoint(np.frombuffer(chips, ID).tolist())
    )
