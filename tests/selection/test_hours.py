"""Tests the estimates of labelling time, budgets of hours, and the advice on when to stop."""

import numpy as np
import pytest
import shapely
from shapely import box

from alearn import AlearnError
from alearn.imagery.splits import spread_over_blocks
from alearn.imagery.workspace_chips import Chips
from alearn.selection.cost import Costs
from alearn.selection.effort import Rates, clicks_to_label
from alearn.selection.options import SelectOptions
from alearn.selection.ranked import patch_side
from alearn.store.opening import open_workspace
from strategies import Pool
from strategies.coverage import coverage_order
from tests.helpers import SIZE, edit_settings, execute, noise, write_layer, write_raster

SQUARE = box(0, 0, 10, 10)
TRIANGLE = shapely.Polygon([(20, 0), (30, 0), (30, 9)])


@pytest.mark.parametrize(
    ("offered", "clicks"),
    [
        ([], 5 + 4),
        ([box(0, 0, 10, 8)], 4),
        ([box(0, 0, 10, 7)], 1 + 5 + 4),
        ([SQUARE, TRIANGLE, box(50, 50, 60, 60)], 1),
    ],
)
def test_clicks_to_delete_and_to_trace(offered, clicks):
    assert clicks_to_label([SQUARE.segmentize(1), TRIANGLE], offered) == clicks


def test_an_empty_chip_takes_only_the_time_of_a_task():
    assert Rates().minutes([clicks_to_label([]), 20]).tolist() == [0.5, 1]


def test_rates_fit_the_teams_timings_and_ignore_breaks():
    rng = np.random.default_rng(0)
    clicks = rng.integers(0, 300, 100)
    seconds = (90 + 4 * clicks) * rng.lognormal(-0.045, 0.3, 100)
    seconds[:5] += 8 * 3600
    rates = Rates.fitted(list(clicks), list(seconds))
    assert rates.minutes([20, 300]) == pytest.approx([170 / 60, 1290 / 60], rel=0.15)
    assert 1.5 < Rates.fitted([100], [600]).click < 5.7


def test_a_budget_is_filled_with_held_out_chips_included(workspace, land):
    selection = workspace.select("confidence", hours=0.25, push=False)
    minutes = {True: 0, False: 0}
    for chip in selection.chips:
        minutes[chip.strategy == "holdout"] += chip.minutes
    assert selection.hours == pytest.approx(sum(minutes.values()) / 60)
    assert selection.held_out_hours == pytest.approx(minutes[True] / 60)
    assert 0.2 < selection.hours <= 0.25
    assert 0 < selection.held_out_hours <= 0.25 / 3
    assert (workspace.status().hours_spent, workspace.status().hours_left) == (
        0,
        pytest.approx(selection.hours),
    )
    workspace.import_(land.fields)
    workspace.cancel()
    assert (workspace.status().hours_spent, workspace.status().hours_left) == (
        pytest.approx(selection.hours),
        0,
    )
    assert workspace.select("random", hours=0.5, dry_run=True).held_out_hours > 0


def test_a_budget_keeps_the_order_of_a_published_strategy_and_allows_for_second_annotators(
    workspace,
):
    def ids(**size):
        return [c.id for c in workspace.select("confidence", holdout=0, dry_run=True, **size).chips]

    within_budget = ids(hours=0.3)
    assert within_budget[:-2] == ids(n=len(within_budget) - 2)
    edit_settings(workspace, "double_share = 0.0", "double_share = 1.0")
    assert ids(hours=0.6) == within_budget


def test_a_shortlist_grows_when_more_chips_fit_than_was_guessed(workspace, monkeypatch, caplog):
    monkeypatch.setattr(Costs, "typical_minutes", 1000)
    selection = workspace.select("instability", hours=0.2, holdout=0, dry_run=True)
    assert 0.18 < selection.hours <= 0.2
    assert "take only" not in caplog.text


def test_estimates_approach_the_time_that_labels_took(workspace, land):
    workspace.select("random", 30, holdout=0)
    workspace.import_(land.fields)
    workspace.cancel()
    execute(workspace, "update label set seconds = 600")
    later = workspace.select("lines", 18, holdout=0, dry_run=True)
    assert (later.timed, later.hours) == (30, pytest.approx(3, rel=0.15))
    assert later.chips[0].minutes > later.chips[-1].minutes
    assert workspace.status().hours_spent == 5


