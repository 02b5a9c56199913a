"""Fetching from STAC APIs and files on loopback, which are made from real imagery."""

import json
from contextlib import contextmanager
from datetime import date

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.warp import transform_bounds

from alearn import AlearnError
from alearn.imagery import seasons, tiling
from connectors import acquisitions, composites, stac
from tests.catalogues import CLOUD, SOIL, VEGETATION, Catalogue, Copernicus, PlanetaryComputer, item
from tests.helpers import pixels_of, query
from tests.servers import free_port, serving_apart

pytestmark = pytest.mark.xdist_group("fetch")  # so that its fixtures are made once

# Just east of 12 degrees, where UTM zone 32 meets zone 33. The corner is on no round grid.
PLACE, SIDE = Affine(10, 0, 295_060, 0, -10, 5_760_020), 128
AREA = transform_bounds(32633, 4326, 295_160, 5_758_840, 296_240, 5_759_920)


@pytest.fixture(autouse=True)
def _small_squares_and_no_pauses(monkeypatch):
    monkeypatch.setattr(tiling, "SQUARE_SIZE", 64)
    monkeypatch.setattr(acquisitions, "PAUSES", (0, 0))


@pytest.fixture(scope="module")
def truth(sample_data):
    return pixels_of(sample_data / "austria/stack.tif")[:, :SIDE, :SIDE].astype("uint16").clip(1)


@contextmanager
def catalogue(handler, folder):
    """Yields its address, and a function that adds a tile to it."""
    items = []
    with serving_apart(handler, folder) as url:

        def add(name, bands, cloud=slice(0), place=PLACE, files=url, **options):
            classes = np.full(bands.shape[1:], options.pop("classes", VEGETATION))
            bands = bands.copy()
            classes[cloud], bands[:, cloud] = CLOUD, 9000
            items.append(item(folder, files, name, bands, place, classes, **options))
            (folder / "items.json").write_text(json.dumps(items))

        yield url + handler.root, add


@pytest.fixture(scope="module")
def api(truth, tmp_path_factory):
    """Each year is a case."""
    folder, (a, b) = tmp_path_factory.mktemp("stac"), (truth[:4], truth[4:])
    with catalogue(Catalogue, folder) as (url, add):
        add("2023-04-10", a, slice(0, 70), **{"s2:processing_baseline": "03.01"})
        add("2023-04-20", a + 1000, slice(0, 40))
        add("2023-05-01", a, slice(60, None))
        add("2023-08-01", b + 1000, to=32632)
        add("2022-05-01", a, slice(None))
        add("2022-08-01", b)
        for day in range(1, 14):  # cloudless slivers at a swath's edge
            add(f"2021-05-{day:02}", a * (np.arange(SIDE) < 16))
        add("2021-06-01", a, **{"eo:cloud_cover": 60})
        add("2021-08-01", b)
        for name in ("2019-05-01", "2019-05-02", "2019-05-03", "2018-05-01"):
            add(name, a)
        for name in ("2019-05-01-green", "2018-05-01-scl"):
            (folder / f"{name}.tif").write_bytes(b"not a raster")
        add("2019-08-01", b)
        add("2018-08-01", b)
        add(
            "2017-05-01",
            with_bare_half(a),
            classes=np.where(np.arange(SIDE) < 64, SOIL, VEGETATION),
        )
        add("2017-08-01", b)
        yield url


def with_bare_half(bands):
    return np.where(np.arange(SIDE) < 64, bands + 1100, bands)


def pixels_in(fetched):
    whole = np.zeros((8, SIDE, SIDE), "uint16")
    for square in fetched.folder.iterdir():
        with rasterio.open(square) as raster:
            col, row = map(round, ~PLACE @ (raster.bounds.left, raster.bounds.top))
            whole[:, row : row + raster.height, col : col + raster.width] = raster.read()
    return whole


