"""Scores the pool: one pass of the model serves every strategy."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from alearn.chips.chip import MAX_MISSING
from alearn.errors import ExhaustedError, OutputError, RoundError
from alearn.model.engine import Order
from alearn.progress import track
from alearn.results import Scored
from alearn.scoring.blocks import Block, Job, Place, Scorer, Scores
from alearn.store import scores
from alearn.store.chips import Chips
from alearn.store.store import Store
from alearn.store.tables import MISSING_IMAGERY, UNREADABLE, Model, Scoring
from alearn.words import counted
from strategies import Ids, shuffled

log = logging.getLogger(__name__)

CHIPS_PER_BLOCK = 64
BLOCKS_AT_LEAST = 24
"""Little work is cut finer, so that every core or worker has some."""

SECONDS_BETWEEN_SAVES = 1.0
CALIBRATION_CHIPS = 24


def score(store: Store, out: Path | None, scheduler: str | None) -> Scored:
    chips, model = Chips(store), require_model(store)
    if out:
        _require_replaceable(out)
    scorer = PoolScorer(chips, model, scheduler)
    new = scorer.update(require_pool(chips))
    pool = scores.load(store.session, scorer.scoring).among(chips.available("train"))
    if out:
        from alearn.store.layers import write_scores

        write_scores(chips, pool, out)
    return Scored(len(pool), new)


def _require_replaceable(out: Path) -> None:
    """A GeoPackage is written whole, and may be where someone keeps their layers."""
    from connectors.vectors import layer_names

    if out.suffix.lower() == ".gpkg" and (others := set(layer_names(out)) - {"scores"}):
        raise OutputError(f"{out} holds the layer {min(others)}, which would go. Name a new file.")


def require_model(store: Store) -> Model:
    if model := store.current_model():
        return model
    raise RoundError(
        f"{store.settings.model.base} knows nothing of fields yet, so it cannot score chips. Make "
        "the first round a random one: `alearn select --strategy random --n 30`."
    )


def require_pool(chips: Chips) -> Ids:
    """The pool, with another chance for the chips that could not be read last time."""
    chips.restore(UNREADABLE)
    pool = chips.available("train")
    if not len(pool):
        raise ExhaustedError(
            "The pool is empty: there is no chip that is not held out, labelled, sent or set "
            "aside. Add imagery with `alearn add`."
        )
    return pool


@dataclass(frozen=True)
class PoolScorer:
    """With no model it measures land cover alone. Unless `exact`, it runs the model in int8."""

    chips: Chips
    model: Model | None
    scheduler: str | None = None
    exact: bool = True

    @property
    def scoring(self) -> Scoring:
        digest, landcover = self.model.digest if self.model else "", self.chips.landcover_key
        return scores.scoring_for(self.chips.store.session, digest, landcover, self.exact)

    def stale(self, ids: Ids) -> Ids:
        return ids[~np.isin(ids, scores.scored(self.chips.store.session, self.scoring))]

    def update(self, ids: Ids) -> int:
        """Score those of the chips that lack a score, saving as it goes, and count them."""
        stale = np.sort(self.stale(ids))
        if not len(stale):
            return 0
        size = min(math.ceil(len(stale) / BLOCKS_AT_LEAST), CHIPS_PER_BLOCK)
        starts = range(0, len(stale), size)
        blocks = (self.chips.places(stale[start : start + size]) for start in starts)
        doing = "Ranking in int8" if not self.exact else "Scoring" if self.model else "Reading"
        return self._save(track(self._run(stale, blocks), f"{doing}, block", len(starts)))

    def _run(self, ids: Ids, blocks: Iterable[Block]) -> Iterator[Scores]:
        store, size = self.chips.store, self.chips.size
        order = None
        if model := self.model:
            order = Order(
                store.root / model.path, model.digest, size, len(ids), store.settings.device
            )
        job = Job(size, order, self.chips.landcover_terms, () if self.exact else self._sample(ids))
        if self.scheduler:
            from alearn.scoring.cluster import on_cluster

            return on_cluster(self.scheduler, job, blocks)
        return Scorer(job).all(blocks)

    def _sample(self, ids: Ids) -> tuple[Place, ...]:
        usable = self.chips.usable(ids[shuffled(ids, 0)].tolist())
        sample = [chip.id for chip, _ in zip(usable, range(CALIBRATION_CHIPS), strict=False)]
        return tuple(self.chips.places(np.array(sample, np.int64)))

    def _save(self, results: Iterable[Scores]) -> int:
        session, scoring = self.chips.store.session, self.scoring
        new, gaps, saved_at = 0, 0, 0.0
        unreadable, reasons = Counter[str](), {}
        for result in results:
            scores.save(session, scoring, result)
            self.chips.set_aside(result.gaps, MISSING_IMAGERY)
            self.chips.set_aside(list(result.unreadable), UNREADABLE)
            new, gaps = new + len(result.ids), gaps + len(result.gaps)
            for error in result.unreadable.values():
                unreadable[error.file] += 1
                reasons[error.file] = error
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                session.commit()
                saved_at = time.monotonic()
        session.commit()
        if gaps:
            share = f"{MAX_MISSING:.0%}"
            log.info(
                "Set aside %s with over %s of the imagery missing.", counted(gaps, "chip"), share
            )
        for file, count in unreadable.items():
            log.warning(
                "Set aside %s until the next run: %s", counted(count, "chip"), reasons[file]
            )
        return new
