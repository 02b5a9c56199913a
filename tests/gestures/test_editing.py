"""Gestures on a chip of 100 px, where a percent is a pixel."""

from itertools import permutations

import numpy as np
import pytest
import shapely

from alearn.gestures.corrections import Corrections, corrections, failed_cuts
from alearn.gestures.drawing import Region
from alearn.gestures.editing import resolve, to_regions
from alearn.labels.patches import Patch
from tests.helpers import grid

GRID = grid(100)


def ring(id, left, top, right, bottom, label="field"):
    return Region(id, label, [[left, top], [right, top], [right, bottom], [left, bottom]])


def fields(regions, offered=(), patch=None):
    return [GRID.to_pixels(field) for field in resolve(regions, offered, GRID, 40, patch).fields]


def areas(regions, offered=(), patch=None):
    return sorted(round(field.area, 2) for field in fields(regions, offered, patch))


LEFT, RIGHT = ring("p0", 10, 10, 50, 50), ring("p1", 50, 10, 80, 50)


def test_a_drawn_field_is_subtracted_from_an_offered_one():
    assert areas([LEFT, ring("new", 10, 10, 20, 50)], [LEFT]) == [400, 1200]


def test_a_field_drawn_through_the_middle_of_another_splits_it():
    assert areas([LEFT, ring("new", 20, 10, 30, 50)], [LEFT]) == [400, 400, 800]


def test_an_inexact_tracing_leaves_no_rim():
    assert areas([LEFT, ring("new", 10.5, 10.5, 20, 49.5)], [LEFT]) == [400, 1200]


def test_a_field_drawn_around_an_offered_one_replaces_it():
    assert areas([LEFT, ring("new", 5, 5, 55, 55)], [LEFT]) == [2500]


def test_a_dragged_edge_takes_area_from_an_untouched_neighbour():
    assert areas([ring("p0", 10, 10, 60, 50), RIGHT], [LEFT, RIGHT]) == [800, 2000]


def test_a_join_makes_one_field_and_adds_no_area():
    assert areas([LEFT, RIGHT, ring("j", 45, 2, 55, 30, "join")], [LEFT, RIGHT]) == [2800]


@pytest.mark.parametrize(("left", "area"), [(52, 2800), (60, 1600 + 800 + 100)])
def test_a_join_closes_a_narrow_gap_and_bridges_a_wide_one(left, area):
    apart = ring("p1", left, 10, 80, 50)
    assert areas([LEFT, apart, ring("j", 45, 20, 65, 30, "join")], [LEFT, apart]) == [area]


def test_a_join_fills_no_narrow_hole_and_no_gap_that_it_does_not_cross():
    ditch = ring("h", 20, 20, 22, 40, "not_field")
    notched = [[52, 10], [80, 10], [80, 50], [52, 50], [52, 35], [50, 35], [50, 30], [52, 30]]
    offered = [LEFT, ditch, Region("p1", "field", notched)]
    upper_gap = 2 * 20
    joined = [*offered, ring("j", 45, 15, 65, 20, "join")]
    assert areas(joined, offered) == [1600 - 40 + 28 * 40 + 10 + upper_gap]


def test_a_split_keeps_an_offered_hole_and_a_field_drawn_over_the_hole_fills_it():
    offered = [LEFT, ring("p1", 15, 20, 25, 30, "not_field")]
    assert areas([*offered, ring("new", 10, 10, 30, 50)], offered) == [700, 800]
    assert areas([*offered, ring("new", 10, 10, 20, 50)], offered) == [350, 1150]
    assert areas([*offered, ring("new", 14, 19, 26, 31)], offered) == [144, 1456]


@pytest.mark.parametrize(
    ("regions", "kept", "edited", "hollowed"),
    [
        ([LEFT, RIGHT], 2, 0, 0),
        ([LEFT, ring("new", 9, 49.5, 50, 70)], 1, 0, 0),
        ([LEFT, RIGHT, ring("new", 10, 10, 20, 50)], 1, 1, 0),
        ([LEFT, RIGHT, ring("j", 45, 20, 55, 30, "join")], 0, 2, 0),
        ([LEFT, ring("p1", 50, 10, 90, 50)], 1, 1, 0),
        ([LEFT, RIGHT, ring("new", 10, 10, 42, 42)], 1, 1, 1),
    ],
)
def test_corrections_to_offered_outlines_are_counted(regions, kept, edited, hollowed):
    offered = [LEFT, RIGHT]
    found = corrections(regions, offered, fields(regions, offered), 100)
    assert found == Corrections(2, kept, edited, hollowed)


