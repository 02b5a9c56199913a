"""Picks chips from a pool by their measures."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from strategies.coverage import coverage_order
from strategies.pool import Column, Pool, shuffled
from strategies.table import DIVERSE, STRATEGIES, Strategy, expand

FARMLAND_ODDS = 4
"""A chip on farmland is this many times as likely as any other to be drawn as a held-out chip."""
FARMLAND_SHARE_RANGE = (0.5, 0.8)
"""The other held-out chips show whether the model finds false fields outside farmland."""

SHORTLIST_PER_PICK = 4
SAMPLE_PER_PICK = 25
SAMPLE_RANGE = (400, 2000)  # enough random chips to show a pool's kinds of landscape

Proposal = tuple[int, str]
"""A row of the pool, and the name of the strategy that proposes it."""


@dataclass(frozen=True)
class Plan:
    """A request for `n` chips, shared among the strategies, at least `min_distance` km apart."""

    names: tuple[str, ...]
    n: int
    seed: int
    diverse: bool = False
    min_distance: float = 0

    @classmethod
    def of(
        cls, names: Sequence[str], n: int, seed: int, diverse: bool = False, min_distance: float = 0
    ) -> "Plan":
        """Return the plan for names as a user writes them, such as "trazo+diverse"."""
        parts = expand(names)
        strategies = tuple(name for name in parts if name != DIVERSE)
        return cls(strategies, n, seed, diverse or DIVERSE in parts, min_distance)

    @property
    def strategies(self) -> list[Strategy]:
        """Return the strategies that the plan names."""
        return [STRATEGIES[name] for name in self.names]

    @property
    def needs_features(self) -> bool:
        """Return whether the picks depend on how similar the chips look."""
        return self.diverse or any(strategy.covers for strategy in self.strategies)

    @property
    def depth(self) -> int:
        """Return how far down the ranking the picks can come from."""
        shortlists = self.diverse or any(strategy.then for strategy in self.strategies)
        return self.n * (SHORTLIST_PER_PICK if shortlists else 1)

    @property
    def sample_size(self) -> int:
        """Return the number of random chips from which the coverage strategy picks."""
        return int(np.clip(SAMPLE_PER_PICK * self.n, *SAMPLE_RANGE))


@dataclass(frozen=True)
class Pick:
    """A selected chip, with the strategy that picked it and its score, if it has one."""

    id: int
    strategy: str
    score: float | None


def select(pool: Pool, plan: Plan, labelled: Column | None = None) -> list[Pick]:
    """Return up to `plan.n` distinct chips, best first. `labelled` holds the features to avoid."""
    proposals = _take_turns(pool, plan, labelled)
    if plan.diverse and (shortlist := list(islice(proposals, plan.depth))):
        proposals = chain(_diversify(pool, shortlist, plan, labelled), proposals)
    if plan.min_distance:
        proposals = _keep_apart(proposals, pool.column("place"), plan.min_distance)
    scores = {name: _scores(pool, STRATEGIES[name]) for name in plan.names}
    picks = []
    for row, name in islice(proposals, plan.n):
        score = float(scores[name][row])
        picks.append(Pick(int(pool.ids[row]), name, None if np.isnan(score) else score))
    return picks


def last_proposals(pool: Pool, plan: Plan, labelled: Column | None) -> dict[str, int]:
    """Return each strategy's last row that affects the picks, unless it runs out of chips.

    A new chip that ranks behind it would change nothing. For coverage, it ends the sample.
    """
    picks = {pick.id for pick in select(pool, plan, labelled)} if len(pool) else set()
    if len(picks) < plan.n:
        return {}
    last = {}
    proposed = np.zeros(len(pool), bool)
    for count, (row, name) in enumerate(_take_turns(pool, plan, labelled), start=1):
        last[name] = row
        proposed[row] = True
        picks.discard(pool.ids[row])
        if not picks and count >= max(plan.depth, len(plan.names)):
            break
    for name in list(last):
        order = ranking(pool, STRATEGIES[name], plan.seed)
        if proposed[order].all():
            del last[name]
        elif STRATEGIES[name].covers:
            sample = _clear_sample(pool, order, plan)
            if last.pop(name) in sample and len(sample) == plan.sample_size:
                last[name] = sample[-1]
    return last


def ranking(pool: Pool, strategy: Strategy, seed: int) -> NDArray[np.intp]:
    """Return the rows that qualify for a strategy, best first."""
    order = shuffled(pool.ids, seed)  # this also breaks ties
    if strategy.farmland_only:
        order = order[pool.farmland[order]]
    if strategy.measure:
        merits = merit(pool, strategy)
        order = order[~np.isnan(merits[order])]
        order = order[np.argsort(-merits[order], kind="stable")]
    if strategy.then:  # chips without the second measure come last, in the same order
        order = order[np.argsort(-pool.column(strategy.then)[order], kind="stable")]
    if strategy.clear_first:
        order = order[np.argsort(pool.hazy[order], kind="stable")]
    return order


def merit(pool: Pool, strategy: Strategy) -> Column:
    """Return the strategy's measure, with its sign chosen so that higher is better."""
    values = pool.column(strategy.measure.__name__ if strategy.measure else "")
    return -values if strategy.lowest_first else values


