"""What a client receives: the layer's columns, its filters, its figures and its map page."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely

from alearn import AlearnError
from alearn.evaluation.reliability import Outcomes, Reliability
from alearn.imagery.zones import Zones
from alearn.workspace.model_card import credits_of
from connectors import legends
from tests.helpers import CRS, ground, write_layer

pytestmark = pytest.mark.xdist_group("client_layer")  # so that its fixtures are made once

HOSTILE = "<img src=x onerror=\"document.title='ran'\"></script> São José"


@pytest.fixture(scope="module")
def zones(tmp_path_factory):
    halves = [ground(0, 0, 128, 256), ground(128, 0, 256, 256)]
    path = tmp_path_factory.mktemp("zones") / "z.gpkg"
    return write_layer(path, halves, CD_MUN=["51", "52"], NM_MUN=[HOSTILE, "Sorriso"])


@pytest.fixture(scope="module")
def delivered(two_rounds, zones, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("alearn.evaluation.reliability.MIN_FIELDS", 2)
        yield two_rounds.predict(
            out=tmp_path_factory.mktemp("map") / "f.gpkg", zones=zones, view=True, model_only=True
        )


def test_zones_are_named_by_their_finest_division(tmp_path):
    halves = [ground(0, 0, 1, 1), ground(1, 0, 2, 1)]
    path = write_layer(tmp_path / "z.gpkg", halves, NAME_1=["Bahia"] * 2, NAME_2=["Luís", "Cocos"])
    assert Zones.read(path).names == ["Luís", "Cocos"]


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (
            {
                "CD_MUN": ["2201903", "4302303"],
                "NM_MUN": ["Bom Jesus"] * 2,
                "SIGLA_UF": ["PI", "RS"],
            },
            ["Bom Jesus (PI)", "Bom Jesus (RS)"],
        ),
        (
            {"NOMBDEP": ["UCAYALI"] * 2, "NOMBDIST": ["IRAZOLA", "CURIMANA"]},
            ["IRAZOLA", "CURIMANA"],
        ),
        ({"zone": ["North"] * 2, "NM_MUN": ["Sinop", "Vera"]}, ["North"] * 2),
        ({"name": ["Islands"] * 2, "note": ["large", "small"]}, ["Islands"] * 2),
    ],
)
def test_two_places_get_two_names(tmp_path, columns, names):
    path = write_layer(tmp_path / "z.gpkg", [ground(0, 0, 1, 1), ground(1, 0, 2, 1)], **columns)
    assert Zones.read(path).names == names


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"NM_MUN": ["Bom Jesus"] * 2, "CD_MUN": [22, 43]}, ["Bom Jesus (22)", "Bom Jesus (43)"]),
        ({"NOMBDIST": ["ROSA"] * 2, "UBIGEO": ["01", "02"]}, ["ROSA (01)", "ROSA (02)"]),
        ({"zone": [7, 8], "owner": ["Acme"] * 2}, ["7", "8"]),
        (
            {"NOM_DPTO": ["META"] * 2, "MPIO_CNMBR": ["GRANADA", "CUBARRAL"]},
            ["GRANADA", "CUBARRAL"],
        ),
        ({"NM_UF": ["Piauí", "Bahia"], "NM_MUN": ["Corrente", "Cocos"]}, ["Corrente", "Cocos"]),
        ({"Name": ["", None], "NM_MUN": ["Corrente", "Cocos"]}, ["Corrente", "Cocos"]),
        ({"CD_MUN": [22, 43]}, ["22", "43"]),
        ({"id": [5, 6]}, ["zone 1", "zone 2"]),
    ],
)
def test_the_column_that_names_the_zones(tmp_path, columns, names):
    path = write_layer(tmp_path / "z.gpkg", [ground(0, 0, 1, 1), ground(1, 0, 2, 1)], **columns)
    assert Zones.read(path).names == names


def test_zones_without_a_plain_column_of_names_are_refused(tmp_path):
    path = write_layer(tmp_path / "z.gpkg", [ground(0, 0, 1, 1)] * 2, a=["x", "x"], b=["y", "z"])
    with pytest.raises(AlearnError, match="Rename the right column to `zone`"):
        Zones.read(path)


def test_geojson_follows_rfc_7946(two_rounds, tmp_path):
    content = json.loads(two_rounds.predict(out=tmp_path / "f.geojson").path.read_bytes())
    shapes = shapely.get_parts(
        [shapely.geometry.shape(each["geometry"]) for each in content["features"]]
    )
    assert "crs" not in content
    assert shapely.is_ccw(shapely.get_exterior_ring(shapes)).all()
    assert shapely.total_bounds(shapes) == pytest.approx([-57, -12.68, -56.98, -12.66], abs=0.02)


def test_the_probability_is_the_share_that_is_right():
    rng = np.random.default_rng(0)
    confidence, area = rng.uniform(0.5, 0.99, 4000), rng.lognormal(10, 1, 4000)
    probability = 1 / (1 + (1 - confidence) / confidence * 60_000 / area)
    outcomes = Outcomes(confidence, area, rng.random(4000) < probability, np.ones(4000))
    reliability = Reliability(outcomes)
    assert np.abs(reliability(confidence, area) - probability).mean() < 0.02
    lost = probability[probability < 0.5].sum() / probability.sum()
    assert reliability.share_lost(outcomes, 0.5) == pytest.approx(lost, abs=0.03)


def test_fields_carry_what_a_client_asks_for(delivered):
    layer = gpd.read_file(delivered.path)
    assert layer["hectares"].tolist() == pytest.approx((layer.area / 1e4).tolist(), rel=3e-3)
    assert delivered.hectares == pytest.approx(layer["hectares"].sum(), abs=0.1)
    assert layer["model"].str.fullmatch(r"2:merged \(\w{16}\)").all()
    assert layer["probability"].between(0, 1).all()
    assert layer["landcover"].mode()[0] == "39 soybean"
    assert ((layer.representative_point().x > 501_280) == (layer["zone"] == "Sorriso")).all()


@pytest.mark.parametrize(("suffix", "column"), [("shp", "prob"), ("kml", "probability")])
def test_shapefile_and_kml(two_rounds, delivered, tmp_path, suffix, column):
    layer = gpd.read_file(two_rounds.predict(out=tmp_path / f"f.{suffix}", model_only=True).path)
    same = gpd.read_file(delivered.path)
    assert layer.to_crs(CRS).area.tolist() == pytest.approx(same.area.tolist(), rel=1e-3)
    assert layer[column].astype(float).tolist() == pytest.approx(same["probability"].tolist())
    assert (tmp_path / "f.qml").exists() == (suffix == "shp")
    assert suffix == "kml" or "&#34;prob&#34; &gt;= 0.6" in (tmp_path / "f.qml").read_text()


def test_filters_keep_fields_whole_and_report_what_they_remove(two_rounds, delivered, tmp_path):
    everything, west = gpd.read_file(delivered.path), ground(0, 0, 140, 256)
    least = everything["probability"].median()
    within = write_layer(tmp_path / "w.gpkg", [west])
    (tmp_path / "f.qml").write_text("mine")
    mapped = two_rounds.predict(
        out=tmp_path / "f.gpkg", within=within, min_probability=least, model_only=True
    )
    inside = everything[everything.representative_point().within(west)]
    expected = inside[inside["probability"] >= least].reset_index()
    assert gpd.read_file(mapped.path).geom_equals(expected).all()
    border, unlikely = mapped.filters
    assert border.fields == everything.intersects(west).sum() - len(inside) > 0
    assert (unlikely.fields, unlikely.set) == (len(inside) - len(expected), "test")
    touching = everything["probability"][everything.intersects(west)].sum()
    assert border.recall_lost == pytest.approx(1 - inside["probability"].sum() / touching)
    assert (tmp_path / "f.qml").read_text() == "mine"


def test_bad_zones_and_filters_are_refused_before_any_work(workspace, zones, tmp_path):
    elsewhere = write_layer(tmp_path / "far.gpkg", [ground(9000, 0, 9100, 99)])
    points = write_layer(tmp_path / "points.gpkg", [ground(0, 0, 9, 9).centroid])
    for options, cause in [
        ({"within": elsewhere}, r"far\.gpkg touches the imagery"),
        ({"zones": elsewhere}, r"far\.gpkg touches the imagery"),
        ({"zones": points}, "no polygons"),
        ({"min_probability": 50}, "from 0 to 1"),
        ({"min_probability": 0.5}, "no probability to filter by"),
        ({"view": True, "out": tmp_path / "f.tif"}, "raster of classes"),
        ({"within": zones, "out": zones, "overwrite": True}, "would be replaced"),
    ]:
        with pytest.raises(AlearnError, match=cause):
            workspace.predict(**{"out": tmp_path / "f.gpkg"} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["far.gpkg", "farm", "points.gpkg"]


def test_figures_by_size_and_zone_add_up(two_rounds, zones, tmp_path):
    groups = two_rounds.evaluate(zones=zones).breakdown
    by_zone, by_size = ([group for group in groups if group.by == by] for by in ("zone", "size"))
    assert [(group.name, group.chips, group.set) for group in by_zone] == [
        (HOSTILE, 4, "test"),
        ("Sorriso", 4, "test"),
    ]
    row = [row for row in two_rounds.evaluate().rows if row.set == "test"][-1]
    for split in (by_zone, by_size):
        excess = np.array([(g.figures["object_recall"] or 0) - row.object_recall for g in split])
        rounding = 0.5 * np.abs(excess).sum()  # `fields` is a whole number
        assert excess @ [group.fields for group in split] == pytest.approx(0, abs=rounding)
    with pytest.raises(AlearnError, match="contains a labelled val or test chip"):
        two_rounds.evaluate(zones=write_layer(tmp_path / "z.gpkg", [ground(0, 200, 99, 256)]))


@pytest.mark.parametrize(
    ("base", "credited", "not_credited"),
    [
        ("trazo2", "World Resources Institute", "PRUE"),
        ("prue-b3-ccby", "PRUE is by", "Trazo"),
        ("ours.ckpt", "credits of ours.ckpt are not known", "Trazo"),
        ("imagenet:resnet18", "Imagery: CBERS-4 by INPE", "Copernicus"),
    ],
)
def test_the_card_credits_the_real_base_and_data(base, credited, not_credited):
    text = " ".join(credits_of(base, ["CBERS-4 by INPE"], legends.WORLDCOVER))
    assert (credited in text, not_credited in text) == (True, False)
    assert ("WorldCover" in text, "MapBiomas" in text) == (True, False)


def test_the_map_page_works_from_disk_and_its_marks_select_chips(
    delivered, workspace, browser, tmp_path
):
    page, trouble = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or trouble.append(sent.url),
    )
    page.goto(delivered.view.as_uri())
    assert page.locator(".zone").all_text_contents() == [HOSTILE, "Sorriso"]
    page.get_by_label("Where the model is unsure").check()
    page.wait_for_function("[...document.images].filter(i => i.naturalWidth > 200).length == 2")

    def click(point, **how):
        place = gpd.GeoSeries([point], crs=CRS).to_crs(4326)[0]
        at = page.evaluate(f"map.latLngToContainerPoint([{place.y}, {place.x} - data.meridian])")
        page.locator("#map").click(position=at, **how)

    layer = gpd.read_file(delivered.path)
    field = layer.loc[layer[layer["zone"] == HOSTILE].area.idxmax()]
    click(field.geometry.representative_point())
    said = page.locator(".leaflet-popup-content").inner_text()
    assert said.startswith(f"Field {field['id']}: {field['hectares']:.1f} ha")
    assert f"right is {field['probability']:.0%}" in said
    assert f"Zone: {HOSTILE}" in said
    assert page.locator(".highlight").count() == 1
    page.locator(".leaflet-popup-close-button").click()
    assert page.locator(".highlight").count() == 0

    page.get_by_role("button", name="Points").click()
    for corner in ((32, 64), (96, 0), (224, 224)):
        click(ground(*corner, corner[0] + 32, corner[1] + 32).centroid)
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Area").click()
    first, *middle, last = shapely.points(ground(130, 130, 190, 158).exterior.coords[:4])
    click(first)
    click(ground(250, 250, 251, 251).centroid)
    page.get_by_role("button", name="Undo").click()
    for corner in middle:
        click(corner)
    click(last, click_count=2)
    click(ground(0, 224, 32, 256).centroid)  # which starts another mark
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save marks").click()
    download.value.save_as(tmp_path / "marks.geojson")
    picked = workspace.select(
        "random", 9, holdout=0, within=tmp_path / "marks.geojson", dry_run=True
    )
    expected = {
        ground(x, y, x + 32, y + 32).bounds for x, y in ((32, 64), (128, 128), (160, 128), (0, 224))
    }
    (unmet,) = picked.unmet
    assert unmet.startswith("Mark 2 of marks.geojson got no chip, because the ground is held out")
    assert {chip.bounds for chip in picked.chips} == expected
    assert page.locator(".speck").count() == 0
    page.evaluate("void map.setZoom(6, { animate: false })")
    assert page.locator(".speck").count() == 1
    assert (trouble, page.title()) == ([], "farm: alearn map")