def test_an_offered_outline_without_area_is_not_counted_as_edited():
    offered = [LEFT, ring("p1", 20, 20, 20, 40)]
    regions = [*offered, ring("new", 60, 60, 80, 80)]
    assert corrections(regions, offered, fields(regions, offered), 100) == Corrections(2, 2, 0)


def test_holes_and_unsure_areas():
    drawn = [LEFT, ring("h", 20, 20, 30, 30, "not_field"), ring("u", 60, 60, 70, 80, "unsure")]
    outlines = resolve(drawn, [LEFT], GRID, 40)
    assert [field.area for field in outlines.fields] == pytest.approx([150_000])
    assert [area.area for area in outlines.unknown] == [20_000]


def stroke(*points):
    return Region("c", "cut", [list(point) for point in points])


@pytest.mark.parametrize(
    ("strokes", "expected", "failed"),
    [
        ([stroke((20, 5), (20, 30), (20, 55))], [400, 1200, 1200], 0),
        ([stroke((20, 12), (20, 30), (20, 48))], [400, 1200, 1200], 0),
        ([stroke((5, 20), (40, 20), (85, 20))], [300, 400, 900, 1200], 0),
        ([stroke((5, 20), (40, 20), (55, 20))], [400, 1200, 1200], 0),
        ([stroke((20, 5), (20, 20), (5, 20))], [100, 1200, 1500], 0),
        (
            [stroke((20, 5), (20, 9), (20, 55)), stroke((22, 30), (30, 30), (49, 30))],
            [400, 600, 600, 1200],
            0,
        ),
        ([stroke((20, 5), (20, 20), (20, 30))], [1200, 1600], 1),
        ([stroke((10.5, 5), (10.5, 20), (10.5, 55))], [1200, 1600], 1),
        ([stroke((20, 20), (20, 20), (20, 20))], [1200, 1600], 1),
    ],
    ids=["across", "short", "through two", "overshot", "bent", "tee", "halfway", "shaving", "dot"],
)
def test_a_cut_splits_what_it_crosses(strokes, expected, failed):
    regions = [LEFT, RIGHT, *strokes]
    assert areas(regions, [LEFT, RIGHT]) == expected
    assert len(failed_cuts(regions, fields(regions, [LEFT, RIGHT]), 100)) == failed


BLOCK = ring("block", 10, 60, 50, 90)
DOWN = stroke((20, 55), (20, 70), (20, 95))


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([BLOCK, DOWN], [300, 900]),
        (
            [LEFT, RIGHT, ring("j", 45, 20, 55, 30, "join"), stroke((60, 5), (60, 9), (60, 55))],
            [800, 2000],
        ),
        (
            [LEFT, RIGHT, ring("j", 45, 12, 55, 18, "join"), stroke((40, 5), (40, 20), (50, 20))],
            [1300, 1500],
        ),
        ([BLOCK, DOWN, ring("j", 15, 70, 25, 75, "join")], [1200]),
        ([BLOCK, DOWN, stroke((55, 70), (30, 70), (21, 70)), LEFT], [300, 300, 600, 1600]),
    ],
    ids=["cut", "join and cut", "a corner goes to the neighbour", "a join undoes a cut", "tee"],
)
def test_cuts_divide_and_joins_then_merge_in_any_order_of_drawing(regions, expected):
    for order in permutations(regions):
        assert areas(order) == expected


@pytest.mark.parametrize("end", [58, 60, 61])
def test_a_cut_that_ends_on_a_patchs_frame_divides_a_field_that_runs_on(end):
    field = ring("p0", 30, 30, 50, 64)
    regions = [field, stroke((35, 28), (35, 40), (35, end))]
    assert areas(regions, [field], Patch(20, 20, 40)) == [170, 510]


def test_a_cut_that_ends_well_inside_a_patch_divides_nothing():
    field = ring("p0", 30, 30, 50, 64)
    assert areas([field, stroke((35, 28), (35, 40), (35, 55))], [field], Patch(20, 20, 40)) == [680]


