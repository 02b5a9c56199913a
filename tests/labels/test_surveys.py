"""A survey labels only the area and the year that are stated or unambiguous."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from alearn import AlearnError, Workspace
from alearn.labels.surveys import Layer
from tests.helpers import (
    contents,
    counting,
    grid,
    ground,
    labels_of,
    noise,
    query,
    write_layer,
    write_raster,
)
from tests.models import painted


def fields_on(chips, inset=60):
    return [shapely.box(*chip.bounds).buffer(-inset) for chip in chips]


def in_queue_order(workspace, chips):
    ranks = dict(query(workspace, "select chip_id, rank from pick"))
    return sorted(chips, key=lambda chip: ranks[chip.id])


@pytest.fixture
def chips(empty, splits, tmp_path):
    """All 64 chips wait, of which 16 are held out. There is no land cover."""
    empty.add(write_raster(tmp_path / "s.tif", noise(8, 256, 256)), splits=splits)
    return in_queue_order(empty, empty.select("random", 48).chips)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (lambda chips: chips[:1], "63 chips"),
        (lambda chips: chips[::2], "32 chips"),
        (lambda chips: chips[:52], "follow one another"),
        (lambda chips: chips[:20] + chips[30:], "follow one another"),
        (
            lambda chips: [c for c in chips if c.bounds[0] < 501_900],
            "outside the area of its fields",
        ),
    ],
)
def test_a_partial_survey_empties_nothing(empty, chips, tmp_path, part, cause):
    path = write_layer(tmp_path / "f.gpkg", fields_on(part(chips)))
    before = contents(empty)
    cloud = write_layer(tmp_path / "cloud.gpkg", [shapely.box(*chips[0].bounds).buffer(-99)])
    with pytest.raises(AlearnError, match=f"{cause}.*--complete.*--done.*--presence-only"):
        empty.import_(path, unknown=cloud)
    assert contents(empty) == before
    assert empty.import_(path, complete=True).empty == 64 - len(part(chips))


def test_a_survey_that_leaves_out_the_held_out_chips_is_refused(empty, tmp_path):
    empty.add(write_raster(tmp_path / "s.tif", noise(8, 320, 320)))
    chips = empty.select("random", 60, holdout=20).chips
    with pytest.raises(AlearnError, match="held-out chips"):
        empty.import_(write_layer(tmp_path / "f.gpkg", fields_on(chips[:60])))


def test_scattered_empty_chips_need_no_option(empty, chips, tmp_path):
    surveyed = [chip for chip in chips if chip.id % 5]
    imported = empty.import_(write_layer(tmp_path / "f.gpkg", fields_on(surveyed)))
    assert (imported.chips, imported.empty) == (64, 12)


def test_empty_chips_without_farmland_in_the_land_cover_need_no_option(base, tmp_path):
    cover = np.full((1, 32, 256), 3, "uint8")
    cover[..., :64] = 39
    workspace = Workspace.init(
        tmp_path / "w", base=base, chip_size=32, landcover=write_raster(tmp_path / "c.tif", cover)
    )
    imagery = write_raster(tmp_path / "s.tif", noise(8, 32, 256))
    for partial in (ground(4, 4, 20, 20), ground(200, 4, 220, 20)):
        with pytest.raises(AlearnError, match="may be a partial survey"):
            workspace.add(imagery, fields=write_layer(tmp_path / "f.gpkg", [partial]))
    complete = write_layer(tmp_path / "f.gpkg", [ground(4, 4, 60, 20)])
    assert workspace.add(imagery, fields=complete).labelled == 8


def test_bahias_survey_imports_in_one_step_with_its_unknown_areas(sample_data, tmp_path):
    data = sample_data / "bahia"
    workspace = Workspace.init(tmp_path, base="imagenet:resnet18", chip_size=64)
    workspace.add(window_a=data / "window_a.tif", window_b=data / "window_b.tif")
    workspace.select("random", 30)
    imported = workspace.import_(data / "fields.gpkg", unknown=data / "unknown.gpkg")
    assert (imported.chips, imported.waiting, imported.empty > 15) == (72, 0, True)


def test_a_correction_that_omits_a_chips_fields_does_not_wipe_them_out(empty, chips, tmp_path):
    empty.import_(write_layer(tmp_path / "f.gpkg", fields_on(chips)))
    with pytest.raises(AlearnError, match=rf"1 chip \({chips[0].id}\) whose labels have fields"):
        empty.import_(write_layer(tmp_path / "f.gpkg", fields_on(chips[1:])))


def test_another_file_replaces_held_out_labels_only_if_it_is_meant_to(empty, chips, tmp_path):
    empty.import_(write_layer(tmp_path / "f.gpkg", fields_on(chips)))
    other = write_layer(tmp_path / "other.gpkg", fields_on(chips, 80))
    with pytest.raises(AlearnError, match="would replace the val and test labels of 16 chips"):
        empty.import_(other)
    assert len(empty.import_(other, complete=True).replaced) == 64


def test_importing_a_survey_again_does_not_restore_its_withdrawn_labels(empty, chips, tmp_path):
    path = write_layer(tmp_path / "f.gpkg", fields_on(chips))
    empty.import_(path)
    empty.withdraw_labels(chip=5)
    assert (empty.import_(path).changed, 5 in counting(empty)) == (0, False)
    gpd.read_file(path).to_crs(4326).to_file(path)
    assert empty.import_(path).waiting == 1
    empty.withdraw_labels(from_=path)
    assert empty.import_(path).changed == 64


@pytest.fixture
def two_years(empty, tmp_path):
    """Chip 1, of 2023, was labelled in round 1. Chip 2 waits on the same ground, in 2024."""
    for year in (2023, 2024):
        empty.add(write_raster(tmp_path / f"{year}.tif", noise(seed=year)), year=year)
        empty.select("random", 1)
        if year == 2023:
            empty.import_(write_layer(tmp_path / "2023.gpkg", [ground(2, 2, 12, 12)]))
            empty.cancel()
    return empty


@pytest.mark.parametrize("is_done_drawn", [False, True])
def test_an_area_with_two_years_needs_the_year_though_only_one_waits(
    two_years, tmp_path, is_done_drawn
):
    done = write_layer(tmp_path / "d.gpkg", [ground(-1, -1, 33, 33)]) if is_done_drawn else None
    corrected = write_layer(tmp_path / "corrected.gpkg", [ground(2, 2, 22, 22)])
    with pytest.raises(AlearnError, match=r"chips of 2023 and 2024.*--year"):
        two_years.import_(corrected, done=done)
    assert two_years.import_(corrected, done=done, year=2023).replaced == [1]
    assert (list(labels_of(two_years).area), list(counting(two_years))) == ([40_000], [1])


def test_a_column_may_state_the_year(two_years, tmp_path):
    def survey(year):
        return write_layer(tmp_path / "f.gpkg", [ground(2, 2, 22, 22)], year=[year])

    with pytest.raises(AlearnError, match="is given as 2019"):
        two_years.import_(survey(2019))
    with pytest.raises(AlearnError, match="says 2023, and --year says 2024"):
        two_years.import_(survey(2023), year=2024)
    assert two_years.import_(survey(2024)).labelled == [2]


def test_of_a_survey_of_several_years_only_one_is_taken(two_years, tmp_path):
    both = [ground(2, 2, 22, 22), ground(2, 2, 12, 12)]
    path = write_layer(tmp_path / "f.gpkg", both, year=[2023, 2024])
    with pytest.raises(AlearnError, match="holds several years"):
        two_years.import_(path)
    two_years.import_(path, year=2024)
    assert list(labels_of(two_years, round=2).area) == [10_000]


def test_the_models_own_map_is_no_survey(workspace, tmp_path):
    workspace.select("random", 4)
    with pytest.raises(AlearnError, match="only predictions until they are checked"):
        workspace.import_(workspace.predict(out=tmp_path / "map.gpkg").path)


def test_a_forest_that_the_model_sees_is_no_gap_in_a_survey(empty, tmp_path):
    fields = [ground(x + 6, 6, x + 26, 26) for x in (0, 32)]
    imagery = write_raster(tmp_path / "s.tif", painted(fields, 128))
    assert empty.add(imagery, fields=write_layer(tmp_path / "f.gpkg", fields)).labelled == 16


def test_fields_that_touch_stay_apart_when_they_are_one_feature(tmp_path):
    collected = shapely.MultiPolygon([ground(0, 0, 4, 4), ground(4, 0, 8, 4)])
    assert (
        len(Layer.read(write_layer(tmp_path / "f.gpkg", [collected]), "fields").around(grid())) == 2
    )


def test_a_dissolved_survey_is_cut_as_its_parts_are_and_only_near_the_chip(tmp_path):
    parts = [ground(x, y, x + 3, y + 3) for x in range(0, 400, 4) for y in range(0, 40, 4)]
    apart, dissolved = (
        Layer.read(write_layer(tmp_path / "f.gpkg", shapes), "fields")
        for shapes in (parts, [shapely.MultiPolygon(parts)])
    )
    assert dissolved.around(grid()) == apart.around(grid())
    between = ground(-1, -1, 401, 41) - shapely.MultiPolygon(parts)
    (near,) = (
        Layer.read(write_layer(tmp_path / "u.gpkg", [between]), "fields").near(grid()).values()
    )
    assert shapely.get_num_coordinates(near) < shapely.get_num_coordinates(between) / 10
    assert (near & grid().footprint).area == (64 - 4 * 9) * 100
