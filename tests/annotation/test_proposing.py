"""Tests the shipped click model on a chip with three obvious fields."""

import numpy as np
import pytest
import shapely

from alearn.annotation.click_model import segment
from alearn.annotation.proposing import Canvas, Seed
from alearn.labels.masks import to_mask
from alearn.labels.outlines import Outlines
from tests.helpers import chip_of, grid, noise

LEFT, RIGHT = shapely.box(20, 20, 50, 60), shapely.box(50, 20, 80, 60)
LARGE = shapely.box(90, 70, 240, 240)
ACCEPTABLE_IOU = 0.75
"""The IoU at which the benchmark takes a proposal."""


@pytest.fixture(scope="module")
def chip():
    bands = noise(height=256, width=256) / 100 + 500
    for field, tone in ((LEFT, 1500), (RIGHT, 2500), (LARGE, 2000)):
        left, top, right, bottom = map(int, field.bounds)
        bands[:, top:bottom, left:right] += tone
    return chip_of(bands)


@pytest.fixture(scope="module")
def canvas(chip):
    fields = tuple(map(grid(256).to_crs, (LEFT, RIGHT, LARGE)))
    probabilities = np.eye(3)[to_mask(Outlines(fields), grid(256), 2)].transpose(2, 0, 1)
    return Canvas.of(chip, (0.85 * probabilities + 0.05).astype("float32"))


def iou(one, other):
    return (one & other).area / (one | other).area


@pytest.mark.parametrize("field", [LEFT, RIGHT])
def test_a_click_or_a_box_gives_the_field(canvas, field):
    clicked = canvas.propose(segment, [Seed(*field.centroid.coords[0])], None, [])
    boxed = canvas.propose(segment, [], field.buffer(1, join_style="mitre"), [])
    assert min(iou(clicked, field), iou(boxed, field)) > ACCEPTABLE_IOU


def test_a_very_large_field_takes_a_box(canvas):
    assert (
        iou(canvas.propose(segment, [], LARGE.buffer(1, join_style="mitre"), []), LARGE)
        > ACCEPTABLE_IOU
    )


def test_a_proposal_shares_its_edge_with_a_neighbour(canvas):
    neighbour = shapely.box(20, 20, 53.3, 60)
    proposal = canvas.propose(segment, [Seed(65, 40)], None, [neighbour])
    assert (proposal & neighbour).area < 0.5
    assert (proposal.buffer(0.06) & neighbour.exterior).length > 35


def test_an_outline_under_the_click_is_ignored(canvas):
    assert (
        iou(canvas.propose(segment, [Seed(65, 40)], None, [LEFT | RIGHT]), RIGHT) > ACCEPTABLE_IOU
    )


def test_the_imagery_alone_is_enough_before_there_is_a_model(chip):
    assert iou(Canvas.of(chip).propose(segment, [Seed(65, 40)], None, []), RIGHT) > ACCEPTABLE_IOU


def test_a_box_in_which_the_model_finds_nothing_is_the_outline(canvas):
    def finds_nothing(layers):
        return np.zeros(layers.shape[1:], bool)

    assert (
        canvas.propose(finds_nothing, [], LEFT | RIGHT, [shapely.box(20, 20, 30, 60)]).area == 2000
    )


def test_a_correction_only_adds_or_only_removes(canvas):
    half = shapely.box(20, 20, 50, 40)
    grown = canvas.correct(segment, half, [Seed(35, 30), Seed(35, 52)], None, [RIGHT])
    assert grown.buffer(0.06).contains(half)
    assert iou(grown, LEFT) > ACCEPTABLE_IOU
    both = LEFT | RIGHT
    cut_back = canvas.correct(segment, both, [Seed(35, 40), Seed(65, 40, False)], None, [])
    assert both.buffer(0.06).contains(cut_back)
    assert iou(cut_back, LEFT) > ACCEPTABLE_IOU