def test_a_median_without_clouds_or_offsets_that_resumes(empty, api, truth):
    fetched = empty.fetch(AREA, 2023, stac=api)
    assert (fetched.blocks, sum(fetched.added.chips.values())) == (4, 16)
    assert query(empty, "select distinct year from scene") == [(2023,)]
    np.testing.assert_array_equal(pixels_in(fetched)[:4], truth[:4])
    assert np.mean(pixels_in(fetched)[4:] == truth[4:]) > 0.8  # warped to the other zone, and back
    squares = sorted(fetched.folder.iterdir())
    with rasterio.open(squares[0]) as raster:
        assert raster.tags()["WINDOW_A_DATES"] == "2023-04-10 2023-04-20"
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    times = [square.stat().st_mtime_ns for square in squares[1:]]
    squares[0].unlink()
    assert empty.fetch(AREA, 2023, stac=api).added.scenes == 0
    assert sorted(fetched.folder.iterdir()) == squares
    assert [square.stat().st_mtime_ns for square in squares[1:]] == times


def test_slivers_do_not_crowd_out_the_one_whole_view(empty, api, truth):
    np.testing.assert_array_equal(pixels_in(empty.fetch(AREA, 2021, stac=api)), truth)


def test_a_broken_scene_is_left_out_and_named(empty, api, truth, caplog):
    np.testing.assert_array_equal(pixels_in(empty.fetch(AREA, 2019, stac=api)), truth)
    assert caplog.text.count("The scene S2_2019-05-01 cannot be read") == 1


def test_files_that_need_a_broken_scene_do_not_stop_the_rest(empty, truth, tmp_path, caplog):
    with catalogue(Catalogue, tmp_path) as (url, add), pytest.MonkeyPatch.context() as patch:
        patch.setattr("alearn.imagery.fetch.MAX_FAILURES_IN_A_ROW", 2)
        add("2023-05-01", truth[:4, :64])
        add("2023-05-02", truth[:4, 64:], place=PLACE @ Affine.translation(0, 64))
        add("2023-08-01", truth[4:])
        (tmp_path / "2023-05-01-scl.tif").write_bytes(b"not a raster")
        fetched = empty.fetch(AREA, 2023, stac=url)
    np.testing.assert_array_equal(pixels_in(fetched)[:, 64:], truth[:, 64:])
    assert "2 files could not be fetched" in caplog.text


def test_bare_soil_keeps_its_brightness_since_the_whole_scene_decides(empty, api, truth):
    found = pixels_in(empty.fetch(AREA, 2017, stac=api))
    np.testing.assert_array_equal(found[:4], with_bare_half(truth[:4]))


@pytest.mark.parametrize(
    ("year", "cause"), [(2020, "has no scene"), (2022, "all cloud"), (2018, "cannot be read")]
)
def test_a_year_without_usable_scenes_is_refused(empty, api, year, cause):
    with pytest.raises(AlearnError, match=cause):
        empty.fetch(AREA, year, stac=api)
    assert empty.status().chips == 0


def test_the_planetary_computers_files_are_signed(empty, truth, tmp_path, monkeypatch):
    with catalogue(PlanetaryComputer, tmp_path) as (url, add):
        files = PlanetaryComputer.use_for_tokens(url, monkeypatch)
        add("2023-05-01", truth[:4] + 1000, files=files, assets=1)
        add("2023-08-01", truth[4:] + 1000, files=files, assets=1)
        monkeypatch.setattr(acquisitions, "_overview", None)  # The baseline alone decides.
        np.testing.assert_array_equal(pixels_in(empty.fetch(AREA, 2023, stac=url)), truth)


@pytest.mark.parametrize(("darkest", "taken_off"), [(850, 0), (1200, 1000)])
def test_an_offset_that_is_said_to_be_gone_is_doubted_only_without_a_dark_pixel(
    empty, tmp_path, darkest, taken_off
):
    bands = (darkest + np.random.default_rng(0).integers(400, size=(4, SIDE, SIDE))).astype(
        "uint16"
    )
    with catalogue(Catalogue, tmp_path) as (url, add):
        for name in ("2023-05-01", "2023-08-01"):
            add(name, bands, **{"earthsearch:boa_offset_applied": True})
        np.testing.assert_array_equal(
            pixels_in(empty.fetch(AREA, 2023, stac=url))[:4], bands - taken_off
        )


