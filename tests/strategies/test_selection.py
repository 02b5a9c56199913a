from collections import Counter

import numpy as np
import pytest
import torch

import strategies
from strategies import MEASURES, RECIPES, STRATEGIES, Evidence, Plan, Pool
from strategies.selection import mostly_farmland

POOL = Pool(
    np.array([10, 20, 30, 40]),
    {
        "confidence": np.array([0.9, 0.4, 0.6, 0.5]),
        "agriculture": np.array([0.9, 0.19, 0.2, np.nan]),
        "discrepancy": np.array([0.1, 0.3, 0.2, np.nan]),
        "discrepancy_interior": np.array([0.5, 0.3, 0.4, np.nan]),
        "boundary": np.array([0.1, 0.4, 0.3, 0.2]),
        "lines": np.array([0.2, 0.3, 0.1, 0]),
        "haze": np.array([0, 0.5, 0, 0]),
        "features": np.array([[0.0], [5], [9], [5.1]]),
        "place": np.array([[0.0], [10], [13], [11]]),
    },
)


def select(pool, names, n, seed=0, labelled=None, **options):
    return strategies.select(pool, Plan.of(names, n, seed, **options), labelled)


def ids(picks):
    return [pick.id for pick in picks]


def random_pool(seed, size=200):
    """Full of ties and missing scores."""
    rng = np.random.default_rng(seed)
    values = rng.choice([np.nan, 0.1, 0.3, 0.5, 0.7], (len(MEASURES), size))
    columns = dict(zip(MEASURES, values, strict=True))
    columns |= {"features": rng.normal(size=(size, 4)), "place": rng.uniform(0, 99, (size, 3))}
    return Pool(rng.permutation(size) * 3 + 1, columns)


@pytest.mark.parametrize("name", [*STRATEGIES, *RECIPES])
@pytest.mark.parametrize("options", [{}, {"diverse": True}, {"min_distance": 5}])
def test_the_contract_of_every_strategy(name, options):
    for seed in range(3):
        pool = random_pool(seed)
        chosen = select(pool, [name], 30, seed, **options)
        assert len(set(ids(chosen)) & set(pool.ids)) == len(chosen) == 30
        assert chosen == select(pool[np.arange(200)[::-1]], [name], 30, seed, **options)
        for pick in chosen:
            strategy, own = STRATEGIES[pick.strategy], pool.among(np.array([pick.id]))
            assert own.farmland[0] or not strategy.farmland_only
            assert not strategy.measure or np.isfinite(own.column(strategy.measure.__name__))
        for size in (0, 1, 5):
            few = ids(select(pool[np.arange(size)], [name], 30, seed, **options))
            assert len(few) == len(set(few) & set(pool.ids[:size]))


@pytest.mark.parametrize("name", [name for name, found in STRATEGIES.items() if found.measure])
def test_the_contract_of_every_measure(name):
    """A number for each chip, from its own valid pixels alone, in NumPy and in torch."""
    strategy, rng = STRATEGIES[name], np.random.default_rng(0)
    bands, logits = rng.uniform(0, 3000, (5, 8, 16, 16)), rng.normal(size=(5, 3, 16, 16))
    valid, agriculture = rng.random((5, 16, 16)) < 0.95, rng.integers(2, size=(5, 16, 16)) * 1.0
    agriculture[0] = np.nan
    arrays = bands, valid, agriculture, logits
    values = strategy.measure(Evidence(*arrays))
    assert np.isfinite(values[1:]).tolist() == [True] * 4
    assert np.isfinite(values[0]) or strategy.needs_landcover
    others = [
        strategy.measure(Evidence(*map(torch.from_numpy, arrays))).numpy(),
        [strategy.measure(Evidence(*(array[[n]] for array in arrays)))[0] for n in range(5)],
        strategy.measure(Evidence(bands, valid, agriculture, logits * valid[:, None])),
    ]
    for other in others:
        np.testing.assert_allclose(other, values, atol=1e-6)
    columns = dict(zip(MEASURES, strategies.measure(Evidence(*arrays)).T, strict=True))
    (best,) = select(Pool(np.arange(5), columns | {"haze": np.zeros(5)}), [name], 1)
    eligible = values[1:] if strategy.needs_landcover else values
    assert values[best.id] == (min if strategy.lowest_first else max)(eligible)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("confidence", [20, 40, 30, 10]),
        ("confidence-agriculture", [30, 10]),
        ("discrepancy", [20, 30, 10]),
        ("discrepancy-interior", [10, 30, 20]),
        ("boundary", [30, 40, 10, 20]),  # the best is hazy
        ("lines", [10, 30, 40, 20]),
    ],
)
def test_rankings(name, expected):
    assert ids(select(POOL, [name], 9)) == expected


def test_random_agriculture_keeps_to_farmland():
    assert sorted(ids(select(POOL, ["random-agriculture"], 9))) == [10, 30]


def test_another_seed_gives_other_chips():
    first, second = (set(ids(select(random_pool(0), ["random"], 20, seed))) for seed in (1, 2))
    assert len(first & second) < 8


def test_trazo_shares_equally():
    chosen = select(random_pool(0), ["trazo"], 40)
    assert Counter(pick.strategy for pick in chosen) == dict.fromkeys(RECIPES["trazo"], 10)


def test_a_strategy_that_runs_out_leaves_its_turns():
    assert ids(select(POOL, ["confidence-agriculture", "confidence"], 4)) == [30, 20, 10, 40]


def test_diverse_picks_skip_chips_like_better_or_labelled_ones():
    clear = POOL.with_column("haze", np.zeros(4))
    assert ids(select(clear, ["confidence"], 3, diverse=True)) == [20, 30, 10]
    assert ids(select(clear, ["confidence"], 2, labelled=np.array([[5.2]]), diverse=True)) == [
        30,
        10,
    ]


def test_picks_keep_their_distance():
    assert ids(select(POOL, ["confidence"], 4, min_distance=3)) == [20, 30, 10]
    assert ids(select(POOL, ["confidence"], 4, min_distance=3.1)) == [20, 10]


@pytest.mark.parametrize(
    ("farmland", "expected"), [(50, 8), (90, 8), (30, 6), (15, 5), (3, 3), (100, 10), (0, 0)]
)
def test_held_out_chips_lie_mostly_on_farmland(farmland, expected):
    pool = Pool(np.arange(100), {"agriculture": (np.arange(100) < farmland) * 1.0})
    drawn = mostly_farmland(pool, 10)
    assert (len(set(drawn)), sum(id < farmland for id in drawn)) == (10, expected)
