"""Polygons to masks, and masks to polygons."""

import numpy as np
import pytest
import shapely
from affine import Affine

from alearn.gestures.editing import resolve, to_regions
from alearn.imagery.chip import INTERIOR, Grid
from alearn.labels.masks import to_mask
from alearn.labels.objects import regions
from alearn.labels.outlines import Outlines
from alearn.labels.tracing import (
    MAX_POLYGONS,
    MAX_VERTICES,
    trace,
    trace_for_editor,
    trace_to_offer,
)
from tests.helpers import drawing, grid, ground


def mosaic(seed, size=96, fields=25):
    """Fields of every shape and slant that tile the chip, some of them left out."""
    rng = np.random.default_rng(seed)
    cells = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, size, (fields, 2))))
    kept = [grid().to_crs(cell) for cell in cells.geoms if rng.random() < 0.8]
    return to_mask(Outlines(tuple(kept)), grid(size), 1 + seed % 2)


def test_ftw_recipe_with_an_unknown_area():
    outlines = Outlines((ground(1.5, 1.5, 5.5, 4.5),), (ground(0, 6, 3, 8),))
    expected = "........ .+++++.. .+###+.. .+###+.. .+++++.. ........ ???..... ???....."
    np.testing.assert_array_equal(to_mask(outlines, grid(), 1), drawing(expected))


def test_trazo_recipe_has_a_two_pixel_band():
    mask = to_mask(Outlines((ground(-9, -9, 4, 99),)), grid(), 2)
    np.testing.assert_array_equal(mask, drawing("###++... " * 8))


@pytest.mark.parametrize("width", [1, 2])
def test_the_chips_edge_is_no_boundary(width):
    cut, whole = ground(0, 0, 4.4, 8), ground(-9, -9, 4.4, 99)
    masks = [to_mask(Outlines((field,)), grid(), width) for field in (cut, whole)]
    np.testing.assert_array_equal(*masks)
    assert (masks[0][:, :3] == INTERIOR).all()


def test_neighbours_meet_in_the_middle_of_the_band():
    fields = trace(drawing("####+### " * 8), min_pixels=1)
    assert [field.bounds for field in fields] == [(0, 0, 4.5, 8), (4.5, 0, 8, 8)]


def test_a_sliver_goes_to_its_neighbours():
    fields = trace(drawing("###+#+## " * 8), min_pixels=9)
    assert [field.area for field in fields] == [36, 28]


@pytest.mark.parametrize("classes", ["........ ", "++++++++ ", "???????? "])
def test_no_interior_gives_no_fields(classes):
    assert trace_for_editor(drawing(classes * 8), 1) == []


@pytest.mark.parametrize("seed", range(8))
def test_an_accepted_prediction_survives_three_round_trips(seed):
    first = fields = trace_for_editor(mosaic(seed), 40)
    assert shapely.union_all(fields).area == pytest.approx(sum(shapely.area(fields)))
    for _ in range(3):
        offered = to_regions(fields, 96)
        mask = to_mask(resolve(offered, offered, grid(96), 40), grid(96), 1 + seed % 2)
        fields = trace_for_editor(mask, 40)
        assert len(fields) == regions(mask == INTERIOR, 40).max() == len(first)
        assert sum(shapely.area(fields)) == pytest.approx(sum(shapely.area(first)), rel=0.02)


def test_a_crowded_chip_is_capped():
    fields = trace_for_editor(mosaic(0, size=256, fields=500), 4)
    assert len(fields) == MAX_POLYGONS
    assert sum(len(region.points) for region in to_regions(fields, 256)) <= MAX_VERTICES


def test_a_field_that_its_mask_would_split_at_a_neck_is_offered_as_two():
    classes = np.zeros((32, 32), np.uint8)
    classes[4:14, 4:28] = classes[18:28, 4:28] = classes[14:18, 15:18] = 1
    assert len(trace_for_editor(classes, 10)) == 1
    assert len(trace_to_offer(classes, 10, grid(32), boundary_width=4)) == 2


@pytest.mark.parametrize("direction", ["to_pixels", "to_crs"])
def test_a_hairline_spike_that_rounding_closes_leaves_a_valid_shape(direction):
    place = Grid("EPSG:2154", Affine(6.7, 0, 521664.65, 0, -6.7, 6552915.25), 224)
    start, scale = (521700, 6.7**-2) if direction == "to_pixels" else (0, 6.7**2)
    for x in start + np.arange(10.0, 30):
        spike = [(x, 15), (np.nextafter(x, 0), 10)]
        field = shapely.Polygon([(x - 10, 0), (x, 0), *spike, (x - 10, 10)])
        moved = getattr(place, direction)(field)
        assert (field.is_valid, moved.is_valid) == (True, True)
        assert moved.area == pytest.approx(100 * scale)
