"""Finds and scores the pool. One pass of the model serves every strategy."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from alearn.errors import NoChipsLeftError
from alearn.imagery.chip import MAX_MISSING
from alearn.imagery.workspace_chips import Chips
from alearn.model.workspace_models import inference_spec
from alearn.progress import track
from alearn.selection import stored_scores
from alearn.selection.scoring import Job, Scorer, Scores
from alearn.states import Exclusion, Split
from alearn.store import Model, OpenWorkspace, Store
from alearn.store.tables import Scoring
from alearn.words import counted
from strategies import Ids, Pool

log = logging.getLogger(__name__)

CHIPS_PER_CHUNK = 64
MIN_CHUNKS = 24  # so that every core or worker has a part of a small job
SECONDS_BETWEEN_SAVES = 1.0


def require_pool(store: Store, chips: Chips, for_patches: bool = False) -> Ids:
    """Return the ids of the pool, including the chips that were unreadable last time.

    A chip with a labelled patch stays in the pool, but cannot get another patch.
    """
    store.chips.include_again(Exclusion.UNREADABLE)
    pool = chips.available(Split.TRAIN) if for_patches else chips.pool()
    if not len(pool) and len(chips.pool()):
        raise NoChipsLeftError(
            "Every chip in the pool has had a patch labelled. Select whole chips with "
            f"--patch {chips.size}, or add imagery."
        )
    if not len(pool):
        raise NoChipsLeftError(
            "The pool is empty, because every chip is held out, labelled, waiting for a label or "
            "excluded. Add imagery with `alearn add`."
        )
    return pool


@dataclass
class PoolScorer:
    """A scorer that stores its results. Without a model, it measures land cover and haze."""

    workspace: OpenWorkspace
    chips: Chips
    model: Model | None
    scheduler: str | None = None
    textures: bool = False
    _scorer: Scorer | None = field(default=None, init=False)

    @property
    def scoring(self) -> Scoring:
        """Return the stored record of everything on which these scores depend."""
        model_digest = self.model.digest if self.model else ""
        landcover = self.chips.landcover.digest
        exact = not self.textures
        return stored_scores.scoring_for(self.workspace.store, model_digest, landcover, exact)

    def unscored(self, ids: Ids) -> Ids:
        """Return the ids of the chips that lack a score."""
        return ids[~np.isin(ids, stored_scores.scored_ids(self.workspace.store, self.scoring))]

    def load(self, ids: Ids, features: bool = False) -> Pool:
        """Return the stored scores of some chips."""
        return stored_scores.load(self.workspace.store, self.scoring, features).among(ids)

    def update(self, ids: Ids, more: int = 0) -> int:
        """Score the chips that lack a score, saving along the way, and count them.

        The model is prepared for as many `more` chips as later calls may bring.
        """
        ids = np.sort(self.unscored(ids))
        if not len(ids):
            return 0
        size = min(math.ceil(len(ids) / MIN_CHUNKS), CHIPS_PER_CHUNK)
        starts = range(0, len(ids), size)
        chunks = (self.chips.places(ids[start : start + size]) for start in starts)
        spec = None
        if self.model:
            spec = inference_spec(self.workspace, self.model, self.chips.size, len(ids) + more)
        job = Job(self.chips.size, spec, self.chips.landcover.terms, self.textures)
        if self.scheduler:
            from alearn.model.cluster import on_cluster

            results = on_cluster(self.scheduler, job, chunks)
        else:
            self._scorer = self._scorer or Scorer(job)
            results = self._scorer.score_all(chunks)
        doing = "Scoring" if self.model else "Reading"
        return self._save(track(results, f"{doing} groups of chips", len(starts)))

    def _save(self, results: Iterable[Scores]) -> int:
        store = self.workspace.store
        scoring = self.scoring
        new = 0
        gaps = 0
        saved_at = 0.0
        errors = defaultdict(list)
        for result in results:
            stored_scores.save(store, scoring, result)
            store.chips.exclude_if_unused(result.gaps, Exclusion.MISSING_IMAGERY)
            store.chips.exclude_if_unused(result.unreadable, Exclusion.UNREADABLE)
            new += len(result.ids)
            gaps += len(result.gaps)
            for error in result.unreadable.values():
                errors[error.file].append(error)
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                store.commit()
                saved_at = time.monotonic()
        store.commit()
        if gaps:
            log.info(
                f"Excluded {counted(gaps, 'chip')} with over {MAX_MISSING:.0%} of imagery missing."
            )
        for failed in errors.values():
            log.warning(
                "Excluded %s until the next run: %s", counted(len(failed), "chip"), failed[-1]
            )
        return new
