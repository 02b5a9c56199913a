"""Finds a plan's picks without scoring the chips that cannot be among them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from strategies.pool import Column, Ids, Pool, random_keys
from strategies.selection import Plan, last_proposals, merit
from strategies.table import STRATEGIES, Strategy

HAZE_PENALTY = 10  # ranks a hazy chip behind all clear ones, since merits lie between -1 and 1
BATCH_GROWTH = 1 / 6


class Search:
    """A search that scores some of the `known` chips, whose columns so far need no model.

    The function `score` scores the given chips, and returns all that have a score by then.
    """

    def __init__(
        self, known: Pool, plan: Plan, score: Callable[[Ids], Pool], labelled: Column | None = None
    ) -> None:
        self.known = known
        self.plan = plan
        self._score = score
        self._labelled = labelled
        self.unscored = np.ones(len(known), bool)
        self.score(known.ids[:0])

    def score(self, ids: Ids) -> None:
        """Score chips, and update the `cutoffs`: the priorities needed to change the picks."""
        self.scored = self._score(ids)
        self.unscored &= ~np.isin(self.known.ids, np.union1d(ids, self.scored.ids))
        self.cutoffs = dict.fromkeys(self.plan.names, -np.inf)
        for name, row in last_proposals(self.scored, self.plan, self._labelled).items():
            self.cutoffs[name] = priority(self.scored, STRATEGIES[name], self.plan.seed)[row]
        self.batch_size = max(round(len(self.scored) * BATCH_GROWTH), self.plan.depth // 2, 16)

    @property
    def possible(self) -> NDArray[np.bool_]:
        """Return a mask of the known chips that lack a score, and could be picked with one."""
        return np.asarray(~np.isnan([self.upper_bounds(name) for name in self.plan.names]).all(0))

    def upper_bounds(self, name: str) -> Column:
        """Return each chip's highest possible priority, or NaN if scored or under the cutoff."""
        strategy = STRATEGIES[name]
        best = np.full(len(self.known), np.inf)
        if not strategy.measure:
            best = -random_keys(self.known.ids, self.plan.seed).astype(float)
        if strategy.needs_landcover and "agriculture" in self.known.columns:
            farmed = self.known.column("agriculture")
            if strategy.compares:
                best = np.maximum(farmed, 1 - farmed)
            qualifies = self.known.farmland if strategy.farmland_only else ~np.isnan(farmed)
            best = np.where(qualifies, best, np.nan)
        return np.where(self.unscored & (best >= self.cutoffs[name]), best, np.nan)

    def finish(self) -> None:
        """Score chips until the picks are certain to be those of the whole pool."""
        while True:
            wanted = np.zeros(len(self.known), bool)
            for name in self.plan.names:
                best = self.upper_bounds(name)
                wanted[highest(best, self.batch_size)] = True
                wanted |= best == np.inf
            if not wanted.any():
                return
            self.score(self.known.ids[wanted])


def highest(values: Column, count: int) -> Ids:
    """Return the rows of the highest values, ignoring NaN."""
    rows = np.argsort(-values, kind="stable")[:count]
    return rows[~np.isnan(values[rows])]


def priority(pool: Pool, strategy: Strategy, seed: int) -> Column:
    """Return the number that ranks each chip, highest first, or NaN if it does not qualify."""
    values = (
        merit(pool, strategy) if strategy.measure else -random_keys(pool.ids, seed).astype(float)
    )
    if strategy.clear_first:
        values = values.astype(float) - HAZE_PENALTY * pool.hazy
    return np.where(pool.farmland, values, np.nan) if strategy.farmland_only else values


def is_bounded_by_landcover(plan: Plan) -> bool:
    """Return whether reading the land cover first can save the model from scoring some chips."""
    ranked = [strategy for strategy in plan.strategies if strategy.measure]
    return bool(ranked) and all(strategy.farmland_only or strategy.compares for strategy in ranked)