@pytest.mark.parametrize(
    ("lines", "agriculture", "clicks_a_pixel"),
    [
        ([0.2, 0.0, 0.0], [0.5, 1.0, 0.0], [0.2 * 0.05, 0.012, 0]),
        ([0.2, 0.0, 0.9], [np.nan] * 3, [0.2 * 0.05, 0.004, 0.008]),
        ([0.0] * 3, [0.0] * 3, [0.008] * 3),
    ],
)
def test_fields_that_model_or_land_cover_misses_still_take_time(
    workspace, lines, agriculture, clicks_a_pixel
):
    pool = Pool(np.arange(3), {"lines": np.array(lines), "agriculture": np.array(agriculture)})
    with open_workspace(workspace.root) as opened:
        minutes = Costs(opened, Chips(opened)).expected(pool)
    assert minutes == pytest.approx(Rates().minutes(np.array(clicks_a_pixel) * SIZE**2))


def test_auto_warns_of_a_map_without_farmland_and_chooses_as_if_there_were_none(workspace, caplog):
    def chosen():
        return workspace.select(hours=0.1, holdout=0, dry_run=True).chips

    edit_settings(workspace, "agriculture = [", "agriculture = [46]  # coffee, in place of [")
    misled = chosen()
    assert "none of the agriculture codes [46]" in caplog.text
    edit_settings(workspace, "\npath = ", "\n# path = ")
    assert misled == chosen()


def test_auto_looks_further_where_most_chips_lack_imagery(empty, tmp_path, monkeypatch):
    monkeypatch.setattr("strategies.selection.SAMPLE_RANGE", (10, 10))
    bands = noise(8, 12 * SIZE, 12 * SIZE)
    bands[:, 2 * SIZE :] = 0
    bands[:, :: SIZE // 2] = 1000  # a few rows, so that no chip is plainly empty
    empty.add(write_raster(tmp_path / "clipped.tif", bands))
    assert len(empty.select(n=5, holdout=0, dry_run=True).chips) == 5


def held_out(selection):
    return sum(chip.strategy == "holdout" for chip in selection.chips)


def test_a_round_by_number_sends_the_held_out_chips_that_hours_left_out(workspace, land):
    first = held_out(workspace.select("random", hours=0.15))
    workspace.import_(land.fields)
    workspace.cancel()
    assert (first, held_out(workspace.select("random", 1, dry_run=True))) == (4, 16 - 4)


def test_held_out_chips_keep_to_their_third_when_only_test_has_labels(workspace, land, tmp_path):
    test = [
        box(*chip.bounds) for chip in workspace.select("random", 1).chips if chip.split == "test"
    ]
    workspace.import_(land.fields, done=write_layer(tmp_path / "done.gpkg", test, done=[True] * 8))
    workspace.cancel()
    assert held_out(workspace.select("random", hours=0.05, dry_run=True)) == 1


@pytest.mark.parametrize(
    ("options", "side"),
    [
        ({}, 128),
        ({"strategy": ["Auto+diverse"]}, 128),
        ({"strategy": ["coverage"]}, 256),
        ({"within": "marks.geojson"}, 256),
        ({"within": "marks.geojson", "patch": 100}, 100),
    ],
)
def test_when_a_budget_of_hours_uses_patches(options, side):
    assert patch_side(SelectOptions(hours=1, **options), 256) == side


def test_any_seed_places_patches(workspace):
    (chip,) = workspace.select("random", 1, patch=16, seed=-1, holdout=0, dry_run=True).chips
    assert box(*chip.patch).within(box(*chip.bounds))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hours": 0.001}, "No task fits into 0.1 minutes"),
        ({"hours": 0.1, "holdout": 16}, "held-out chips alone"),
        ({"hours": float("nan")}, "more than zero"),
        ({"hours": 1, "n": 1}, "either --n"),
    ],
)
def test_budgets_that_cannot_be_filled(workspace, options, cause):
    with pytest.raises(AlearnError, match=cause):
        workspace.select("random", **options)
    assert workspace.status().rounds == []


def test_a_spread_draw_reaches_many_blocks_with_equal_inclusion_probabilities():
    points = np.column_stack([np.repeat(np.arange(40), [9, 1] * 20), np.zeros(200)])
    draws = np.array([spread_over_blocks(points, 1, seed)[:20] for seed in range(500)])
    assert np.mean([len(set(points[draw, 0])) for draw in draws]) > 17.5  # 14.3 if plainly random
    is_alone = points[draws, 0] % 2 == 1
    assert is_alone.mean() == pytest.approx(0.1, abs=0.01)


def test_coverage_takes_the_middle_of_each_kind_the_commonest_first():
    image_features = np.array([[0.0], [1], [2], [50], [51], [52], [51.1], [50.9], [100], [100.5]])
    image_features = np.repeat(image_features, 2, axis=0)
    weights = np.ones(20)

    def firsts(weights, labelled=None):
        order = list(coverage_order(image_features, weights, labelled))
        assert sorted(order) == list(range(20))
        return image_features[order[:3], 0].tolist()

    assert firsts(weights)[0] == 51
    assert 51 not in firsts(weights, np.array([[51.0]]))
    assert firsts(image_features[:, 0] >= 100)[0] >= 100
