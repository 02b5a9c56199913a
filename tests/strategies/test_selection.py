from collections import Counter

import numpy as np
import pytest

from strategies import MEASURES, RECIPES, STRATEGIES, Pool, draw_holdout, select

POOL = Pool(
    np.array([10, 20, 30, 40]),
    {
        "confidence": np.array([0.9, 0.4, 0.6, 0.5]),
        "agriculture": np.array([0.9, 0.19, 0.2, np.nan]),
        "discrepancy": np.array([0.1, 0.3, 0.2, np.nan]),
        "discrepancy_interior": np.array([0.5, 0.3, 0.4, np.nan]),
    },
)


def ids(choices):
    return [choice.id for choice in choices]


def random_pool(seed, size=200):
    rng = np.random.default_rng(seed)
    columns = rng.choice([np.nan, 0.1, 0.3, 0.5, 0.7], (len(MEASURES), size))
    return Pool(rng.permutation(size) * 3 + 1, dict(zip(MEASURES, columns, strict=True)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("confidence", [20, 40, 30, 10]),
        ("confidence-agriculture", [30, 10]),
        ("discrepancy", [20, 30, 10]),
        ("discrepancy-interior", [10, 30, 20]),
    ],
)
def test_rankings(name, expected):
    assert ids(select(POOL, [name], 9, seed=0)) == expected


def test_random_agriculture_keeps_to_farmland():
    assert sorted(ids(select(POOL, ["random-agriculture"], 9, seed=0))) == [10, 30]


@pytest.mark.parametrize("name", [*STRATEGIES, *RECIPES])
@pytest.mark.parametrize("seed", range(3))
def test_distinct_chips_whatever_the_order_of_the_pool(name, seed):
    pool = random_pool(seed)
    backwards = Pool(pool.ids[::-1], {key: each[::-1] for key, each in pool.measures.items()})
    chosen = select(pool, [name], 30, seed)
    assert len(set(ids(chosen)) & set(pool.ids)) == 30
    assert chosen == select(backwards, [name], 30, seed)


def test_another_seed_gives_other_chips():
    first, second = (set(ids(select(random_pool(0), ["random"], 20, seed))) for seed in (1, 2))
    assert len(first & second) < 8


def test_trazo_shares_equally():
    chosen = select(random_pool(0), ["trazo"], 40, seed=0)
    assert Counter(choice.strategy for choice in chosen) == dict.fromkeys(RECIPES["trazo"], 10)


def test_a_strategy_that_runs_out_leaves_its_turns():
    chosen = select(POOL, ["confidence-agriculture", "confidence"], 4, seed=0)
    assert ids(chosen) == [30, 20, 10, 40]


@pytest.mark.parametrize(("farmland", "expected"), [(50, 8), (3, 3), (100, 10), (0, 0)])
def test_held_out_chips_lie_mostly_on_farmland(farmland, expected):
    pool = Pool(np.arange(100), {"agriculture": (np.arange(100) < farmland) * 1.0})
    drawn = draw_holdout(pool, 10, seed=0)
    assert (len(set(drawn)), sum(id < farmland for id in drawn)) == (10, expected)
