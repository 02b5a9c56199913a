"""Figures describe the layer that `predict` writes, and any other layer alike."""

import geopandas as gpd
import numpy as np
import pytest
from shapely import box

from alearn import AlearnError
from alearn.evaluation.whole_fields import FieldMatches, TrueFields
from tests.helpers import CRS, check, ground, layer_of, write_layer
from tests.servers import Files, serving

IMAGERY = box(-100, -100, 100, 100)


def counted(true, predicted, are_whole=True):
    """Matched, false and missed fields of a chip of 10 px."""
    truth = TrueFields.of(true, are_whole, np.zeros((10, 10), np.uint8), IMAGERY)
    return np.sum(FieldMatches.of(truth, predicted, 0).by_size(1), axis=0).tolist()


def test_a_field_that_swallows_others_beyond_the_chip_is_wrong():
    assert counted([box(2, 2, 10, 8)], [box(2, 2, 42, 8)]) == [0, 0.2, 1]


def test_a_field_counts_by_its_share_on_the_chip():
    assert counted([box(6, 2, 22, 8)], [box(6, 2, 21, 8)]) == [0.25, 0, 0]


def test_a_field_that_was_drawn_only_on_the_chip_is_compared_there():
    assert counted([box(6, 2, 10, 8)], [box(6, 2, 42, 8)], are_whole=False) == [0.5, 0, 0]


def test_fields_are_counted_by_size():
    truth = TrueFields.of([box(0, 0, 2, 2), box(3, 0, 4, 1)], True, np.zeros((10, 10)), IMAGERY)
    matches = FieldMatches.of(truth, [box(0, 0, 2, 2), box(5, 5, 10, 10)], 0)
    assert matches.by_size(3000)[:3] == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


RIGHT = ground(100, 116, 120, 124)
SWALLOWED = [ground(left, 100, left + 20, 110) for left in (36, 56, 76, 96)]


@pytest.fixture
def measured(painted_with, tmp_path):
    """On the test chip the model has one field right, and has joined one with three others."""
    workspace = painted_with(RIGHT, *SWALLOWED)
    workspace.select(
        "random", 1, holdout=2, within=write_layer(tmp_path / "w.gpkg", [ground(9, 9, 20, 20)])
    )
    workspace.import_(write_layer(tmp_path / "truth.gpkg", [RIGHT, *SWALLOWED]), complete=True)
    return workspace


def row_of(evaluation, model="base"):
    (row,) = (row for row in evaluation.rows if (row.set, row.model) == ("test", model))
    return row


def test_the_figures_are_those_of_the_written_layer(measured, tmp_path):
    assert row_of(measured.evaluate("chips")).object_f1 == 1
    layer_of(measured, model_only=True)
    evaluation = measured.evaluate(layer=tmp_path / "layer.gpkg")
    for row in (row_of(evaluation), row_of(evaluation, "layer.gpkg")):
        assert (row.object_recall, row.object_precision) == pytest.approx((0.5, 0.8), abs=0.01)
        assert row.right_farmland == pytest.approx(160 / 360)
    assert row_of(evaluation, "layer.gpkg").round is None

    layer_of(measured)
    assert "compared with itself" in measured.evaluate(layer=tmp_path / "layer.gpkg").notes[-1]


def test_checked_fields_count_only_for_their_hectares(measured):
    # Three of 16 chips are checked, with 360 px of fields. The other 13 are taken to be alike.
    layer = measured.evaluate().layer
    assert layer.checked == pytest.approx(1 / 14)
    assert layer.right_farmland == pytest.approx(1 / 14 + 13 / 14 * 160 / 360)
    assert "48% of the farmland lies in right fields" in measured.report().read_text("utf-8")

    check(measured, [RIGHT, *SWALLOWED], ground(0, 0, 128, 128), complete=True)
    assert measured.evaluate().layer.right_farmland == pytest.approx(1)
    farmland = measured.predict(out=measured.root / "f.gpkg").farmland
    assert (farmland.hectares, farmland.interval) == (9.6, (9.6, 9.6))


def test_a_large_geoparquet_is_read_only_where_it_is_needed(measured, tmp_path):
    far = [ground(1000 + n, n % 97, 1001 + n, 99) for n in range(20_000)]
    table = gpd.GeoDataFrame(geometry=[RIGHT, *SWALLOWED, *far], crs=CRS).to_crs(4326)
    table.to_parquet(tmp_path / "world.parquet", write_covering_bbox=True, row_group_size=1000)
    sent = []

    class Counting(Files):
        def answer(self, status, body=b"", **headers):
            sent.append(len(body) * (self.command == "GET"))
            super().answer(status, body, **headers)

    with serving(Counting, folder=tmp_path) as server:
        evaluation = measured.evaluate(layer=f"{server.url}/world.parquet?token=secret")
        with pytest.raises(AlearnError, match=r"none\.parquet cannot be read"):
            measured.evaluate(layer=f"{server.url}/none.parquet?token=secret")
    assert row_of(evaluation, "world.parquet").object_f1 == pytest.approx(1)
    assert sum(sent) < (tmp_path / "world.parquet").stat().st_size / 5


def test_a_layer_of_another_place_is_refused(measured, tmp_path):
    with pytest.raises(AlearnError, match="has no polygon on the labelled held-out chips"):
        measured.evaluate(layer=write_layer(tmp_path / "far.gpkg", [ground(900, 0, 910, 10)]))
