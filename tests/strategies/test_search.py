"""Searches of synthetic pools, against the picks from scoring every chip."""

import numpy as np
import pytest

import strategies
from strategies import Plan, Pool, cascade
from strategies.search import Search
from strategies.texture import textures


def searching(full, plan, *known):
    """A search that knows only the named columns of the pool."""
    is_scored = np.zeros(len(full), bool)

    def score(ids):
        is_scored[ids] = True
        return full[is_scored]

    return Search(Pool(full.ids, {name: full.columns[name] for name in known}), plan, score)


def pool_of(agriculture, fields, **more):
    columns = {
        "agriculture": agriculture,
        "field_share": fields,
        "discrepancy": abs(agriculture - fields),
    }
    return Pool(np.arange(len(fields)), columns | more)


def share_found(search, full):
    best = {pick.id for pick in strategies.select(full, search.plan)}
    return len(best & set(search.scored.ids.tolist())) / len(best)


def test_land_cover_bounds_a_discrepancy():
    """Twenty chips differ by 0.7. One that is 40% farmed cannot differ by more than 0.6."""
    full = pool_of(np.repeat([0.4, 0.9, np.nan], [60, 20, 20]), np.full(100, 0.2))
    search = searching(full, Plan.of(["discrepancy"], 5, 0), "agriculture")
    search.finish()
    assert search.scored.ids.tolist() == list(range(60, 80))


@pytest.mark.parametrize("seed", range(24))
def test_a_finished_search_picks_what_the_whole_pool_would(seed):
    rng = np.random.default_rng(seed)
    agriculture, fields, confidence, lines, haze = rng.random((5, 400)).round(2)
    agriculture[::7] = np.nan
    more = {"features": rng.random((400, 2)), "place": rng.random((400, 2)), "haze": haze / 5}
    full = pool_of(agriculture, fields, confidence=confidence, lines=lines, **more)
    names = ["discrepancy", "confidence-agriculture", "random", "random-agriculture", "lines"]
    chosen = rng.choice(names, rng.integers(1, 4), replace=False)
    n = int(rng.choice([1, 7, 30, 350]))
    plan = Plan.of(chosen, n, seed, diverse=seed % 3 == 0, min_distance=0.1 * (seed % 2))
    search = searching(full, plan, *["agriculture"] * (seed % 4 > 0))
    search.finish()
    assert strategies.select(search.scored, plan) == strategies.select(full, plan)


@pytest.mark.parametrize("names", ["coverage+discrepancy", "coverage+random"])
@pytest.mark.parametrize("clear", [0.9, 0.2])
def test_coverage_needs_only_its_sample_of_clear_chips(names, clear):
    rng = np.random.default_rng(0)
    agriculture, fields, haze = rng.random((3, 1500))
    full = pool_of(agriculture, fields, haze=1.0 * (haze > clear), features=rng.random((1500, 2)))
    search = searching(full, Plan.of([names], 10, 0), "agriculture")
    search.finish()
    assert strategies.select(search.scored, search.plan) == strategies.select(full, search.plan)
    assert (len(search.scored) < 1000) == (1500 * clear > search.plan.sample_size)


def landscape(count=4000):
    """Features, and a share that they mostly explain."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(count, 16))
    return features, 0.5 + 0.08 * features[:, 0] + rng.normal(0, 0.025, count)


def cascaded(features, share, name="confidence"):
    agriculture = np.random.default_rng(1).random(len(share))
    full = pool_of(agriculture, share, confidence=share, lines=share, features=features)
    search = searching(full, Plan.of([name], 80, 0), "agriculture", "features")
    outcome = cascade.run(search)
    return outcome, share_found(search, full), len(search.scored) / len(full)


@pytest.mark.parametrize(
    "name", ["confidence", "confidence-agriculture", "discrepancy", "lines+random"]
)
def test_a_cascade_keeps_the_best_and_says_what_it_misses(name):
    outcome, found, share_scored = cascaded(*landscape(), name)
    assert found >= 0.95
    assert share_scored < 0.2
    assert outcome.missed == pytest.approx(1 - found, abs=0.04)


def test_a_cascade_beside_coverage_adds_only_its_sample():
    outcome, found, share_scored = cascaded(*landscape(), "confidence+coverage")
    assert not outcome.gave_up
    assert found >= 0.95
    assert 0.5 <= share_scored < 0.7  # coverage looks at 2,000 of the 4,000


def test_rare_cloud_is_scored_because_it_is_unusual():
    features, share = landscape()
    features[:, 1] = 0
    features[:12, 1] = 5
    share[:12] = 0.1
    assert not np.isin(range(12), strategies.shuffled(np.arange(4000), 1)[: cascade.SAMPLE]).any()
    assert cascaded(features, share)[1] >= 0.95


def test_a_second_landscape_with_another_rule_is_fitted():
    features, share = landscape()
    features[:600, 1] += 6
    share[:600] = 1 - share[:600] - 0.05
    assert cascaded(features, share)[1] >= 0.95


def test_a_failed_check_widens_the_search():
    """Chips that look dull are among the best, and only the closing sample holds any."""
    features, share = landscape()
    check = strategies.shuffled(np.arange(4000), 1)[cascade.SAMPLE : 2 * cascade.SAMPLE]
    usual = cascaded(features, share)
    share[check[share[check] > 0.5][:3]] = 0.1
    outcome, found, share_scored = cascaded(features, share)
    assert outcome.failed_checks > usual[0].failed_checks
    assert share_scored > 1.5 * usual[2]
    assert found >= 0.95


@pytest.mark.parametrize("scores_too", [False, True])
def test_chips_that_are_all_alike_are_scored_exactly(scores_too):
    features, share = landscape(1500)
    outcome, found, _ = cascaded(0 * features, np.where(scores_too, 0.5, share))
    assert (outcome.gave_up, outcome.missed, found) == (True, 0, 1)


def test_textures_depend_on_edges_and_colours_but_hardly_on_directions():
    flat = np.full((8, 64, 64), 1000, np.float32)
    stripes = flat + 500 * (np.arange(64, dtype=np.float32) // 8 % 2)
    turned = stripes.transpose(0, 2, 1)
    np.testing.assert_allclose(textures(turned), textures(stripes), atol=1e-3)
    assert abs(textures(stripes) - textures(flat + 250)).mean() > 0.3
    assert abs(textures(2 * flat) - textures(flat)).mean() > 0.3
    assert np.isfinite(textures(-flat * 0.3)).all()
