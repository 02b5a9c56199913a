"""Turns a pool's measures into a batch of chips."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import murmurhash3_32

from strategies.table import MIN_AGRICULTURE, STRATEGIES, expand

FARMLAND_IN_HOLDOUT = 0.8
"""Held-out chips lie mostly on farmland; the rest show what the model invents elsewhere."""


@dataclass(frozen=True)
class Pool:
    """Chip ids, and a column for each measure, with NaN where a chip has none."""

    ids: NDArray[np.int64]
    measures: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    def column(self, measure: str) -> NDArray[np.float64]:
        return self.measures.get(measure, np.full(len(self.ids), np.nan))

    @property
    def farmland(self) -> NDArray[np.bool_]:
        return self.column("agriculture") >= MIN_AGRICULTURE


@dataclass(frozen=True)
class Choice:
    id: int
    strategy: str
    score: float | None


def select(pool: Pool, names: Sequence[str], n: int, seed: int) -> list[Choice]:
    """Up to `n` distinct chips, best first.

    The strategies take turns at their best chip not yet taken, so they share `n` equally. One
    that runs out of chips leaves its turns to the others.
    """
    turns = deque(_ranking(pool, name, seed) for name in expand(names))
    chosen: dict[int, Choice] = {}
    while turns and len(chosen) < n:
        ranking = turns.popleft()
        if choice := next((c for c in ranking if c.id not in chosen), None):
            chosen[choice.id] = choice
            turns.append(ranking)
    return list(chosen.values())


def draw_holdout(pool: Pool, n: int, seed: int) -> list[int]:
    """Up to `n` chips at random, mostly farmland where that is known, and never by a model."""
    order = shuffled(pool.ids, seed)
    ids, farmland = pool.ids[order], pool.farmland[order]
    elsewhere = ids[~farmland][: max(n - round(n * FARMLAND_IN_HOLDOUT), n - int(farmland.sum()))]
    return [int(chip) for chip in (*ids[farmland][: n - len(elsewhere)], *elsewhere)]


def shuffled(ids: NDArray[np.int64], seed: int) -> NDArray[np.intp]:
    """Indices in a random order that depends on each id and the seed, not on the pool's order."""
    return np.argsort(murmurhash3_32(ids.astype(np.int32), seed=seed % 2**32, positive=True))


def _ranking(pool: Pool, name: str, seed: int) -> Iterator[Choice]:
    strategy = STRATEGIES[name]
    order = shuffled(pool.ids, seed)  # which also breaks ties
    if strategy.farmland_only:
        order = order[pool.farmland[order]]
    if strategy.measure is None:
        return (Choice(int(pool.ids[i]), name, None) for i in order)
    scores = pool.column(strategy.measure)
    order = order[~np.isnan(scores[order])]
    keys = scores[order] if strategy.lowest_first else -scores[order]
    order = order[np.argsort(keys, kind="stable")]
    return (Choice(int(pool.ids[i]), name, float(scores[i])) for i in order)
