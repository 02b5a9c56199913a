"""What people check reaches the layer."""

from datetime import UTC, datetime

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from alearn import AlearnError, Workspace
from alearn.imagery.chip import INTERIOR, UNKNOWN
from alearn.states import Split
from tests import exports
from tests.helpers import (
    check,
    execute,
    grid,
    ground,
    layer_of,
    pixel_bounds,
    pixels_of,
    sets_of,
    write_layer,
    write_raster,
)
from tests.migrations.test_formats import unpacked
from tests.models import painted

SEEN = [ground(10, 10, 50, 20), ground(80, 40, 100, 60)]
DRAWN = grid().to_crs(shapely.Polygon([(12, 24), (50, 22), (55, 47), (14, 41)]))
FARM = ground(4, 4, 60, 56)


def of_source(layer, source):
    return layer[layer["source"] == source]


def test_a_farm_replaces_the_models_fields_until_it_is_withdrawn(painted_with, tmp_path):
    workspace = painted_with(*SEEN)
    before = layer_of(workspace)
    assert pixel_bounds(before.geometry) == pixel_bounds(SEEN)
    assert check(workspace, [DRAWN], FARM).chips == 4

    layer = layer_of(workspace)
    (checked,) = of_source(layer, "checked").itertuples()
    assert checked.geometry.normalize() == DRAWN.normalize()
    assert (checked.checked_on, checked.probability) == (datetime.now(UTC).date().isoformat(), 1)
    assert pixel_bounds(of_source(layer, "model").geometry) == pixel_bounds(SEEN[1:])
    assert layer["model"].isna().tolist() == layer["checked_on"].notna().tolist()
    assert sorted(layer["determination:method"]) == ["auto-imagery", "manual"]

    assert layer_of(workspace, model_only=True).equals(before)
    assert pixels_of(workspace.predict(out=tmp_path / "c.tif").path)[0, 15, 30] == INTERIOR
    workspace.withdraw_labels(from_=tmp_path / "fields.gpkg")
    assert layer_of(workspace).equals(before)


def test_a_field_that_leaves_the_checked_area_is_completed_and_not_called_checked(painted_with):
    workspace = painted_with(SEEN[0])
    check(workspace, [ground(6, 10, 90, 20)], ground(2, 2, 30, 30))
    layer = layer_of(workspace)
    assert (pixel_bounds(layer.geometry), list(layer["source"])) == ([(6, 10, 50, 20)], ["model"])


def test_two_farms_on_one_chip_are_both_mapped_and_trained_on(painted_with, tmp_path):
    workspace = painted_with()
    check(workspace, [ground(2, 2, 10, 10), ground(2, 20, 9, 28)], ground(0, 0, 12, 12))
    check(workspace, [ground(20, 20, 28, 28)], ground(18, 18, 30, 30), name="second")
    assert pixel_bounds(layer_of(workspace).geometry) == [(2, 2, 10, 10), (20, 20, 28, 28)]
    with sets_of(workspace) as sets:
        (example,) = sets.of(Split.TRAIN)
    assert np.sum(example.truth != UNKNOWN) == 2 * 12 * 12
    assert example.truth[5, 5] == example.truth[24, 24] == INTERIOR

    workspace.withdraw_labels(from_=tmp_path / "fields.gpkg")
    assert pixel_bounds(layer_of(workspace).geometry) == [(20, 20, 28, 28)]


def test_a_part_of_a_chip_leaves_its_task_waiting_and_corrects_its_label(painted_with, tmp_path):
    workspace = painted_with()
    workspace.select(
        "random", 1, holdout=0, within=write_layer(tmp_path / "w.gpkg", [ground(9, 9, 20, 20)])
    )
    assert check(workspace, [ground(2, 2, 10, 10)], ground(0, 0, 12, 12)).waiting == 1
    survey = write_layer(tmp_path / "all.gpkg", [ground(3, 3, 9, 9), ground(20, 20, 28, 28)])
    assert workspace.import_(survey).waiting == 0
    assert pixel_bounds(layer_of(workspace).geometry) == [(3, 3, 9, 9), (20, 20, 28, 28)]
    check(workspace, [ground(21, 21, 27, 27)], ground(18, 18, 30, 30))
    assert pixel_bounds(layer_of(workspace).geometry) == [(3, 3, 9, 9), (21, 21, 27, 27)]


def test_a_corrected_map_is_taken_wherever_it_is_done(painted_with, tmp_path):
    workspace = painted_with(*SEEN)
    layer_of(workspace)
    done = write_layer(tmp_path / "done.gpkg", [ground(70, 30, 110, 70)])
    workspace.import_(tmp_path / "layer.gpkg", done=done)
    assert pixel_bounds(of_source(layer_of(workspace), "checked").geometry) == pixel_bounds(
        SEEN[1:]
    )


