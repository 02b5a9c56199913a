"""Against a STAC API and COGs on loopback, made from real imagery."""

import json
from datetime import date

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.warp import reproject, transform_bounds

from alearn import AlearnError
from alearn.chips import seasons
from alearn.steps import fetch
from connectors import stac
from tests.helpers import pixels_of, write_raster
from tests.servers import Catalogue, free_port, serving_apart

# Just east of 12 degrees, where UTM zone 32 meets zone 33.
PLACE, SIDE = Affine(10, 0, 295_040, 0, -10, 5_760_000), 128
AREA = transform_bounds(32633, 4326, 295_100, 5_758_780, 296_260, 5_759_940)


def scene(folder, url, day, bands, offset=0, cloud=None, crs=32633, baseline="05.00"):
    """An item in Earth Search's terms. `cloud` is the rows that it hides."""
    classes, bands, place = np.full((1, SIDE, SIDE), 4, "uint16"), bands + offset, PLACE
    if cloud:
        classes[:, cloud], bands[:, cloud] = 9, 9000
    layers = np.concatenate([bands, classes])
    if crs != 32633:
        layers, place = reproject(layers, src_transform=PLACE, src_crs=32633, dst_crs=crs)
    assets, shape = {}, layers.shape[1:]
    for name, layer in zip(stac.ASSETS[0], layers, strict=True):
        write_raster(folder / f"{day}-{name}.tif", layer[None], place, crs, tiled=True, nodata=0)
        about = {"proj:shape": shape, "proj:transform": place[:6], "roles": ["data"]}
        assets[name] = {"href": f"{url}/{day}-{name}.tif", "type": "image/tiff", **about}
    outline = shapely.box(*AREA).buffer(0.001)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
        "id": f"S2_{day}",
        "geometry": shapely.geometry.mapping(outline),
        "bbox": outline.bounds,
        "properties": {
            "datetime": f"{day}T10:00:00Z",
            "proj:epsg": crs,
            "s2:processing_baseline": baseline,
        },
        "assets": assets,
        "links": [],
    }


@pytest.fixture(scope="module")
def truth(sample_data):
    return pixels_of(sample_data / "austria/stack.tif")[:, :SIDE, :SIDE].astype("uint16").clip(1)


@pytest.fixture(scope="module")
def api(truth, tmp_path_factory):
    folder, (a, b) = tmp_path_factory.mktemp("stac"), (truth[:4], truth[4:])
    with serving_apart(Catalogue, folder) as url:
        items = [
            scene(folder, url, "2023-04-10", a, cloud=slice(0, 70), baseline="03.01"),
            scene(folder, url, "2023-04-20", a, offset=1000, cloud=slice(0, 40)),
            scene(folder, url, "2023-05-01", a, cloud=slice(60, None)),
            scene(folder, url, "2023-08-01", b, offset=1000, crs=32632),
            scene(folder, url, "2022-05-01", a, cloud=slice(None)),
            scene(folder, url, "2022-08-01", b),
        ]
        (folder / "items.json").write_text(json.dumps(items))
        yield url


def test_a_median_without_clouds_or_offsets_that_resumes(empty, api, truth, monkeypatch):
    monkeypatch.setattr(fetch, "BLOCK", 64)
    fetched = empty.fetch(AREA, 2023, stac=api)
    assert (fetched.blocks, sum(fetched.added.chips.values())) == (4, 16)
    blocks = sorted(fetched.folder.iterdir())
    for block in blocks:
        with rasterio.open(block) as raster:
            col, row = map(round, ~PLACE @ (raster.bounds.left, raster.bounds.top))
            found, expected = raster.read(), truth[:, row : row + 64, col : col + 64]
            assert raster.tags()["WINDOW_A_DATES"] == "2023-04-10 2023-04-20 2023-05-01"
            assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        np.testing.assert_array_equal(found[:4], expected[:4])
        assert np.mean(found[4:] == expected[4:]) > 0.8  # warped to the other zone, and back
    times = [block.stat().st_mtime_ns for block in blocks[1:]]
    blocks[0].unlink()
    assert empty.fetch(AREA, 2023, stac=api).added.scenes == 0
    assert blocks[0].exists()
    assert [block.stat().st_mtime_ns for block in blocks[1:]] == times


@pytest.mark.parametrize(("year", "cause"), [(2020, "has no scene"), (2022, "all cloud")])
def test_nothing_to_see(empty, api, year, cause):
    with pytest.raises(AlearnError, match=cause):
        empty.fetch(AREA, year, stac=api)
    assert empty.status().chips == 0


def test_a_catalogue_that_is_down(empty, monkeypatch):
    monkeypatch.setattr(stac, "RETRY", 0)
    with pytest.raises(AlearnError, match="gave no usable answer"):
        empty.fetch(AREA, 2023, stac=f"http://127.0.0.1:{free_port()}")


def test_a_dry_run_states_dates_and_size(empty, cli):
    options = ["--year", 2024, "--dates-b", "2024-03-01/2024-04-01", "--dry-run"]
    address = ["--stac", f"http://127.0.0.1:{free_port()}"]
    code, _, err = cli("-C", empty.root, "fetch", "-56.0,-13.0,-55.9,-12.9", *options, *address)
    assert "Window A: 2023-10-01 to 2023-12-31. Window B: 2024-03-01 to 2024-04-01." in err
    assert (code, 120 <= int(err.partition(" km2")[0].split()[-1]) <= 135) == (0, True)


def test_seasons_follow_the_hemisphere():
    assert [start for start, _ in seasons.windows(52, 2024)] == [
        date(2024, 4, 1),
        date(2024, 7, 15),
    ]
    assert [start.year for start, _ in seasons.windows(-38, 2024)] == [2023, 2024]


def test_the_median_skips_gaps():
    stack = np.array([[0, 0, 10, 7], [0, 5, 20, 1], [0, 0, 0, 60_000]], "uint16")
    assert stac.median(stack).tolist() == [0, 5, 15, 7]
