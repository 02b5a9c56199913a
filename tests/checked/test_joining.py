"""Pieces of fields in neighbouring labels. Chips are 32 px, and the CRS is in pixels."""

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import Polygon, box

from alearn.checked.fields import CheckedChip
from alearn.checked.joining import join
from alearn.checked.overlay import lay_over
from alearn.imagery.chip import Chip, Grid
from alearn.labels.outlines import polygons_of

CRS = "EPSG:6933"


def label(col, row, fields, margin=0, known=None, **more):
    grid = Grid(CRS, Affine.translation(32 * col, 32 * row), 32)
    seen = np.array(fields, object) & grid.footprint.buffer(margin, join_style="mitre")
    fields = fields if more.get("is_survey") else polygons_of(seen)
    return CheckedChip(grid, known or grid.footprint, fields, **more)


def four(fields, **more):
    return [label(col, row, fields, **more) for col in (0, 1) for row in (0, 1)]


def whole(checked):
    return sorted(field.bounds for field in checked.fields[checked.is_whole])


def vertices(field):
    return set(map(tuple, shapely.get_coordinates(field).round(6)))


@pytest.mark.parametrize("how", [{}, {"margin": 4}, {"is_survey": True}])
def test_a_field_on_four_chips_is_one_polygon_with_its_own_vertices(how):
    field = Polygon([(10, 12), (50, 8), (55, 47), (30, 58), (14, 41)])
    checked = join(four([field], **how))
    assert checked.is_whole.tolist() == [True]
    assert vertices(checked.fields[0]) == vertices(field)


def test_a_survey_keeps_vertices_that_lie_on_a_straight_side():
    field = Polygon([(10, 10), (25, 10), (50, 10), (50, 20), (10, 20)])
    assert join(four([field], is_survey=True)).fields[0] == field


@pytest.mark.parametrize(
    ("right", "how", "count"),
    [
        (box(32, 10, 50, 20), {}, 1),
        (box(32, 12, 50, 21), {}, 1),  # two hands differ a little
        (box(32, 10, 50, 26), {}, 2),
        (box(32, 10, 50, 20), {"is_survey": True}, 2),
    ],
)
def test_outlines_that_stop_at_the_edge_are_joined_if_they_line_up(right, how, count):
    assert len(whole(join(four([box(10, 10, 32, 20), right], **how)))) == count


def test_a_side_that_crosses_at_a_shallow_angle_may_miss_by_much():
    left = Polygon([(10, 2), (32, 2), (32, 22), (30, 12), (10, 12)])
    right = Polygon([(32, 2), (50, 2), (50, 30), (34, 30), (32, 16)])
    assert len(whole(join(four([left, right])))) == 1


@pytest.mark.parametrize(("draws_on", "count"), [(True, 2), (False, 1)])
def test_an_annotator_who_draws_on_into_the_margin_stops_only_where_a_field_ends(draws_on, count):
    fields = [box(10, 10, 32, 20), box(32, 10, 50, 20)]
    labels = [label(n, 0, fields, as_drawn=[fields[n]], draws_on=draws_on) for n in (0, 1)]
    assert len(whole(join(labels))) == count


@pytest.mark.parametrize(("brighter", "count"), [(0, 1), (500, 2)])
def test_a_line_in_the_imagery_keeps_neighbours_apart(brighter, count):
    bands = np.random.default_rng(0).normal(1000, 20, (8, 64, 64)).astype(np.float32)
    bands[:, :, 32:] += brighter
    chip = Chip(1, Grid(CRS, Affine.identity(), 64), bands, np.ones((64, 64), bool))
    fields = [box(10, 10, 32, 24), box(32, 10, 50, 24)]
    assert len(whole(join(four(fields, read_with_margin=lambda: chip)))) == count


def test_a_join_never_erases_a_line_that_someone_drew():
    halves = [box(10, 10, 40, 18), box(10, 18, 40, 24)]
    labels = [label(0, 0, halves, margin=4), label(1, 0, [box(20, 10, 50, 24)], margin=4)]
    assert whole(join(labels)) == [(10, 10, 50, 24), (10, 18, 32, 24)]


@pytest.mark.parametrize("how", [{}, {"margin": 4}, {"is_survey": True}])
def test_a_field_that_runs_out_is_cut_and_not_whole(how):
    checked = join([label(0, 0, [box(10, 10, 50, 20)], **how)])
    assert (checked.fields[0].bounds, checked.is_whole[0]) == ((10, 10, 32, 20), False)


def test_a_later_label_replaces_an_earlier_one_only_in_its_own_area():
    first = label(0, 0, [box(2, 2, 10, 10), box(20, 2, 30, 10)], made_on="2026-01-01")
    second = label(0, 0, [box(18, 2, 28, 12)], known=box(16, 0, 32, 16), made_on="2026-02-02")
    checked = join([first, second])
    days = {
        field.bounds: day for field, day in zip(checked.fields, checked.checked_on, strict=True)
    }
    assert days == {(2, 2, 10, 10): "2026-01-01", (18, 2, 28, 12): "2026-02-02"}
    assert shapely.area(checked.areas).sum() == 32 * 32


def test_fields_of_one_file_that_overlap_no_longer_do():
    checked = join([label(0, 0, [box(2, 2, 20, 10), box(16, 2, 26, 10)], is_survey=True)])
    assert whole(checked) == [(2, 2, 16, 10), (16, 2, 26, 10)]


def laid(model, *fields):
    checked = join([label(0, 0, fields, is_survey=True)])
    result = lay_over(np.array(model, object), checked, min_area=10)
    rows = zip(result.outlines, result.checked_shares, strict=True)
    return sorted((tuple(np.round(field.bounds, 2)), round(share, 2)) for field, share in rows)


def test_the_model_completes_a_field_without_a_seam():
    assert laid([box(12, 10, 52, 20)], box(12, 10, 99, 20)) == [((12, 10, 52, 20), 0.5)]


def test_checked_ground_without_a_field_has_none():
    assert laid([box(5, 5, 15, 15), box(20, 5, 40, 15)]) == [((32, 5, 40, 15), 0)]


def test_the_rim_that_a_models_field_leaves_is_dropped():
    assert laid([box(10, 5, 34, 25)], box(10, 5, 30, 25)) == [((10, 5, 30, 25), 1)]


@pytest.mark.parametrize("seed", range(6))
def test_any_fields_cut_into_chips_come_back_and_the_layer_has_no_overlap(seed):
    rng = np.random.default_rng(seed)

    def landscape():
        cells = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, 128, (40, 2))))
        return shapely.get_parts(cells) & box(1, 1, 127, 127)

    truth = landscape()
    cells = [(col, row) for col in range(4) for row in range(4) if rng.random() < 0.7]
    how = [{"margin": 4}, {"is_survey": True}][seed % 2]
    checked = join([label(*cell, list(truth), **how) for cell in cells])
    area = shapely.union_all(checked.areas)
    for field in truth[shapely.within(truth, area)]:
        assert shapely.area(checked.fields[checked.is_whole] ^ field).min() < 0.01
    layer = lay_over(landscape(), checked, min_area=0).outlines
    assert shapely.is_valid(layer).all()
    assert shapely.area(layer).sum() == pytest.approx(shapely.union_all(layer).area, rel=1e-3)
