"""The corrected hectares of farmland, and the sample that they need."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from alearn import Workspace
from alearn.demo.landscape import PLAINS, generate
from alearn.maps.area import ErrorMatrix, farmland_share, share_in_zone
from tests.helpers import execute, ground, noise, shifted, write_layer, write_raster
from tests.servers import Files, serving_apart

pytestmark = pytest.mark.xdist_group("area")  # so that its fixtures are made once


def test_the_map_is_corrected_class_by_class_and_chips_count_by_their_weight():
    chips = [ErrorMatrix(10, 9, 10, 1), ErrorMatrix(10, 6, 10, 4)]
    assert farmland_share(0.4, chips, [1, 1], "ab").value == pytest.approx(0.4 * 0.75 + 0.6 * 0.25)
    assert farmland_share(0.4, chips, [1, 2], "ab").value == pytest.approx(0.4 * 0.7 + 0.6 * 0.3)
    assert farmland_share(0.4, chips, [1, 1], "ab").standard_error == pytest.approx(0.03)
    assert farmland_share(0.4, chips, [1, 1], "aa").interval is None
    assert farmland_share(0.4, [ErrorMatrix(0, 0, 10, 1)], [1], "a").defined is None


def test_the_interval_covers_the_truth_when_errors_cluster_in_blocks():
    rng = np.random.default_rng(0)
    fields = rng.uniform(0.1, 0.9, (400, 1)).repeat(4, 1)
    right, missed = (rng.beta(*odds, (400, 1)) for odds in ((8, 2), (2, 8)))
    chips = np.stack([fields, fields * right, 1 - fields, (1 - fields) * missed], -1)
    truth = (chips[..., 1] + chips[..., 3]).mean()
    covered = []
    for _ in range(200):
        blocks = rng.choice(400, 15, replace=False)
        share = farmland_share(
            fields.mean(), chips[blocks].reshape(-1, 4), [1] * 60, blocks.repeat(4)
        )
        covered.append(share.interval[0] <= truth <= share.interval[1])
    assert 0.9 <= np.mean(covered) < 0.99


def test_a_zone_moves_from_the_whole_samples_errors_toward_its_own():
    """Half of each chip is mapped as fields. Their precision is 0.9 on a, and 0.7 on b."""
    chips = [ErrorMatrix(10, 9, 10, 0), ErrorMatrix(10, 7, 10, 0)]
    shares = [
        share_in_zone(0.5, chips, [1, 1], "ab", inside).value
        for inside in ([False, False], [True, False], [False, True])
    ]
    assert shares == pytest.approx([0.4, 0.4 + 0.05 / 2, 0.4 - 0.05 / 2])


@pytest.mark.parametrize("regional", [0, 1])
@pytest.mark.parametrize("blocks", [4, 40, 130])
def test_a_zones_interval_covers_the_truth_even_if_its_errors_are_its_own(regional, blocks):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(150):
        fields = rng.uniform(0.2, 0.8, 400)
        regions = rng.normal(0, 0.07 * regional, 10).repeat(40)
        right = (0.7 + regions + rng.normal(0, 0.05, 400)).clip(0, 1)
        chips = np.stack([fields, fields * right, 1 - fields, (1 - fields) / 10], -1)
        drawn = rng.choice(400, 30, replace=False)
        share = share_in_zone(
            fields[:blocks].mean(), chips[drawn], [1] * 30, list(drawn), drawn < blocks
        )
        truth = (chips[:blocks, 1] + chips[:blocks, 3]).mean()
        covered.append(share.interval[0] <= truth <= share.interval[1])
    assert np.mean(covered) >= 0.92


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("wide"), PLAINS, 768, seed=5)


@pytest.fixture(scope="module")
def drawn(wide, base, tmp_path_factory):
    """Its chips are held out at random, and 18 test chips are labelled."""
    folder = tmp_path_factory.mktemp("drawn") / "farm"
    made = Workspace.init(
        folder, base=base, chip_size=32, landcover=wide.landcover, min_field_area=1000
    )
    made.add(wide.imagery)
    made.select("random", 1, holdout=30, push=False)
    made.import_(wide.fields)
    return made


def test_predict_estimates_the_farmland_with_an_interval(drawn, wide, tmp_path):
    truth = gpd.read_file(wide.fields).clip(ground(0, 0, 768, 768)).area.sum() / 1e4
    mapped = drawn.predict(out=tmp_path / "f.gpkg")
    low, high = mapped.farmland.interval
    assert 0.9 * truth < low < mapped.farmland.hectares < high < 1.1 * truth
    assert mapped.farmland.hectares == pytest.approx(truth, rel=0.05)

    inside = ground(0, 0, 768, 700)
    part = drawn.predict(out=tmp_path / "p.gpkg", within=write_layer(tmp_path / "w.gpkg", [inside]))
    truth = gpd.read_file(wide.fields).clip(inside).area.sum() / 1e4
    assert part.farmland.hectares == pytest.approx(truth, rel=0.05)


NAMES = [
    "=West, a zone with a very long name that would never fit on a phone's screen",
    "East",
    "Speck",
]


@pytest.fixture(scope="module")
def by_zone(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_zone")
    shapes = [ground(0, 0, 256, 768), ground(256, 0, 768, 768), ground(300, 300, 310, 310)]
    zones = write_layer(folder / "z.gpkg", shapes, name=NAMES)
    return drawn.predict(out=folder / "f.gpkg", zones=zones, view=True, min_probability=0.5)


def test_each_zone_has_an_interval_or_a_reason_in_the_result_and_the_csv(by_zone, wide):
    west, east, speck = by_zone.zones
    truth = gpd.read_file(wide.fields).clip(ground(0, 0, 256, 768)).area.sum() / 1e4
    low, high = west.farmland.interval
    assert 0.85 * truth < low < west.farmland.hectares < high < 1.15 * truth
    assert (west.fields + east.fields, west.hectares + east.hectares) == pytest.approx(
        (by_zone.fields, by_zone.hectares), abs=0.2
    )
    assert west.left_out + east.left_out == pytest.approx(by_zone.filters[0].hectares, abs=0.2)
    assert (west.checked + 2 * east.checked) / 3 == pytest.approx(31 / 576, abs=0.001)
    assert (speck.farmland, "too small" in speck.reason) == (None, True)
    table = pd.read_csv(by_zone.table)
    assert table["name"].tolist() == [f"'{NAMES[0]}", *NAMES[1:]]
    assert table.loc[1, ["hectares", "farmland_low", "farmland_high"]].tolist() == [
        east.hectares,
        *east.farmland.interval,
    ]
    assert table["reason"][2] == speck.reason


def test_a_third_of_the_ground_mapped_alone_gets_the_same_interval(
    drawn, by_zone, tmp_path, monkeypatch
):
    monkeypatch.setattr("alearn.maps.mapper.BUFFER", 500)
    within = write_layer(tmp_path / "w.gpkg", [ground(0, 0, 256, 768)])
    alone = drawn.predict(out=tmp_path / "f.gpkg", within=within).farmland
    assert alone.interval == pytest.approx(by_zone.zones[0].farmland.interval, rel=0.01)


@pytest.mark.parametrize(("width", "height"), [(1366, 660), (375, 667)])
def test_a_client_reads_their_hectares_off_the_first_screen(by_zone, browser, width, height):
    page, errors = browser.new_page(viewport={"width": width, "height": height}), []
    page.on("pageerror", errors.append)
    page.goto(by_zone.view.as_uri())
    west, east, speck = by_zone.zones
    assert (
        page.inner_text("h1")
        == f"farm: {by_zone.hectares:,.0f} ha mapped in {by_zone.fields} fields"
    )
    assert f"in {by_zone.filters[0].fields} field" in page.inner_text(".left-out")
    row = page.locator("#zones tr", has_text="East")
    cells = [cell.split("\n") for cell in row.locator("td").all_inner_texts()]
    assert [cell[0] for cell in cells[1:4]] == [
        f"{east.fields}",
        f"{east.hectares:,.0f}",
        f"{east.checked:.0%}",
    ]
    assert cells[4][1] == "{:,.0f} to {:,.0f}".format(*east.farmland.interval)
    panel = page.locator("aside").bounding_box()
    assert row.bounding_box()["y"] + row.bounding_box()["height"] < panel["height"]
    text = page.inner_text("aside")
    assert speck.reason in text
    assert not [word for word in ("--", "alearn select", "confidence") if word in text]

    page.locator("#zones tr", has_text="West").click()
    popup = page.locator(".leaflet-popup")
    assert f"{west.hectares:,.0f} ha in {west.fields} fields" in popup.inner_text()
    page.wait_for_timeout(400)  # while the map pans to it
    box = popup.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= width
    assert page.locator(".leaflet-control-layers").is_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == []
    page.close()


def test_a_chosen_or_partial_test_sample_gives_no_interval(drawn, two_rounds, tmp_path):
    grown = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    grown.add(write_raster(tmp_path / "more.tif", noise(8, 640, 640), shifted(800)))
    for workspace, cause in ((grown, "sample of only 59% of"), (two_rounds, "by --splits")):
        mapped = workspace.predict(out=tmp_path / "f.gpkg", overwrite=True)
        assert (mapped.farmland, cause in mapped.notes[-1]) == (None, True)


def test_a_half_labelled_sample_still_gives_an_estimate(drawn, tmp_path):
    half = Workspace(shutil.copytree(drawn.root, tmp_path / "farm"))
    execute(
        half,
        "update chip set label_id = null where id in (select chip_id from pick where rank > 15)",
    )
    found, whole = (
        w.predict(out=tmp_path / "f.gpkg", overwrite=True).farmland for w in (half, drawn)
    )
    assert found.blocks < whole.blocks
    assert found.hectares == pytest.approx(whole.hectares, rel=0.1)


def test_a_clients_page_does_not_give_away_the_imagerys_signature(workspace, tmp_path):
    write_raster(tmp_path / "served/other.tif", noise(8, 64, 64), shifted(800))
    with serving_apart(Files, tmp_path / "served") as url:
        mapped = workspace.predict(
            f"{url}/other.tif?sig=s3cret", out=tmp_path / "f.gpkg", view=True
        )
    page = mapped.view.read_text("utf-8")
    assert "have not been measured on other.tif" in page
    assert "s3cret" not in page
