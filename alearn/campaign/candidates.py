"""Gathers the chips that a plan chooses from, with no more measured than the plan needs."""

import logging
from dataclasses import dataclass, replace

import numpy as np

import strategies
from alearn.campaign.chips import Chips
from alearn.campaign.models import checked_path, engine_of, require_model
from alearn.campaign.pool import PoolScorer
from alearn.campaign.sets import LabelledSets
from alearn.chips import splits
from alearn.progress import track
from alearn.states import Split
from alearn.store.tables import Scoring
from alearn.words import counted
from connectors.errors import LandCoverError
from strategies import Ids, Plan, Pool, cascade, reach, shuffled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    """`labelled` holds the same measures of training chips that have a label.

    The `unscored` chips are not in the `pool`. `missed` is the share of the best expected in them.
    """

    pool: Pool
    scoring: Scoring | None = None
    labelled: Pool | None = None
    unscored: int = 0
    missed: float = 0


def gather(
    chips: Chips, ids: Ids, plan: Plan, fast: bool, scheduler: str | None, priced: Ids
) -> Candidates:
    """The labelled chips that are `priced` are measured too, to tell what the others will cost."""
    needs_model = plan.diverse or any(strategy.measure for strategy in plan.strategies)
    model = require_model(chips.campaign) if needs_model else None
    if model:
        checked_path(chips.campaign, model)  # stored scores would hide that it is another
    needing = [name for name in plan.names if strategies.STRATEGIES[name].needs_landcover]
    if needing:
        require_agriculture(chips, ids, needing[0])
    if not (needing or needs_model or plan.needs_features):
        return Candidates(_placed(chips, Pool(ids), plan))
    scorer = PoolScorer(chips, model, scheduler)
    sample = _sample(scorer, ids, plan) if all(s.covers for s in plan.strategies) else ids
    found = _scored(scorer, sample, plan, fast, priced)
    if any(strategy.covers for strategy in plan.strategies):
        _warn_of_no_agriculture(chips, found.pool)
    pool = _with_instability(chips, found.pool, plan)
    return replace(found, pool=pool, unscored=found.unscored + len(ids) - len(sample))


def depends_on_n(plan: Plan, found: Candidates) -> bool:
    """Whether only a shortlist or a sample was gathered, which cannot serve a larger `n`."""
    return bool(found.unscored) or any(s.covers or s.then for s in plan.strategies)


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


def _warn_of_no_agriculture(chips: Chips, pool: Pool) -> None:
    landcover = chips.landcover.map
    if landcover and len(pool) and not (pool.column("agriculture") > 0).any():
        log.warning(
            "%s shows none of the agriculture codes %s on the %s looked at, so all ground counts "
            "as farmland. Check `path` and `agriculture` under [landcover] in alearn.toml.",
            landcover.name,
            landcover.codes,
            counted(len(pool), "chip"),
        )


def _sample(scorer: PoolScorer, ids: Ids, plan: Plan) -> Ids:
    """Chips at random, and more of them where most prove to lack imagery."""
    ids = ids[shuffled(ids, plan.seed)]
    size = wanted = max(plan.sample, 2 * plan.n)
    while size < len(ids):
        scorer.update(ids[:size])
        if len(scorer.load(ids[:size])) > wanted / 2:
            break
        size *= 2
    return ids[:size]


def _scored(scorer: PoolScorer, ids: Ids, plan: Plan, fast: bool, priced: Ids) -> Candidates:
    chips = scorer.chips
    labelled_ids = priced
    if plan.needs_features:
        trained_on = LabelledSets(chips).of(Split.TRAIN).labels
        labelled_ids = np.array([label.chip_id for label in trained_on], np.int64)
    unscored = len(scorer.stale(ids))
    scorer.update(labelled_ids, more=unscored)
    labelled = scorer.load(labelled_ids, plan.needs_features)

    def score(wanted: Ids) -> Pool:
        scorer.update(wanted, more=unscored)
        return _placed(chips, scorer.load(ids, plan.needs_features), plan)

    if not unscored:
        return Candidates(score(ids[:0]), scorer.scoring, labelled)
    fast = fast and _is_worth_guessing(scorer, unscored, plan)
    known = Pool(ids)
    if fast or reach.is_bounded_by_landcover(plan):
        reader = PoolScorer(chips, None, scorer.scheduler, textures=True)
        reader.update(ids)
        known = reader.load(ids, features=fast)
    features = labelled.column("features") if plan.needs_features else None
    search = reach.Search(known, plan, score, features)
    missed = 0.0
    if fast:
        missed = _run_cascade(search)
    else:
        search.finish()
    return Candidates(search.scored, scorer.scoring, labelled, int(search.waiting.sum()), missed)


def _is_worth_guessing(scorer: PoolScorer, unscored: int, plan: Plan) -> bool:
    if not any(strategy.measure for strategy in plan.strategies):
        return False
    from alearn.model.devices import choose_device

    device = scorer.chips.campaign.settings.device
    if not cascade.is_worthwhile(unscored, plan.depth):
        why = "too few chips lack a score for it to save time"
    elif not scorer.scheduler and choose_device(device).type != "cpu":
        why = "a GPU scores chips as fast as they are read"
    else:
        return True
    log.info("Scoring exactly, in spite of --fast: %s.", why)
    return False


def _run_cascade(search: reach.Search) -> float:
    """Return the share of the best chips that is expected to be missed."""
    outcome = cascade.run(search)
    if outcome.surprises:
        log.info("A random check found good chips among those passed over, so more were scored.")
    if outcome.gave_up:
        log.info("Scored exactly, in spite of --fast: these chips' looks tell too little.")
    else:
        log.info(
            "Scored %s of %s. Of the best %s, about %s are expected among the rest.",
            f"{len(search.scored):,}",
            counted(len(search.known), "chip"),
            f"{search.plan.depth:,}",
            f"{outcome.missed:.0%}",
        )
    return outcome.missed


def _placed(chips: Chips, pool: Pool, plan: Plan) -> Pool:
    if not plan.min_distance:
        return pool
    return pool.with_column("place", splits.in_space(chips.centres(pool.ids)))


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
