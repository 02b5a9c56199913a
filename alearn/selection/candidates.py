"""Gathers the chips that a plan picks from, and scores no more of them than the plan needs."""

import logging
from dataclasses import dataclass, replace

import numpy as np

import strategies
from alearn.evaluation.sets import LabelledSets
from alearn.imagery import splits
from alearn.imagery.workspace_chips import Chips
from alearn.model.workspace_models import checked_path, engine_of, require_model
from alearn.progress import track
from alearn.selection.cost import Costs
from alearn.selection.options import SelectOptions
from alearn.selection.pool import PoolScorer, require_pool
from alearn.selection.within import chips_within
from alearn.states import Split
from alearn.store import OpenWorkspace
from alearn.store.tables import Scoring
from alearn.words import counted
from connectors.errors import LandCoverError
from strategies import Ids, Plan, Pool, cascade, shuffled
from strategies.search import Search, is_bounded_by_landcover

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidates:
    """The chips to pick from, and the same measures of `labelled` training chips.

    The `unscored` chips are not in the `pool`. `missed` is their expected share of the best ones.
    """

    pool: Pool
    scoring: Scoring | None = None
    labelled: Pool | None = None
    unscored: int = 0
    missed: float = 0


@dataclass(frozen=True)
class Gatherer:
    """The source of a round's candidates. `share` is the part of each chip to be labelled."""

    workspace: OpenWorkspace
    chips: Chips
    costs: Costs
    options: SelectOptions
    share: float

    def gather(self, plan: Plan) -> Candidates:
        """Return the candidates for a plan, with the `minutes` that each would take to label."""
        ids = require_pool(self.workspace.store, self.chips, for_patches=self.share < 1)
        if self.options.within:
            ids = chips_within(self.workspace.store, self.chips, ids, self.options.within)
        found = self._measure(ids, plan)
        minutes = self.costs.expected(found.pool, found.labelled, self.share)
        return replace(found, pool=found.pool.with_column("minutes", minutes))

    def _measure(self, ids: Ids, plan: Plan) -> Candidates:
        workspace, chips = self.workspace, self.chips
        model = None
        if plan.diverse or any(strategy.measure for strategy in plan.strategies):
            model = require_model(workspace)
            checked_path(workspace, model)  # stored scores would hide a replaced checkpoint
        if needing := [name for name in plan.names if strategies.STRATEGIES[name].needs_landcover]:
            require_agriculture(chips, ids, needing[0])
        if not (needing or model or plan.needs_features):
            return Candidates(_with_places(chips, Pool(ids), plan))
        scorer = PoolScorer(workspace, chips, model, self.options.scheduler)
        covers = [strategy.covers for strategy in plan.strategies]
        sample = _random_sample(scorer, ids, plan) if all(covers) else ids
        labelled = self.costs.recent_training_chips  # these show what the other chips will cost
        if plan.needs_features:
            trained_on = LabelledSets(workspace, chips).of(Split.TRAIN).labels
            labelled = np.array([label.chip_id for label in trained_on], np.int64)
        found = _search(scorer, sample, labelled, plan, self.options.fast)
        if any(covers):
            _warn_of_no_agriculture(chips, found.pool)
        pool = _with_instability(workspace, chips, found.pool, plan)
        return replace(found, pool=pool, unscored=found.unscored + len(ids) - len(sample))


def require_agriculture(chips: Chips, ids: Ids, strategy: str) -> None:
    """Refuse a land-cover map without agriculture, before any time is spent on the model."""
    landcover = chips.landcover.map
    if landcover is None:
        raise LandCoverError(
            f"The strategy {strategy} needs a land-cover map. Set `path` under [landcover] in "
            "alearn.toml, or use --strategy auto, confidence or random."
        )
    covered = False
    shape = chips.size, chips.size
    for id in track(ids[shuffled(ids, 0)].tolist(), "Checking land cover"):
        grid = chips.grid(id)
        agriculture = landcover.agriculture(grid.crs, grid.transform, shape, chips.year(id))
        if (agriculture == 1).any():
            return
        covered |= not np.isnan(agriculture).all()
    if not covered:
        raise LandCoverError(
            f"{landcover.name} does not cover the imagery in the pool. Set `path` under "
            "[landcover] in alearn.toml to a map of this area."
        )
    raise LandCoverError(
        f"{landcover.name} has none of the agriculture codes {landcover.codes} in the area of "
        "the pool. Set `agriculture` under [landcover] in alearn.toml to this map's crop codes."
    )


