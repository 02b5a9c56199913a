"""What became of each field, on cases that can be worked out on paper."""

import geopandas as gpd
import pytest

from alearn.mapping.changes import describe
from alearn.mapping.mosaic import Mosaic
from tests.helpers import CRS, TRANSFORM, ground

GRID = Mosaic(CRS, TRANSFORM, 100, 100, ())
WHOLE = [ground(0, 0, 40, 10)]
HALVES = [ground(0, 0, 20, 10), ground(20, 0, 40, 10)]


def year(shapes, turned=0.0, lined=0.0):
    return gpd.GeoDataFrame(geometry=shapes, crs=CRS).assign(turned=turned, lined=lined, replaced=3)


def changes(earlier, later):
    described = describe(earlier, later, GRID, 4000)
    return [
        list(zip(fields["change"].fillna(""), fields["change_ha"], strict=True))
        for fields in described
    ]


def test_a_new_line_splits_and_a_lost_one_joins():
    lined = year(WHOLE, lined=10 / 400)
    assert changes(lined, year(HALVES)) == [[("split", 4)], [("split", 2)] * 2]
    assert changes(year(HALVES), lined) == [[("joined", 2)] * 2, [("joined", 4)]]


def test_a_line_that_only_wavers_is_no_split():
    assert changes(year(WHOLE, lined=4 / 400), year(HALVES)) == [[("", 0)], [("", 0)] * 2]


@pytest.mark.parametrize(
    ("turned", "expected"), [(1, ("new", 4)), (0.25, ("new", 1)), (0.05, ("", 0))]
)
def test_the_part_of_a_field_that_is_new(turned, expected):
    assert changes(year([]), year(WHOLE, turned)) == [[], [expected]]
