"""Chooses a round's training chips by the strategies of the `strategies` package."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import strategies
from alearn.errors import NoChipsLeftError
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.selection import budget
from alearn.selection.candidates import Candidates, Gatherer
from alearn.selection.cost import Costs
from alearn.selection.options import SelectOptions
from alearn.selection.tasks import Task
from alearn.store import OpenWorkspace
from alearn.words import duration
from strategies import STRATEGIES, Plan

log = logging.getLogger(__name__)

MIN_SIZE_FOR_AUTO_PATCHES = 192
REGATHER_FACTOR = 1.25


@dataclass
class Ranked:
    """A `Chooser` that takes the best of the `candidates`, or a patch of this `side` on each."""

    gatherer: Gatherer
    plan: Plan
    side: int
    candidates: Candidates

    @classmethod
    def of(
        cls,
        workspace: OpenWorkspace,
        chips: Chips,
        costs: Costs,
        options: SelectOptions,
        plan: Plan,
    ) -> Self:
        """Gather and score the candidates."""
        if workspace.store.models.in_use() is None:  # an `imagenet:` start that is not trained yet
            if plan.diverse and not any(strategy.measure for strategy in plan.strategies):
                log.warning("There is no model yet to tell chips apart, so --diverse does nothing.")
            plan = replace(plan, diverse=False)
        side = patch_side(options, chips.size)
        share = (side / chips.size) ** 2
        if options.hours:
            minutes = options.hours * 60 / costs.overhead
            plan = replace(plan, n=math.ceil(minutes / costs.typical_minutes / share))
        gatherer = Gatherer(workspace, chips, costs, options, share)
        return cls(gatherer, plan, side, gatherer.gather(plan))

    def __call__(self, minutes: float) -> list[Task]:
        """Return the best tasks."""
        picks, self.candidates = _pick_enough(self.gatherer, self.candidates, self.plan, minutes)
        size = self.gatherer.chips.size
        tasks = []
        for pick, needed in zip(picks, budget.minutes_of(self.candidates.pool, picks), strict=True):
            seed = [self.plan.seed % 2**32, pick.id]
            patch = Patch.at_random(self.side, size, seed) if self.side < size else None
            tasks.append(Task(pick.id, pick.strategy, pick.score, needed, patch))
        return tasks


def patch_side(options: SelectOptions, size: int) -> int:
    """Return the side of the square to label on each training chip, which may be its full `size`.

    With `within`, chips stay whole by default, because a patch could miss the marked place.
    """
    if options.patch is not None:
        return options.patch
    is_automatic = options.hours and strategies.is_auto(options.strategy) and not options.within
    return size // 2 if is_automatic and size >= MIN_SIZE_FOR_AUTO_PATCHES else size


def _pick_enough(
    gatherer: Gatherer, found: Candidates, plan: Plan, minutes: float
) -> tuple[list[strategies.Pick], Candidates]:
    """Pick chips, and gather again if a sample or shortlist is too small to fill the minutes."""
    has_shortlist = any(strategy.covers or strategy.then for strategy in plan.strategies)
    gathered_n = plan.n
    picks, pool, tried = _pick_usable(gatherer.chips, found, plan, minutes)
    while tried > gathered_n and (found.unscored or has_shortlist):
        gathered_n = math.ceil(REGATHER_FACTOR * tried)
        found = gatherer.gather(replace(plan, n=gathered_n))
        picks, pool, tried = _pick_usable(gatherer.chips, found, plan, minutes)
    if not minutes or not picks:
        _explain_shortfall(picks, len(pool) + found.unscored, plan)
    elif (filled := sum(budget.minutes_of(pool, picks))) < minutes - pool.column("minutes").max():
        log.warning("All the chips that qualify take only %s.", duration(60 * filled))
    return picks, found


def _pick_usable(
    chips: Chips, found: Candidates, plan: Plan, minutes: float
) -> tuple[list[strategies.Pick], strategies.Pool, int]:
    """Return the picks, the pool without the chips that proved unusable, and the largest `n`."""
    pool = found.pool
    labelled = found.labelled.column("features") if plan.needs_features and found.labelled else None
    usable = set[int]()
    tried = plan.n
    while True:
        if minutes:
            picks, tried = budget.fill(pool, plan, labelled, minutes)
        else:
            picks = strategies.select(pool, plan, labelled)
        unread = set() if found.scoring else {pick.id for pick in picks} - usable
        usable |= {chip.id for chip in chips.usable(sorted(unread))}
        if unread <= usable:
            return picks, pool, tried
        pool = pool[~np.isin(pool.ids, list(unread - usable))]


def _explain_shortfall(picks: list[strategies.Pick], usable: int, plan: Plan) -> None:
    taken = Counter(pick.strategy for pick in picks)
    short = [name for name in plan.names if taken[name] < plan.n // len(plan.names)]
    needs = [f"{name} needs {STRATEGIES[name].condition}" for name in short or plan.names]
    if plan.min_distance:
        needs.append(f"chips must lie {plan.min_distance:g} km apart (--min-distance)")
    why = f"the pool has {usable} usable chips left, and {'; '.join(needs)}"
    if not picks:
        raise NoChipsLeftError(f"No chip qualifies: {why}. Add imagery, or use another strategy.")
    if len(picks) < plan.n:
        log.warning("Only %d qualified, of the %d chips asked for: %s.", len(picks), plan.n, why)
    elif short and not (plan.diverse or plan.min_distance):
        log.warning("Some strategies found too few chips, so the others picked more: %s.", why)
