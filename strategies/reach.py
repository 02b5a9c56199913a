"""Finds a plan's picks without scoring the chips that cannot be among them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from strategies.pool import Column, Ids, Pool, lots
from strategies.selection import Plan, last_offers, merit
from strategies.table import STRATEGIES, Strategy

HAZY = 10
"""Taken off the merit of a chip that ranks behind all clear ones. Merits lie between -1 and 1."""

GROWTH = 1 / 6
"""Each batch adds this share to the chips that are scored."""


class Search:
    """Scores some of the `known` chips, whose columns hold what needs no model, if anything.

    `score` scores chips, and returns all that have a score by then.
    """

    def __init__(
        self, known: Pool, plan: Plan, score: Callable[[Ids], Pool], labelled: Column | None = None
    ) -> None:
        self.known = known
        self.plan = plan
        self._score = score
        self._labelled = labelled
        self.waiting = np.ones(len(known), bool)
        self.score(known.ids[:0])

    def score(self, ids: Ids) -> None:
        """Then `cutoffs` has the standing that a chip needs, by strategy, to change the picks."""
        self.scored = self._score(ids)
        self.waiting &= ~np.isin(self.known.ids, np.union1d(ids, self.scored.ids))
        self.cutoffs = dict.fromkeys(self.plan.names, -np.inf)
        for name, row in last_offers(self.scored, self.plan, self._labelled).items():
            self.cutoffs[name] = standing(self.scored, STRATEGIES[name], self.plan.seed)[row]

    @property
    def batch(self) -> int:
        return max(round(len(self.scored) * GROWTH), self.plan.depth // 2, 16)

    @property
    def possible(self) -> NDArray[np.bool_]:
        """Which of the known chips lack a score, and could be picked if they had one."""
        return np.asarray(~np.isnan([self.contenders(name) for name in self.plan.names]).all(0))

    def contenders(self, name: str) -> Column:
        """The best standing that each chip can have; NaN if it is scored or out of reach."""
        best = ceiling(self.known, STRATEGIES[name], self.plan.seed)
        return np.where(self.waiting & (best >= self.cutoffs[name]), best, np.nan)

    def finish(self) -> None:
        """Score until the picks are certain to be those of the whole pool."""
        while True:
            wanted = np.zeros(len(self.known), bool)
            for name in self.plan.names:
                best = self.contenders(name)
                wanted[highest(best, self.batch)] = True
                wanted |= best == np.inf
            if not wanted.any():
                return
            self.score(self.known.ids[wanted])


def highest(values: Column, count: int) -> Ids:
    """The rows of the highest values, NaN apart."""
    rows = np.argsort(-values, kind="stable")[:count]
    return rows[~np.isnan(values[rows])]


def standing(pool: Pool, strategy: Strategy, seed: int) -> Column:
    """The number that gives a strategy's ranking, highest first; NaN if a chip does not qualify."""
    values = merit(pool, strategy) if strategy.measure else -lots(pool.ids, seed).astype(float)
    if strategy.clear_first:
        values = values.astype(float) - HAZY * pool.hazy
    return np.where(pool.farmland, values, np.nan) if strategy.farmland_only else values


def ceiling(known: Pool, strategy: Strategy, seed: int) -> Column:
    """The highest standing that the model could give each chip."""
    best = np.full(len(known), np.inf)
    if not strategy.measure:
        best = -lots(known.ids, seed).astype(float)
    if strategy.needs_landcover and "agriculture" in known.columns:
        farmed = known.column("agriculture")
        if strategy.compares:
            best = np.maximum(farmed, 1 - farmed)
        qualifies = known.farmland if strategy.farmland_only else ~np.isnan(farmed)
        best = np.where(qualifies, best, np.nan)
    return best


def is_bounded_by_landcover(plan: Plan) -> bool:
    """Whether reading the land cover first spares the model any chips."""
    ranked = [strategy for strategy in plan.strategies if strategy.measure]
    return bool(ranked) and all(strategy.farmland_only or strategy.compares for strategy in ranked)
