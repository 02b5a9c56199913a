"""New, lost, split and joined fields, on cases that can be worked out on paper."""

import geopandas as gpd
import pytest

from alearn.imagery.mosaic import Mosaic
from alearn.maps.field_changes import describe
from tests.helpers import CRS, TRANSFORM, ground

GRID = Mosaic(CRS, TRANSFORM, 100, 100, ())
WHOLE = [ground(0, 0, 40, 10)]
HALVES = [ground(0, 0, 20, 10), ground(20, 0, 40, 10)]


def year(outlines, to_background=0.0, to_boundary=0.0):
    return gpd.GeoDataFrame(geometry=outlines, crs=CRS).assign(
        to_background=to_background, to_boundary=to_boundary, replaced=3
    )


def changes(earlier, later):
    described = describe(earlier, later, GRID, 4000)
    return [
        list(zip(fields["change"].fillna(""), fields["change_ha"], strict=True))
        for fields in described
    ]


def test_a_new_boundary_splits_a_field_and_a_lost_one_joins_two():
    whole = year(WHOLE, to_boundary=10 / 400)
    assert changes(whole, year(HALVES)) == [[("split", 4)], [("split", 2)] * 2]
    assert changes(year(HALVES), whole) == [[("joined", 2)] * 2, [("joined", 4)]]


def test_a_weak_new_boundary_does_not_split_a_field():
    assert changes(year(WHOLE, to_boundary=4 / 400), year(HALVES)) == [[("", 0)], [("", 0)] * 2]


@pytest.mark.parametrize(
    ("to_background", "expected"), [(1, ("new", 4)), (0.25, ("new", 1)), (0.05, ("", 0))]
)
def test_the_part_of_a_field_that_is_new(to_background, expected):
    assert changes(year([]), year(WHOLE, to_background)) == [[], [expected]]
