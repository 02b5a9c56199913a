"""Gathers the chips that a plan chooses from, with no more measured than the plan needs."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import strategies
from alearn.campaign import scores
from alearn.campaign.chips import Chips
from alearn.campaign.models import checked_path, engine_of, require_model
from alearn.campaign.pool import PoolScorer, require_pool
from alearn.campaign.sets import LabelledSets
from alearn.campaign.within import chips_within
from alearn.chips import splits
from alearn.progress import track
from alearn.states import Split
from alearn.store.tables import Scoring
from connectors.errors import LandCoverError
from strategies import Ids, Plan, Pool, shortlist, shuffled
from strategies.selection import SAMPLE

log = logging.getLogger(__name__)

WIDENINGS = 4


@dataclass(frozen=True)
class Candidates:
    """`labelled` holds the same measures of training chips that have a label."""

    pool: Pool
    scoring: Scoring | None = None
    labelled: Pool | None = None


def gather(
    chips: Chips, plan: Plan, within: Path | None, fast: bool, scheduler: str | None, priced: Ids
) -> Candidates:
    """The labelled chips that are `priced` are measured too, to tell what the others will cost."""
    needs_model = plan.diverse or any(strategy.measure for strategy in plan.strategies)
    model = require_model(chips.campaign) if needs_model else None
    if model:
        checked_path(chips.campaign, model)  # stored scores would hide that it is another
    ids = require_pool(chips)
    if within:
        ids = chips_within(chips, ids, within)
    needing = [name for name in plan.names if strategies.STRATEGIES[name].needs_landcover]
    if needing:
        require_agriculture(chips, ids, needing[0])
    if all(strategy.covers for strategy in plan.strategies):
        ids = ids[shuffled(ids, plan.seed)[: max(SAMPLE, 2 * plan.n)]]
    found = Candidates(Pool(ids))
    if needing or needs_model or plan.needs_features:
        found = _scored(PoolScorer(chips, model, scheduler), ids, plan, fast, priced)
    pool = _with_instability(chips, found.pool, plan)
    if plan.min_distance:
        pool = pool.with_column("place", splits.in_space(chips.centres(pool.ids)))
    return replace(found, pool=pool)


def depends_on_n(plan: Plan, fast: bool) -> bool:
    """Whether only a shortlist or a sample is gathered, which cannot serve a larger `n`."""
    return fast or any(strategy.covers or strategy.then for strategy in plan.strategies)


def require_agriculture(chips: Chips, ids: Ids, strategy: str) -> None:
    """Refuse a useless map before the model's time is spent. A good one passes in a few reads."""
    landcover = chips.landcover.map
    if landcover is None:
        raise LandCoverError(
            f"The strategy {strategy} needs a land-cover map. Set `path` under [landcover] in "
            "alearn.toml, or use --strategy auto, confidence or random."
        )
    covered = False
    shape = chips.size, chips.size
    for id in track(ids[shuffled(ids, 0)], "Checking land cover"):
        grid = chips.grid(int(id))
        year = chips.year(int(id))
        agriculture = landcover.agriculture(grid.crs, grid.transform, shape, year)
        if (agriculture == 1).any():
            return
        covered |= not np.isnan(agriculture).all()
    if not covered:
        raise LandCoverError(
            f"{landcover.name} does not cover the imagery in the pool. Set `path` under "
            "[landcover] in alearn.toml to a map of this area."
        )
    raise LandCoverError(
        f"{landcover.name} holds none of the agriculture codes {landcover.codes} over "
        "the pool. Set `agriculture` under [landcover] in alearn.toml to this map's crop codes."
    )


def _scored(scorer: PoolScorer, ids: Ids, plan: Plan, fast: bool, priced: Ids) -> Candidates:
    chips = scorer.chips
    if fast and _worth_ranking_roughly(scorer, ids, plan):
        _score_shortlist(scorer, ids, plan)
    else:
        scorer.update(ids)
    labelled = priced
    if plan.needs_features:
        trained_on = LabelledSets(chips).of(Split.TRAIN).labels
        labelled = np.array([label.chip_id for label in trained_on], np.int64)
    scorer.update(labelled)
    pool = scores.load(chips.store, scorer.scoring, plan.needs_features)
    return Candidates(pool.among(ids), scorer.scoring, pool.among(labelled))


def _worth_ranking_roughly(scorer: PoolScorer, ids: Ids, plan: Plan) -> bool:
    from alearn.model.devices import choose_device

    if not all(strategy.measure for strategy in plan.strategies):
        why = "a random strategy draws from the whole pool"
    elif len(scorer.stale(ids)) <= 2 * (plan.depth + shortlist.SAMPLE):
        why = "a shortlist would hold most of the chips that lack an exact score"
    elif (
        not scorer.scheduler and choose_device(scorer.chips.campaign.settings.device).type != "cpu"
    ):
        why = "a GPU is faster than int8 on the CPU"
    else:
        return True
    log.info("Scoring exactly, in spite of --fast: %s.", why)
    return False


def _score_shortlist(scorer: PoolScorer, ids: Ids, plan: Plan) -> None:
    """Rank in int8, and score exactly whatever that leaves a chance."""
    store = scorer.chips.store
    rough_scorer = replace(scorer, exact=False)
    rough_scorer.update(scorer.stale(ids))
    rough = scores.load(store, rough_scorer.scoring).among(ids)
    if plan.min_distance:
        rough = rough.with_column("place", splits.in_space(scorer.chips.centres(rough.ids)))
    wanted = shortlist.first_shortlist(rough, plan)
    for _ in range(1 + WIDENINGS):
        scorer.update(wanted)
        exact = scores.load(store, scorer.scoring).among(ids)
        if plan.min_distance:
            exact = exact.with_column("place", splits.in_space(scorer.chips.centres(exact.ids)))
        wanted = shortlist.in_doubt(rough, exact, plan)
        if not len(wanted):
            log.info("Choosing from exact scores of %d of the %d chips.", len(exact), len(ids))
            return
        log.info("Widening the shortlist by %d chips that int8 could not rule out.", len(wanted))
    log.warning("The shortlist may still miss some of the best chips. Leave out --fast to be sure.")


def _with_instability(chips: Chips, pool: Pool, plan: Plan) -> Pool:
    strategy = next((strategy for strategy in plan.strategies if strategy.then), None)
    if strategy is None:
        return pool
    from alearn.evaluation.robustness import instability

    engine = engine_of(chips.campaign, require_model(chips.campaign))
    values = np.full(len(pool), np.nan)
    for row in track(strategies.ranking(pool, strategy, plan.seed)[: plan.depth], "Shifting chips"):
        values[row] = instability(engine, chips.read(int(pool.ids[row])))
    return pool.with_column("instability", values)
