"""Turns a pool's measures into a batch of chips."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from strategies.coverage import covering
from strategies.pool import Column, Pool, shuffled
from strategies.table import DIVERSE, STRATEGIES, Strategy, expand
from strategies.variety import redundancy, spaced

FARMLAND_ODDS = 4
"""A chip on farmland is this many times as likely to be drawn as a held-out one as any other."""
FARMLAND_IN_HOLDOUT = (0.5, 0.8)
"""The least and the largest share on farmland. The rest show what the model invents elsewhere."""

SHORTLIST = 4
"""A shortlist holds this many chips for each that is wanted."""

SAMPLE_PER_PICK = 25
SAMPLE_RANGE = (400, 2000)
"""So many chips at random show a pool's kinds of landscape."""

Row = tuple[int, str]
"""A row of the pool, and the strategy that offers it."""


@dataclass(frozen=True)
class Plan:
    """What to pick: `n` chips, shared among the strategies, at least `min_distance` km apart."""

    names: tuple[str, ...]
    n: int
    seed: int
    diverse: bool = False
    min_distance: float = 0

    @classmethod
    def of(
        cls, names: Sequence[str], n: int, seed: int, diverse: bool = False, min_distance: float = 0
    ) -> "Plan":
        parts = expand(names)
        strategies = tuple(name for name in parts if name != DIVERSE)
        return cls(strategies, n, seed, diverse or DIVERSE in parts, min_distance)

    @property
    def strategies(self) -> list[Strategy]:
        return [STRATEGIES[name] for name in self.names]

    @property
    def needs_features(self) -> bool:
        return self.diverse or any(strategy.covers for strategy in self.strategies)

    @property
    def depth(self) -> int:
        """How far down the ranking the picks can come from."""
        shortlists = self.diverse or any(strategy.then for strategy in self.strategies)
        return self.n * (SHORTLIST if shortlists else 1)

    @property
    def sample(self) -> int:
        """How many chips a strategy that covers looks at."""
        return int(np.clip(SAMPLE_PER_PICK * self.n, *SAMPLE_RANGE))


@dataclass(frozen=True)
class Choice:
    id: int
    strategy: str
    score: float | None


def select(pool: Pool, plan: Plan, labelled: Column | None = None) -> list[Choice]:
    """Up to `plan.n` distinct chips, best first. `labelled` holds the features to keep away from.

    The strategies take turns at their best chip not yet taken, so they share `n` equally. One
    that runs out of chips leaves its turns to the others.
    """
    rows = _in_turns(pool, plan, labelled)
    if plan.diverse:
        rows = chain(_varied(pool, list(islice(rows, plan.depth)), plan, labelled), rows)
    if plan.min_distance:
        rows = spaced(rows, pool.column("place"), plan.min_distance)
    scores = {name: _scores(pool, STRATEGIES[name]) for name in plan.names}
    choices = []
    for row, name in islice(rows, plan.n):
        score = float(scores[name][row])
        choices.append(Choice(int(pool.ids[row]), name, None if np.isnan(score) else score))
    return choices


def last_offers(pool: Pool, plan: Plan, labelled: Column | None = None) -> dict[str, int]:
    """The last row that each strategy offers for the picks. One that runs out is left out.

    A chip that ranks behind it could be added to the pool, and change nothing. For a strategy that
    covers, that is the last row of its sample.
    """
    picks = {choice.id for choice in select(pool, plan, labelled)} if len(pool) else set()
    if len(picks) < plan.n:
        return {}
    last = {}
    offered = np.zeros(len(pool), bool)
    for count, (row, name) in enumerate(_in_turns(pool, plan, labelled), start=1):
        last[name] = row
        offered[row] = True
        picks.discard(pool.ids[row])
        if not picks and count >= max(plan.depth, len(plan.names)):
            break
    for name in list(last):
        order = ranking(pool, STRATEGIES[name], plan.seed)
        if offered[order].all():
            del last[name]
        elif STRATEGIES[name].covers:
            sample = _sample(pool, order, plan)
            if last.pop(name) in sample and len(sample) == plan.sample:
                last[name] = sample[-1]
    return last


def ranking(pool: Pool, strategy: Strategy, seed: int) -> NDArray[np.intp]:
    """The rows that qualify, best first."""
    order = shuffled(pool.ids, seed)  # which also breaks ties
    if strategy.farmland_only:
        order = order[pool.farmland[order]]
    if strategy.measure:
        merits = merit(pool, strategy)
        order = order[~np.isnan(merits[order])]
        order = order[np.argsort(-merits[order], kind="stable")]
    if strategy.then:  # chips that were not measured again sort last, as they were
        order = order[np.argsort(-pool.column(strategy.then)[order], kind="stable")]
    if strategy.clear_first:
        order = order[np.argsort(pool.hazy[order], kind="stable")]
    return order


def merit(pool: Pool, strategy: Strategy) -> Column:
    """The strategy's measure, turned so that more is better."""
    values = pool.column(strategy.measure.__name__ if strategy.measure else "")
    return -values if strategy.lowest_first else values


def mostly_farmland(pool: Pool, n: int) -> list[int]:
    """Return up to `n` chips of a pool that is in a random order, mostly from its farmland."""
    ids = pool.ids
    farmland = pool.farmland
    weighted = FARMLAND_ODDS * farmland.sum()
    share = np.clip(weighted / max(weighted + np.sum(~farmland), 1), *FARMLAND_IN_HOLDOUT)
    wanted = max(min(round(n * share), n - 1), min(n, 1))  # one of each kind, if there are two
    elsewhere = ids[~farmland][: max(n - wanted, n - int(farmland.sum()))]
    return [int(chip) for chip in (*ids[farmland][: n - len(elsewhere)], *elsewhere)]


def _scores(pool: Pool, strategy: Strategy) -> Column:
    return pool.column(strategy.then or (strategy.measure.__name__ if strategy.measure else ""))


def _offers(pool: Pool, strategy: Strategy, plan: Plan, labelled: Column | None) -> Iterator[int]:
    order = ranking(pool, strategy, plan.seed)
    if not strategy.covers:
        return iter(order)
    sample = _sample(pool, order, plan)
    farmed = np.nan_to_num(pool.column("agriculture")[sample], nan=1)
    worth = farmed if farmed.any() else np.ones(len(sample))
    rows = (sample[row] for row in covering(pool.column("features")[sample], worth, labelled))
    return chain(rows, order)


def _sample(pool: Pool, order: NDArray[np.intp], plan: Plan) -> NDArray[np.intp]:
    return order[~pool.hazy[order]][: plan.sample]


def _in_turns(pool: Pool, plan: Plan, labelled: Column | None) -> Iterator[Row]:
    turns = deque((_offers(pool, STRATEGIES[name], plan, labelled), name) for name in plan.names)
    taken = np.zeros(len(pool), bool)
    while turns:
        rows, name = turns.popleft()
        if (row := next((row for row in rows if not taken[row]), None)) is not None:
            taken[row] = True
            turns.append((rows, name))
            yield int(row), name


def _varied(pool: Pool, shortlist: list[Row], plan: Plan, labelled: Column | None) -> list[Row]:
    """The least redundant first. Haze looks like nothing else, and must not gain by that."""
    if not shortlist:
        return []
    rows = np.array([row for row, _ in shortlist])
    alike = redundancy(pool.column("features")[rows], labelled, plan.n, plan.seed)
    return [shortlist[index] for index in np.lexsort((alike, pool.hazy[rows]))]