def mostly_farmland(pool: Pool, n: int) -> list[int]:
    """Return up to `n` chips of a pool that is in a random order, mostly from its farmland."""
    farmland = pool.ids[pool.farmland]
    others = pool.ids[~pool.farmland]
    weighted = FARMLAND_ODDS * len(farmland)
    share = np.clip(weighted / max(weighted + len(others), 1), *FARMLAND_SHARE_RANGE)
    wanted = max(min(round(n * share), n - 1), min(n, 1))  # one of each kind, if there are two
    others = others[: n - min(wanted, len(farmland))]
    return [int(id) for id in (*farmland[: n - len(others)], *others)]


def _scores(pool: Pool, strategy: Strategy) -> Column:
    return pool.column(strategy.then or (strategy.measure.__name__ if strategy.measure else ""))


def _rows(pool: Pool, strategy: Strategy, plan: Plan, labelled: Column | None) -> Iterator[int]:
    order = ranking(pool, strategy, plan.seed)
    if not strategy.covers:
        return iter(order)
    sample = _clear_sample(pool, order, plan)
    farmed = np.nan_to_num(pool.column("agriculture")[sample], nan=1)
    weights = farmed if farmed.any() else np.ones(len(sample))
    rows = coverage_order(pool.column("features")[sample], weights, labelled)
    return chain((sample[row] for row in rows), order)


def _clear_sample(pool: Pool, order: NDArray[np.intp], plan: Plan) -> NDArray[np.intp]:
    return order[~pool.hazy[order]][: plan.sample_size]


def _take_turns(pool: Pool, plan: Plan, labelled: Column | None) -> Iterator[Proposal]:
    """Let each strategy in turn take its best remaining chip, until it runs out of chips."""
    turns = deque((_rows(pool, STRATEGIES[name], plan, labelled), name) for name in plan.names)
    taken = np.zeros(len(pool), bool)
    while turns:
        rows, name = turns.popleft()
        if (row := next((row for row in rows if not taken[row]), None)) is not None:
            taken[row] = True
            turns.append((rows, name))
            yield int(row), name


def _diversify(
    pool: Pool, shortlist: list[Proposal], plan: Plan, labelled: Column | None
) -> list[Proposal]:
    """Sort a shortlist by how many labelled or better chips share each chip's cluster."""
    from sklearn.cluster import KMeans  # takes a second to import

    rows = np.array([row for row, _ in shortlist])
    features = pool.column("features")[rows]
    labelled = features[:0] if labelled is None else labelled
    points = np.concatenate([labelled, features]).astype(np.float32)
    # There are clusters for `n` new kinds of chip, and for up to as many labelled kinds.
    clusters = min(plan.n + min(len(labelled), plan.n), len(np.unique(points, axis=0)))
    seen = Counter[int]()
    counts = []
    for cluster in KMeans(clusters, n_init=1, random_state=plan.seed % 2**32).fit_predict(points):
        counts.append(seen[cluster])
        seen[cluster] += 1
    # Hazy chips come last, because they would otherwise gain from looking like nothing else.
    return [shortlist[index] for index in np.lexsort((counts[len(labelled) :], pool.hazy[rows]))]


def _keep_apart(proposals: Iterable[Proposal], places: Column, km: float) -> Iterator[Proposal]:
    from scipy.spatial import KDTree

    tree = KDTree(places)
    too_near = np.zeros(len(places), bool)
    for row, name in proposals:
        if not too_near[row]:
            too_near[tree.query_ball_point(places[row], km * (1 - 1e-9))] = True
            yield row, name
