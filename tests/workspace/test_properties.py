"""Seeded properties of coordinates, masks, matching and merging."""

import numpy as np
import pytest
import shapely
import torch
from affine import Affine
from scipy import ndimage

from alearn.evaluation.counts import count
from alearn.gestures.editing import resolve, to_regions
from alearn.imagery.chip import Grid
from alearn.labels.masks import to_mask
from alearn.labels.outlines import Outlines
from connectors.geometry import EQUAL_AREA, reproject
from merging import merge
from tests.helpers import grid


@pytest.fixture(params=range(10))
def rng(request):
    return np.random.default_rng(request.param)


def convex(rng):
    return shapely.multipoints(rng.uniform(2, 62, (7, 2))).convex_hull


@pytest.mark.parametrize(
    ("crs", "x", "y", "pixel"), [("EPSG:32721", 3e5, 8e6, 10), ("EPSG:4326", 170, -45, 1e-4)]
)
def test_coordinates_survive_a_round_trip(rng, crs, x, y, pixel):
    turn, stretch = (
        Affine.rotation(rng.uniform(0, 360)),
        Affine.scale(pixel, -pixel * rng.uniform(1, 2)),
    )
    own, field = Grid(crs, Affine.translation(x, y) @ turn @ stretch, 64), convex(rng)
    offered = to_regions([field], 64)
    (placed,) = resolve(offered, offered, own, 1).fields
    back = reproject(reproject(placed, crs, EQUAL_AREA), EQUAL_AREA, crs)
    assert own.to_pixels(back).hausdorff_distance(field) < 1e-3


def test_a_fields_area_lies_between_its_interior_and_its_whole_mask(rng):
    field = convex(rng)
    mask = to_mask(Outlines((grid().to_crs(field),)), grid(64), 1)
    assert np.sum(mask == 1) <= field.area <= np.sum(mask > 0)
    assert not (ndimage.binary_dilation(mask == 1) & (mask == 0)).any()


def test_matching_equals_comparing_every_pair(rng):
    truth = (rng.random((8, 8)) < 0.4).repeat(3, 0).repeat(3, 1)
    predicted = truth ^ (rng.random(truth.shape) < 0.15)
    ours, theirs = (
        [n == i + 1 for i in range(k)] for n, k in map(ndimage.label, (truth, predicted))
    )
    hits = sum((a & b).sum() / (a | b).sum() > 0.5 for a in ours for b in theirs)
    counts = count(truth.astype("uint8"), predicted.astype("uint8"), 0)
    assert counts[6:9] == (hits, len(theirs) - hits, len(ours) - hits)


def test_a_merge_ignores_order_repeats_and_the_base_itself(rng):
    base, *tuned = ({"w": torch.from_numpy(rng.normal(size=50))} for _ in range(4))
    merged = merge(base, tuned, scale := rng.random())["w"]
    assert merged.equal(merge(base, [*tuned[::-1], base, tuned[1]], scale)["w"])
    largest = torch.stack([abs(each["w"] - base["w"]) for each in tuned]).amax(0)
    torch.testing.assert_close(abs(merged - base["w"]), scale * largest)
