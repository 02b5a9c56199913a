"""The same area in two years."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely

from alearn import AlearnError, Workspace
from tests.helpers import (
    edit_settings,
    ground,
    noise,
    open_scene,
    pixels_of,
    query,
    shifted,
    write_layer,
    write_raster,
)

pytestmark = pytest.mark.xdist_group("years")  # so that its fixtures are made once

CLEARED = np.s_[96:160, 96:160]


@pytest.fixture(scope="module")
def years(tmp_path_factory, base, land, splits):
    """A square was forest in 2023, and is farmed in 2024. A stack of land cover agrees."""
    folder = tmp_path_factory.mktemp("years")
    later = pixels_of(land.imagery)
    earlier, wild = later.copy(), later[:, ~farmed(land)]
    earlier[:, *CLEARED] = wild[:, : 64 * 64].reshape(8, 64, 64)
    covers = np.full((2, 256, 256), 39, "uint8")
    covers[0, *CLEARED] = 3
    stack = write_raster(folder / "cover.tif", covers, names=["cover_2023", "cover_2024"])
    made = Workspace.init(folder / "farm", base=base, chip_size=32, landcover=stack, year=2024)
    made.add(write_raster(folder / "old.tif", earlier), year=2023, splits=splits)
    made.add(land.imagery, year=2024)
    return made


@pytest.fixture
def twice(years, tmp_path):
    return Workspace(shutil.copytree(years.root, tmp_path / "farm"))


def farmed(land):
    fields = gpd.read_file(land.fields).geometry
    return rasterio.features.rasterize(fields, (256, 256), transform=shifted(0)) > 0


@pytest.mark.parametrize(
    ("tags", "year"),
    [
        ({"YEAR": "2021"}, 2021),
        ({"WINDOW_B_PERIOD": "2021-12-01/2022-02-15"}, 2022),
        ({"sensing_time": "2019-06-01T10:20:31.2019Z"}, 2019),
        ({"TIFFTAG_DATETIME": "2026:01:01 10:00:00"}, None),
    ],
)
def test_a_year_from_tags(tmp_path, tags, year):
    with rasterio.open(write_raster(tmp_path / "s.tif", noise()), "r+") as raster:
        raster.update_tags(**tags)
    assert open_scene(tmp_path / "s.tif").year == year
    assert open_scene(tmp_path / "s.tif", year=2018).year == 2018


def test_each_year_is_mapped_with_its_own_land_cover_and_must_be_named(years, tmp_path):
    with pytest.raises(AlearnError, match=r"same area in 2023 and 2024.* --year"):
        years.predict(out=tmp_path / "f.gpkg")
    with pytest.raises(AlearnError, match="no imagery of 2022, only of 2023 and 2024"):
        years.predict(out=tmp_path / "f.gpkg", year=2022)
    old, new = (
        gpd.read_file(years.predict(out=tmp_path / f"{y}.gpkg", year=y).path) for y in (2023, 2024)
    )
    assert (set(old["year"]), set(new["year"]), set(new["landcover"])) == (
        {2023},
        {2024},
        {"39 soybean"},
    )
    square = ground(100, 100, 156, 156)
    assert old.clip(square).area.sum() < 0.3 * new.clip(square).area.sum()


def test_scores_use_each_years_land_cover(twice, tmp_path):
    twice.score(tmp_path / "scores.gpkg")
    scores = gpd.read_file(tmp_path / "scores.gpkg").set_index("id")
    cleared = scores[scores.within(ground(96, 96, 160, 160))]["agriculture"]
    assert (list(cleared[cleared.index <= 64]), list(cleared[cleared.index > 64])) == (
        [0] * 4,
        [1] * 4,
    )


def test_a_held_out_area_is_held_out_in_every_year(years):
    places = "select count(distinct split), count(*) from chip group by row, col"
    assert set(query(years, places)) == {(1, 2)}


def test_a_survey_labels_one_year_and_its_labels_keep_it(twice, land, empty, tmp_path):
    twice.select("random", 96, holdout=0, push=False)
    with pytest.raises(AlearnError, match=r"chips of 2023 and 2024.* --year"):
        twice.import_(land.fields)
    imported = twice.import_(land.fields, year=2024)
    assert (imported.chips, imported.waiting, min(imported.labelled) > 64) == (48, 48, True)
    labels = twice.root / "rounds/001/labels.gpkg"
    with pytest.raises(AlearnError, match="chips that this imagery does not have"):
        empty.add(land.imagery, year=2023, fields=labels)
    empty.add(twice.export(tmp_path / "out").folder)
    assert query(empty, "select distinct year from scene") == [(2024,)]


def test_giving_a_year_later_warns_of_land_cover_of_another(base, land, tmp_path, caplog):
    cover = shutil.copy(land.landcover, tmp_path / "brazil_coverage_2020.tif")
    workspace = Workspace.init(tmp_path / "w", base=base, chip_size=32, landcover=cover, year=2021)
    workspace.add(land.imagery)
    assert workspace.add(land.imagery, year=2023).scenes == 0
    assert query(workspace, "select year from scene") == [(2023,)]
    for year in (2021, 2023):
        assert f"is of 2020, by its name, and is used for {year}" in caplog.text
    with pytest.raises(AlearnError, match="no imagery of the year 23"):
        workspace.add(land.imagery, year=23)


def test_new_farmland_is_measured_with_what_it_replaced(years, land, tmp_path, cli):
    changed = years.change(years=(2023, 2024), out=tmp_path / "c.gpkg")
    assert changed.changes["new"] == pytest.approx(farmed(land)[CLEARED].sum() / 100, rel=0.3)
    assert changed.changes["lost"] < 0.05 * changed.changes["new"]
    assert next(iter(changed.replaced)) == "3 forest formation"
    new = gpd.read_file(changed.layer).query("change == 'new'")
    assert (set(new["year"]), set(new["harvest_year"])) == ({"later"}, {2024})
    assert new.intersects(ground(96, 96, 160, 160)).all()
    assert new["change_ha"].sum() == pytest.approx(changed.changes["new"], abs=0.1)

    windows = []
    for name, path in (("earlier", years.root.with_name("old.tif")), ("later", land.imagery)):
        for window, bands in zip("ab", np.split(pixels_of(path), 2), strict=True):
            windows += [
                f"--window-{window}",
                write_raster(tmp_path / f"{name}-{window}.tif", bands),
            ]
    _, out, _ = cli("-C", years.root, "change", *windows, "--out", tmp_path / "back.gpkg")
    assert f"{changed.changes['new']} ha new" in out
    assert "supports no deforestation-free claim" in out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Name two years"),
        ({"years": (2024, 2023)}, "earlier first"),
        ({"years": (2020, 2024)}, "no imagery of 2020"),
    ],
)
def test_years_that_cannot_be_compared(years, tmp_path, options, cause):
    with pytest.raises(AlearnError, match=cause):
        years.change(out=tmp_path / "c.gpkg", **options)


def test_a_named_file_has_the_year_that_it_was_added_with(years, land, tmp_path):
    assert set(
        gpd.read_file(years.predict(land.imagery, out=tmp_path / "f.gpkg").path)["year"]
    ) == {2024}
    with pytest.raises(AlearnError, match="no imagery of the year 24"):
        years.predict(land.imagery, year=24, out=tmp_path / "g.gpkg")


def test_change_counts_overlaps_once_and_reports_misaligned_areas(empty, years, land, tmp_path):
    pixels = {2023: pixels_of(years.root.with_name("old.tif")), 2024: pixels_of(land.imagery)}
    for year, bands in pixels.items():
        places = shifted(0), shifted(0.5), shifted(1000 + (year - 2023) / 2)
        paths = [write_raster(tmp_path / f"{year}-{n}.tif", bands, p) for n, p in enumerate(places)]
        empty.add(*paths, year=year)
    changed = empty.change(years=(2023, 2024), out=tmp_path / "c.gpkg")
    with rasterio.open(changed.mask) as mask:
        assert changed.hectares == pytest.approx((mask.read() == 1).sum() / 100, rel=0.01)
    assert changed.hectares > 0
    assert re.match(r"65\d ha were not compared", changed.notes[0])


def test_other_imagery_is_mapped_while_added_imagery_is_missing(base, land, splits, tmp_path):
    workspace = Workspace.init(tmp_path / "w", base=base, chip_size=32)
    own = shutil.copy(land.imagery, tmp_path / "own.tif")
    workspace.add(own, fields=land.fields, splits=splits)
    own.unlink()
    other = write_raster(tmp_path / "other.tif", pixels_of(land.imagery), shifted(500))
    fields = gpd.read_file(workspace.predict(other, out=tmp_path / "f.gpkg").path)
    assert len(fields) > 10
    assert fields["probability"].isna().all()


def test_marks_select_the_chips_under_them_and_areas_those_in_them(workspace, tmp_path):
    point, speck = ground(32, 64, 34, 66).centroid, ground(95, 200, 97, 201)
    area = ground(100, 70, 170, 90)  # the centres of one chip, and a part of the next
    marks = write_layer(tmp_path / "m.geojson", [point, speck, area])
    picked = workspace.select("random", 99, holdout=0, within=marks, dry_run=True).chips
    expected = [(32, 64), (64, 192), (96, 192), (96, 64), (128, 64)]
    assert {chip.bounds for chip in picked} == {
        ground(x, y, x + 32, y + 32).bounds for x, y in expected
    }
    write_layer(marks, [shapely.centroid(ground(0, 0, 9, 9))])
    with pytest.raises(AlearnError, match="got no chip, because the ground is held out"):
        workspace.select("random", 1, within=marks, dry_run=True)


def test_later_land_cover_is_not_used_for_the_earlier_year(years, base, land, tmp_path):
    cover = shutil.copy(land.landcover, tmp_path / "brazil_coverage_2024.tif")
    workspace = Workspace.init(tmp_path / "w", base=base, chip_size=32, landcover=cover)
    old = years.root.with_name("old.tif")
    changed = workspace.change(old, land.imagery, years=(2023, 2024), out=tmp_path / "c.gpkg")
    assert (changed.changes["new"] > 0, changed.replaced) == (True, {})
    assert gpd.read_file(changed.layer)["replaced"].isna().all()
    assert "add land cover of 2023" in changed.notes[0]
    mapped = gpd.read_file(workspace.predict(old, year=2023, out=tmp_path / "f.gpkg").path)
    assert mapped["landcover"].mode()[0] == "39 soybean (2024)"
    edit_settings(workspace, "mask_predictions = false", "mask_predictions = true")
    with pytest.raises(AlearnError, match="would be limited to the agriculture of 2024"):
        workspace.predict(old, year=2023, out=tmp_path / "masked.gpkg")
