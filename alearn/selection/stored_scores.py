"""Stores scores as chunks of arrays, which stay valid until something they depend on changes."""

import sys

import numpy as np

from alearn.digests import code_digest
from alearn.model.engine import FEATURES
from alearn.selection.scoring import Scores
from alearn.store import Store
from alearn.store.tables import ScoreChunk, Scoring
from strategies import MEASURES, Evidence, Ids, Pool
from strategies.texture import TEXTURES, textures

ID = np.dtype("<i8")
MEASURE = np.dtype("<f4")
FEATURE = np.dtype("<f2")


def scoring_for(store: Store, model_digest: str, landcover: str, exact: bool) -> Scoring:
    """Find or add the record for these inputs, and for the current code of the measures."""
    modules = {defined.__module__ for defined in (Evidence, textures, *MEASURES.values())}
    wanted = Scoring(
        model_digest=model_digest,
        landcover=landcover,
        exact=exact,
        measures=" ".join(MEASURES),
        code=code_digest(*(sys.modules[name] for name in sorted(modules))),
    )
    return store.scores.scoring_like(wanted)


def save(store: Store, scoring: Scoring, scores: Scores) -> None:
    """Store the scores of one chunk."""
    if scores.ids:
        chunk = ScoreChunk(
            scoring_id=scoring.id,
            chips=np.array(scores.ids, ID).tobytes(),
            measures=np.array(scores.measures, MEASURE).tobytes(),
            features=np.array(scores.features, FEATURE).tobytes(),
        )
        store.scores.add(chunk)


def scored_ids(store: Store, scoring: Scoring) -> Ids:
    """Return the ids of the chips that have a score."""
    return np.frombuffer(store.scores.joined(scoring, "chips"), ID)


def load(store: Store, scoring: Scoring, features: bool = False) -> Pool:
    """Return all the stored measures, and also the features if they are asked for."""
    names = scoring.measures.split()
    measures = np.frombuffer(store.scores.joined(scoring, "measures"), MEASURE)
    columns = dict(zip(names, measures.reshape(-1, len(names)).T, strict=True))
    pool = Pool(scored_ids(store, scoring), columns)
    if not features:
        return pool
    values = np.frombuffer(store.scores.joined(scoring, "features"), FEATURE)
    return pool.with_column("features", values.reshape(-1, FEATURES if scoring.exact else TEXTURES))
