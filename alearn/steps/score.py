"""Scores the pool: one pass of the model serves every strategy."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alearn.chips.chip import DEGREES, MAX_MISSING, Chip, reproject
from alearn.errors import RoundError
from alearn.files import write_text
from alearn.progress import track
from alearn.results import Scored
from alearn.store import layers, scores
from alearn.store.chips import Chips
from alearn.store.models import predictor_of
from alearn.store.store import Store
from alearn.store.tables import Model, Scoring
from strategies import Pool, measure_chip

log = logging.getLogger(__name__)

SAVE_EVERY = 256


def score(store: Store, out: Path | None) -> Scored:
    chips, model = Chips(store), require_model(store)
    require_pool(chips)
    scoring, new = update_scores(chips, model)
    pool = scores.load(store.session, scoring.id, chips.available("train"))
    if out:
        _write(chips, pool, out)
    return Scored(len(pool.ids), new)


def require_model(store: Store) -> Model:
    if model := store.current_model():
        return model
    raise RoundError(
        f"{store.settings.model.base} knows nothing of fields yet, so it cannot score chips. Make "
        "the first round a random one: `alearn select --strategy random --n 30`."
    )


def require_pool(chips: Chips) -> NDArray[np.int64]:
    pool = chips.available("train")
    if not len(pool):
        raise RoundError(
            "The pool is empty: there is no chip that is not held out, labelled, sent or set "
            "aside. Add imagery with `alearn add`."
        )
    return pool


def update_scores(chips: Chips, model: Model | None) -> tuple[Scoring, int]:
    """Measure the pool's chips that lack a score, and count them. With no model: land cover."""
    session = chips.store.session
    scoring = scores.scoring_for(session, model.digest if model else "", chips.landcover_key)
    stale = np.setdiff1d(chips.available("train"), scores.load(session, scoring.id).ids).tolist()
    readable = usable(chips, track(stale, "Scoring" if model else "Reading land cover"), True)
    if model and stale:
        predictions = predictor_of(chips.store, model).predict(readable)
        measured = (_measure(each.chip, each.probabilities) for each in predictions)
    else:
        measured = (_measure(chip, None) for chip in readable)
    unsaved, new = {}, 0
    for new, (id, measures) in enumerate(measured, start=1):
        unsaved[id] = measures
        if new % SAVE_EVERY == 0:
            scores.save(session, scoring.id, unsaved)
            unsaved = {}
    scores.save(session, scoring.id, unsaved)
    if new < len(stale):
        missing = f"{MAX_MISSING:.0%}"
        log.info(
            "%d chips lack over %s of their imagery, and are set aside.", len(stale) - new, missing
        )
    return scoring, new


def usable(chips: Chips, ids: Iterable[int], landcover: bool = False) -> Iterator[Chip]:
    """Read chips, and set aside for good those with too much imagery missing."""
    for id in ids:
        chip = chips.read(id, landcover)
        if chip.usable:
            yield chip
        else:
            chips.row(id).aside = "missing imagery"


def _measure(
    chip: Chip, probabilities: NDArray[np.float32] | None
) -> tuple[int, dict[str, float | None]]:
    return chip.id, measure_chip(probabilities, chip.agriculture, chip.valid)


def _write(chips: Chips, pool: Pool, out: Path) -> None:
    ids = pool.ids.tolist()
    features: list[layers.Feature] = [(id, chips.grid(id).footprint, {}) for id in ids]
    table = layers.table(chips, features, layers.common_crs(chips, ids), "id").assign(
        **pool.measures
    )
    if out.suffix.lower() != ".csv":
        layers.write(out, scores=table)
        return
    centres = [reproject(s.centroid, chips.grid(id).crs, DEGREES) for id, s, _ in features]
    table = table.assign(longitude=[c.x for c in centres], latitude=[c.y for c in centres])
    write_text(out, table.drop(columns="geometry").to_csv(index=False, lineterminator="\n"))