def test_the_strip_that_no_chip_covers_can_be_checked_and_pooled(painted_with, base, tmp_path):
    workspace = painted_with(size=150)
    field = ground(120, 10, 146, 20)
    check(workspace, [field], ground(116, 4, 149, 26))
    assert layer_of(workspace).geometry[0].equals(field)
    with sets_of(workspace) as sets:
        assert [label.chip_id for label in sets.of(Split.TRAIN).labels] == [4]

    other = Workspace.init(tmp_path / "other", base=base, chip_size=32)
    other.add(tmp_path / "painted.tif")
    other.add(workspace.root)
    assert layer_of(other).geometry[0].equals(field)


def test_outlines_that_nobody_submitted_are_not_checked(painted_with, tmp_path):
    workspace = painted_with(*SEEN)
    workspace.select("random", 14, holdout=0)
    workspace.qgis()
    submitted = exports.region([[10, 10], [50, 10], [50, 50], [10, 50]])
    skipped = exports.annotation(2, was_cancelled=True)
    exports.pull(workspace, {9: [exports.annotation(1, submitted, by=7)], 1: [skipped]})
    layer = layer_of(workspace)
    assert pixel_bounds(of_source(layer, "checked").geometry) == [(3, 67, 16, 80)]
    assert list(layer["checked_on"].dropna()) == ["2026-01-01"]
    assert len(of_source(layer, "model")) == 2


@pytest.fixture
def two_years(painted_with, tmp_path):
    """The model sees one field in 2023, and a second one as well in 2024."""
    workspace = painted_with(SEEN[0], year=2023)
    workspace.add(write_raster(tmp_path / "later.tif", painted(SEEN, 128)), year=2024)
    return workspace


def test_only_labels_of_the_mapped_year_count(two_years, tmp_path):
    with pytest.raises(AlearnError, match="Choose one with --year"):
        check(two_years, [DRAWN], FARM)
    check(two_years, [DRAWN], FARM, year=2023)
    counts = [len(of_source(layer_of(two_years, year=year), "checked")) for year in (2023, 2024)]
    assert counts == [1, 0]
    undated = write_raster(tmp_path / "undated.tif", painted(SEEN, 128) + 1)
    assert two_years.predict(undated, out=tmp_path / "u.gpkg").checked == 0
    assert two_years.predict(undated, year=2023, out=tmp_path / "d.gpkg").checked == 1


def test_change_follows_checked_fields(two_years, tmp_path):
    def new_and_lost(**options):
        out = tmp_path / "change.gpkg"
        changed = two_years.change(years=[2023, 2024], out=out, overwrite=True, **options)
        return round(changed.changes["new"]), round(changed.changes["lost"]), changed

    assert new_and_lost()[:2] == (4, 0)
    check(two_years, SEEN[1:], ground(70, 30, 110, 70), year=2023)  # the model had missed it
    assert new_and_lost()[:2] == (0, 0)
    assert new_and_lost(model_only=True)[:2] == (4, 0)

    unseen = ground(10, 70, 40, 90)
    check(two_years, [unseen], unseen.buffer(40), year=2024, name="later")
    assert new_and_lost()[:2] == (0, 0)  # the model may have missed it in both years
    check(two_years, SEEN[1:], unseen.buffer(40), year=2023)
    new, lost, changed = new_and_lost()
    (field,) = changed.to_frame().itertuples()
    assert (new, lost, field.source, field.geometry.equals(unseen)) == (6, 0, "checked", True)


@pytest.mark.parametrize("archive", ["0001-rounds.tar.xz", "0004-rounds.tar.xz"])
def test_the_labels_of_an_older_workspace_reach_the_layer(archive, tmp_path):
    checked = of_source(layer_of(unpacked(archive, tmp_path)), "checked")
    assert {(6, 6, 26, 26), (38, 6, 58, 26)} <= set(pixel_bounds(checked.geometry))


def test_labels_that_were_stored_in_pieces_are_joined(painted_with):
    workspace = painted_with()
    check(workspace, [DRAWN], FARM)
    execute(workspace, "update label set whole_fields = null")
    (field,) = of_source(layer_of(workspace), "checked").geometry
    assert (len(field.exterior.coords), field.hausdorff_distance(DRAWN) < 1e-6) == (5, True)


def test_bahias_survey_is_in_the_layer(sample_data, base, tmp_path):
    bahia = sample_data / "bahia"
    workspace = Workspace.init(tmp_path / "w", base=base, chip_size=64)
    workspace.add(window_a=bahia / "window_a.tif", window_b=bahia / "window_b.tif")
    with rasterio.open(bahia / "window_a.tif") as raster:
        done, crs = shapely.box(*raster.bounds).centroid.buffer(19_000), raster.crs
    done_file = write_layer(tmp_path / "done.gpkg", [done], crs)
    workspace.import_(bahia / "fields.gpkg", done=done_file, unknown=bahia / "unknown.gpkg")
    layer = layer_of(workspace)
    survey = gpd.read_file(bahia / "fields.gpkg").to_crs(crs).explode().make_valid()
    checked = of_source(layer, "checked").geometry
    best = [
        (checked.intersection(f).area / checked.union(f).area).max()
        for f in survey[survey.within(done)]
    ]
    assert len(best) > 150
    assert np.mean(np.array(best) > 0.95) >= 0.98
    assert layer.area.sum() / layer.union_all().area < 1.005
