"""The unlabelled pool, and its scoring: one pass of the model serves every strategy."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from alearn.campaign import scores
from alearn.campaign.chips import Chips
from alearn.campaign.models import inference_spec
from alearn.chips.chip import MAX_MISSING
from alearn.errors import ExhaustedError
from alearn.progress import track
from alearn.scoring.blocks import Block, Job, Scorer, Scores
from alearn.states import Aside, Split
from alearn.store.tables import Model, Scoring
from alearn.words import counted
from strategies import Ids, Pool

log = logging.getLogger(__name__)

CHIPS_PER_BLOCK = 64
BLOCKS_AT_LEAST = 24
"""Little work is cut finer, so that every core or worker has some."""

SECONDS_BETWEEN_SAVES = 1.0


def require_pool(chips: Chips, for_patches: bool = False) -> Ids:
    """The pool, with another chance for the chips that could not be read last time.

    A chip of which a patch is labelled stays in it, but not for another patch.
    """
    chips.store.chips.bring_back(Aside.UNREADABLE)
    pool = chips.available(Split.TRAIN) if for_patches else chips.pool()
    if not len(pool) and len(chips.pool()):
        raise ExhaustedError(
            "Every chip in the pool has had a patch labelled. Ask for the rest of them with "
            f"--patch {chips.size}, or add imagery."
        )
    if not len(pool):
        raise ExhaustedError(
            "The pool is empty: there is no chip that is not held out, labelled, sent or set "
            "aside. Add imagery with `alearn add`."
        )
    return pool


@dataclass
class PoolScorer:
    """With no model it measures land cover and haze, and perhaps `textures`."""

    chips: Chips
    model: Model | None
    scheduler: str | None = None
    textures: bool = False
    _scorer: Scorer | None = field(default=None, init=False)

    @property
    def scoring(self) -> Scoring:
        model_digest = self.model.digest if self.model else ""
        landcover = self.chips.landcover.digest
        exact = not self.textures
        return scores.scoring_for(self.chips.store, model_digest, landcover, exact)

    def stale(self, ids: Ids) -> Ids:
        return ids[~np.isin(ids, scores.scored(self.chips.store, self.scoring))]

    def load(self, ids: Ids, features: bool = False) -> Pool:
        return scores.load(self.chips.store, self.scoring, features).among(ids)

    def update(self, ids: Ids, more: int = 0) -> int:
        """Score those of the chips that lack a score, saving as it goes, and count them.

        The model is made ready for as many `more` as later calls may bring.
        """
        stale = np.sort(self.stale(ids))
        if not len(stale):
            return 0
        size = min(math.ceil(len(stale) / BLOCKS_AT_LEAST), CHIPS_PER_BLOCK)
        starts = range(0, len(stale), size)
        blocks = (self.chips.places(stale[start : start + size]) for start in starts)
        doing = "Scoring" if self.model else "Reading"
        results = self._run(len(stale) + more, blocks)
        return self._save(track(results, f"{doing}, block", len(starts)))

    def _run(self, count: int, blocks: Iterable[Block]) -> Iterator[Scores]:
        chips = self.chips
        spec = None
        if self.model:
            spec = inference_spec(chips.campaign, self.model, chips.size, count)
        job = Job(chips.size, spec, chips.landcover.terms, self.textures)
        if self.scheduler:
            from alearn.cluster import on_cluster

            return on_cluster(self.scheduler, job, blocks)
        self._scorer = self._scorer or Scorer(job)
        return self._scorer.all(blocks)

    def _save(self, results: Iterable[Scores]) -> int:
        store = self.chips.store
        scoring = self.scoring
        new = 0
        gaps = 0
        saved_at = 0.0
        unreadable = Counter[str]()
        reasons = {}
        for result in results:
            scores.save(store, scoring, result)
            store.chips.set_aside_if_unused(result.gaps, Aside.MISSING_IMAGERY)
            store.chips.set_aside_if_unused(result.unreadable, Aside.UNREADABLE)
            new += len(result.ids)
            gaps += len(result.gaps)
            for error in result.unreadable.values():
                unreadable[error.file] += 1
                reasons[error.file] = error
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                store.commit()
                saved_at = time.monotonic()
        store.commit()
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