def test_copernicus_is_read_with_the_users_keys_and_its_limit_is_waited_out(
    empty, truth, tmp_path, monkeypatch
):
    with catalogue(Copernicus, tmp_path) as (url, add):
        for name, bands in (("2023-05-01", truth[:4]), ("2023-08-01", truth[4:])):
            baseline = {"s2:processing_baseline": None, "processing:version": "05.10"}
            add(name, bands + 1000, files="s3://eodata", assets=2, **baseline)
        monkeypatch.setattr(acquisitions, "_overview", None)  # which would fetch whole files
        settings = {"S3_ENDPOINT": url.removeprefix("http://"), "HTTPS": "NO", "ACCESS_KEY_ID": "k"}
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
        with pytest.raises(AlearnError, match="need its free S3 keys"):
            empty.fetch(AREA, 2023, stac=url)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s")
        np.testing.assert_array_equal(pixels_in(empty.fetch(AREA, 2023, stac=url)), truth)


def test_an_area_over_two_zones_is_fetched_in_each_and_resumes(empty, truth, tmp_path):
    place = PLACE @ Affine.translation(-160, 0)  # 12 degrees runs through it
    with catalogue(Catalogue, tmp_path) as (url, add):
        for name, bands in (("2023-05-01", truth[:4]), ("2023-08-01", truth[4:])):
            add(f"{name}-33", bands, place=place)
            add(f"{name}-32", bands, place=place, to=32632)
        area = transform_bounds(32633, 4326, 293_560, 5_759_500, 294_640, 5_759_900)
        empty.fetch(area, 2023, stac=url)
        assert empty.fetch(area, 2023, stac=url).added.scenes == 0
    assert sorted(query(empty, "select distinct crs from scene")) == [
        ("EPSG:32632",),
        ("EPSG:32633",),
    ]


def test_squares_align_with_the_source_files_and_cover_the_area():
    area = shapely.box(100, 100, 2000, 600)
    squares = tiling.squares_of(area, [(20, 0, 1300, 660), (1000, 0, 2280, 660)], 32)
    assert [square.bounds[::2] for square in squares] == [
        (20, 660),
        (660, 1300),
        (1000, 1640),
        (1640, 2280),
    ]
    assert shapely.union_all(squares).covers(area)


def test_a_catalogue_that_is_down(empty, monkeypatch):
    monkeypatch.setattr(stac, "RETRY", 0)
    with pytest.raises(AlearnError, match="gave no usable answer"):
        empty.fetch(AREA, 2023, stac=f"http://127.0.0.1:{free_port()}")


def test_a_dry_run_states_dates_season_and_size(empty, cli):
    options = ["--year", 2024, "--dates-b", "2024-03-01/2024-04-01", "--dry-run"]
    address = ["--stac", f"http://127.0.0.1:{free_port()}"]
    code, _, err = cli("-C", empty.root, "fetch", "-56.0,-13.0,-55.9,-12.9", *options, *address)
    assert "Window A: 2023-10-01 to 2023-12-31. Window B: 2024-03-01 to 2024-04-01." in err
    assert "sown in 2023 and harvested in 2024" in err
    assert (code, 120 <= int(err.partition(" km2")[0].split()[-1]) <= 135) == (0, True)


def test_seasons_follow_the_hemisphere():
    assert [start for start, _ in seasons.windows(52, 2024)] == [
        date(2024, 4, 1),
        date(2024, 7, 15),
    ]
    assert [start.year for start, _ in seasons.windows(-38, 2024)] == [2023, 2024]


def test_the_median_skips_gaps():
    stack = np.array([[0, 0, 10, 7], [0, 5, 20, 1], [0, 0, 0, 60_000]], "uint16")
    assert composites.median(stack).tolist() == [0, 5, 15, 7]