@pytest.mark.parametrize("seed", range(25))
def test_the_order_of_the_regions_never_changes_the_label(seed):
    rng = np.random.default_rng(seed)
    corners = [(left, top) for left in (5, 35, 65) for top in (5, 35, 65)]
    offered = [ring(f"p{n}", x, y, x + 30, y + 30) for n, (x, y) in enumerate(corners)]
    regions = [
        Region(one.id, "field", (one.points + rng.integers(-4, 5, (4, 2))).tolist())
        if rng.random() < 0.3
        else one
        for one in offered
        if rng.random() < 0.7
    ]
    for n, label in enumerate(rng.choice(["field", "cut", "join", "not_field", "unsure"], 10)):
        left, top = rng.integers(0, 16, 2) * 5 + rng.integers(2)  # so that shapes meet and tie
        if label == "cut":
            regions.append(Region(str(n), label, rng.uniform(0, 100, (3, 2)).tolist()))
        else:
            regions.append(ring(str(n), left, top, left + 20, top + 15, label))
    label = resolve(regions, offered, GRID, 40)
    assert label.fields
    for _ in range(4):
        shuffled = [regions[index] for index in rng.permutation(len(regions))]
        assert resolve(shuffled, offered, GRID, 40) == label


def test_an_unknown_area_is_offered_again_with_its_holes():
    unknown = shapely.box(0, 0, 100, 100) - shapely.box(10, 10, 40, 40) - shapely.box(60, 5, 70, 9)
    offered = to_regions([], 100, [unknown])
    assert sum(shapely.area(resolve(offered, offered, GRID, 40).unknown)) == pytest.approx(906_000)


def test_a_cut_keeps_a_hole():
    offered = [LEFT, ring("p1", 15, 20, 25, 30, "not_field")]
    assert areas([*offered, stroke((20, 5), (20, 9), (20, 55))], offered) == [350, 1150]


@pytest.mark.parametrize("label", ["cut", "join"])
def test_a_stray_key_does_not_turn_an_offered_field_into_a_gesture(label):
    assert areas([Region("p0", label, LEFT.points), RIGHT], [LEFT, RIGHT]) == [1200, 1600]


def test_corners_snap_to_a_neighbours_corner_or_else_to_its_edge():
    drawn = Region("new", "field", [[51, 11], [70, 10], [70, 30], [51.5, 30]])
    assert fields([LEFT, drawn], [LEFT])[1].equals(shapely.box(50, 10, 70, 30))
    assert areas([LEFT, ring("new", 53, 10, 70, 30)], [LEFT]) == [340, 1600]


def test_no_sliver_is_left_along_a_neighbours_bent_edge():
    bent = Region("p0", "field", [[10, 10], [50, 10], [49, 30], [50, 50], [10, 50]])
    result = fields([bent, ring("new", 50, 10, 80, 50)], [bent])
    assert shapely.area(result) == pytest.approx([1580, 1220], abs=0.05)
    assert not shapely.union_all(result).interiors


def test_a_narrow_strip_is_not_snapped_flat():
    assert areas([LEFT, ring("new", 50, 10, 51.8, 50)], [LEFT]) == [72, 1600]


def test_what_is_drawn_on_the_margin_ends_at_the_frame():
    slanted = Region("new", "field", [[-10, 10], [10, 30], [-10, 30]])
    assert areas([slanted, ring("beyond", 105, 5, 110, 20)]) == [50]


def test_a_bow_tie_becomes_two_triangles():
    assert areas([Region("b", "field", [[10, 10], [30, 30], [30, 10], [10, 30]])]) == [100, 100]


def test_only_placed_vertices_snap_to_the_frame():
    near = ring("p0", 2.5, 10, 99.6, 20)
    assert fields([near])[0].bounds == pytest.approx((0, 10, 100, 20))
    assert fields([near], [near])[0].bounds == pytest.approx((2.5, 10, 99.6, 20))


@pytest.mark.parametrize("island", [(30, 30, 60, 60), (40, 40, 50, 50)])
def test_holes_and_islands_come_back_as_they_were_offered(island):
    sent = [shapely.box(10, 10, 90, 90) - shapely.box(30, 30, 60, 60), shapely.box(*island)]
    offered = to_regions(sent, 100)
    assert areas(offered, offered) == sorted(field.area for field in sent)


@pytest.mark.parametrize("seed", range(20))
def test_any_scribble_gives_valid_fields_that_do_not_overlap(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(["field", "field", "not_field", "join", "cut"], 8)
    drawn = [Region(str(n), x, rng.uniform(0, 100, (5, 2)).tolist()) for n, x in enumerate(labels)]
    result = fields([LEFT, RIGHT, *drawn], [LEFT, RIGHT])
    assert shapely.is_valid(result).all()
    found = corrections([LEFT, RIGHT, *drawn], [LEFT, RIGHT], result, 100)
    assert found.kept + found.edited == 2
    assert shapely.union_all(result).area == pytest.approx(sum(shapely.area(result)), abs=0.2)