def _warn_of_no_agriculture(chips: Chips, pool: Pool) -> None:
    landcover = chips.landcover.map
    if landcover and len(pool) and not (pool.column("agriculture") > 0).any():
        log.warning(
            f"{landcover.name} has none of the agriculture codes {landcover.codes} on the "
            f"{counted(len(pool), 'chip')} that were read, so the whole area counts as farmland. "
            "Check `path` and `agriculture` under [landcover] in alearn.toml."
        )


def _random_sample(scorer: PoolScorer, ids: Ids, plan: Plan) -> Ids:
    """Return chips at random, and more of them if most prove to lack imagery."""
    ids = ids[shuffled(ids, plan.seed)]
    size = wanted = max(plan.sample_size, 2 * plan.n)
    while size < len(ids):
        scorer.update(ids[:size])
        if len(scorer.load(ids[:size])) > wanted / 2:
            break
        size *= 2
    return ids[:size]


def _search(scorer: PoolScorer, ids: Ids, labelled_ids: Ids, plan: Plan, fast: bool) -> Candidates:
    unscored = len(scorer.unscored(ids))
    scorer.update(labelled_ids, more=unscored)
    labelled = scorer.load(labelled_ids, plan.needs_features)

    def score(wanted: Ids) -> Pool:
        scorer.update(wanted, more=unscored)
        return _with_places(scorer.chips, scorer.load(ids, plan.needs_features), plan)

    if not unscored:
        return Candidates(score(ids[:0]), scorer.scoring, labelled)
    fast = fast and _fast_saves_time(scorer, unscored, plan)
    known = Pool(ids)
    if fast or is_bounded_by_landcover(plan):
        reader = replace(scorer, model=None, textures=True)
        reader.update(ids)
        known = reader.load(ids, features=fast)
    features = labelled.column("features") if plan.needs_features else None
    search = Search(known, plan, score, features)
    missed = 0.0
    if fast:
        missed = _run_cascade(search)
    else:
        search.finish()
    return Candidates(search.scored, scorer.scoring, labelled, int(search.unscored.sum()), missed)


def _fast_saves_time(scorer: PoolScorer, unscored: int, plan: Plan) -> bool:
    if not any(strategy.measure for strategy in plan.strategies):
        return False
    from alearn.model.devices import choose_device

    if unscored <= 4 * (plan.depth + cascade.SAMPLE):
        log.info("--fast is ignored, because too few chips lack a score for it to save time.")
    elif not scorer.scheduler and choose_device(scorer.workspace.settings.device).type != "cpu":
        log.info("--fast is ignored, because a GPU scores chips as fast as they are read.")
    else:
        return True
    return False


def _run_cascade(search: Search) -> float:
    outcome = cascade.run(search)
    if outcome.failed_checks:
        log.info("A random check found good chips among the skipped ones, so more were scored.")
    if outcome.gave_up:
        log.info("--fast was abandoned, because these chips' textures do not predict their scores.")
    else:
        log.info(
            f"Scored {len(search.scored):,} of {counted(len(search.known), 'chip')}. About "
            f"{outcome.missed:.0%} of the best {search.plan.depth:,} are probably among the rest."
        )
    return outcome.missed


def _with_places(chips: Chips, pool: Pool, plan: Plan) -> Pool:
    if not plan.min_distance:
        return pool
    return pool.with_column("place", splits.geocentric_km(chips.centres(pool.ids)))


def _with_instability(workspace: OpenWorkspace, chips: Chips, pool: Pool, plan: Plan) -> Pool:
    strategy = next((strategy for strategy in plan.strategies if strategy.then), None)
    if strategy is None:
        return pool
    from alearn.evaluation.robustness import instability

    engine = engine_of(workspace, require_model(workspace))
    values = np.full(len(pool), np.nan)
    for row in track(strategies.ranking(pool, strategy, plan.seed)[: plan.depth], "Shifting chips"):
        values[row] = instability(engine, chips.read(int(pool.ids[row])))
    return pool.with_column("instability", values)
