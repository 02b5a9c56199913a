"""From a list of farms to their plots."""

import json
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

from alearn import AlearnError, Workspace
from alearn.farms import eudr
from alearn.states import Split
from connectors.geometry import DEGREES, reproject
from tests import exports
from tests.helpers import (
    CRS,
    check,
    contents,
    edit,
    ground,
    layer_of,
    noise,
    pixel_bounds,
    redraw,
    sets_of,
    tick,
    write_layer,
    write_raster,
)

RING = ground(20, 8, 50, 28) - ground(30, 14, 40, 20)
FIELDS = [RING, ground(50, 8, 70, 28), ground(20, 28, 50, 40), ground(84, 54, 100, 70)]
FARMS = {"Boa Vista": ground(18, 6, 60, 29), "Água Clara": ground(91, 61, 93, 63).centroid}


def farm_file(folder, farms=FARMS):
    rows = [
        f'{name};Brasil;{n};"{reproject(s, CRS, DEGREES).wkt}"'
        for n, (name, s) in enumerate(farms.items())
    ]
    (folder / "farms.csv").write_text("\n".join(["Fazenda;País;ID;WKT", *rows]), "cp1252")
    return folder / "farms.csv"


def shares(workspace):
    return {
        farm.name: (farm.hectares and round(farm.hectares), farm.checked)
        for farm in workspace.status().farms
    }


def test_a_list_becomes_an_eudr_file(painted_with, tmp_path, cli):
    workspace = painted_with(*FIELDS[1:])
    farms = farm_file(tmp_path)
    status, out, _ = cli("-C", workspace.root, "select", "--farms", farms)
    assert (status, "minutes of work" in out) == (0, True)
    assert shares(workspace) == {"Boa Vista": (10, 0), "Água Clara": (None, 0)}
    with pytest.raises(AlearnError, match=r"2 farms \(Boa Vista; Água Clara\)"):
        workspace.predict(farms=farms, eudr=True, out=tmp_path / "plots.geojson")

    with pytest.raises(AlearnError, match="no polygon on 1 farm, such as Água Clara"):
        workspace.import_(write_layer(tmp_path / "f.gpkg", FIELDS[:3]))
    assert workspace.import_(write_layer(tmp_path / "f.gpkg", FIELDS)).waiting == 0
    assert shares(workspace) == {"Boa Vista": (10, 1), "Água Clara": (3, 1)}
    mapped = workspace.predict(farms=farms, eudr=True, out=tmp_path / "plots.geojson")
    text = mapped.path.read_text("utf-8")
    assert {len(digits) for digits in re.findall(r"[\[,]-?\d+\.(\d+)", text)} == {6}
    features = json.loads(text)["features"]
    assert features[-1]["properties"] == {
        "ProducerName": "Água Clara",
        "ProductionPlace": "Água Clara",
        "ProducerCountry": "BR",
        "Area": pytest.approx(2.56, rel=0.01),
    }
    plots = mapped.to_frame().to_crs(CRS)
    assert (plots.is_valid & plots.exterior.is_ccw & (plots.count_interior_rings() == 0)).all()
    expected = shapely.union_all([RING, ground(50, 8, 60, 28), FIELDS[3]])  # and no sliver
    assert (len(plots), (plots.union_all() ^ expected).area < 0.002 * expected.area) == (4, True)


def test_plots_have_their_farms_columns_and_say_whether_they_are_checked(painted_with, tmp_path):
    workspace = painted_with(*FIELDS[3:])
    check(workspace, FIELDS, FARMS["Boa Vista"])
    plots = layer_of(workspace, farms=farm_file(tmp_path), view=True)
    assert pixel_bounds(plots.geometry) == [(20, 8, 50, 28), (50, 8, 60, 28), (84, 54, 100, 70)]
    assert plots[["farm", "farm_ID", "País", "source"]].values.tolist() == [
        ["Boa Vista", "0", "Brasil", "checked"],
        ["Boa Vista", "0", "Brasil", "checked"],
        ["Água Clara", "1", "Brasil", "model"],
    ]
    assert sorted(plots["hectares"]) == pytest.approx([2, 2.56, 5.4], rel=0.03)


def test_only_what_is_unchecked_is_selected_and_it_starts_from_what_is(painted_with, tmp_path):
    workspace = painted_with()
    farms = farm_file(tmp_path, {"A": ground(4, 4, 60, 28)})
    check(workspace, [ground(6, 6, 12, 12)], ground(0, 0, 16, 32))
    assert [chip.id for chip in workspace.select(farms=farms).chips] == [1, 2]
    assert shares(workspace)["A"][1] == pytest.approx(12 / 56, abs=0.01)
    package = workspace.qgis()
    assert pixel_bounds(gpd.read_file(package / "fields.gpkg", layer="fields").geometry) == [
        (6, 6, 12, 12)
    ]

    across = gpd.GeoDataFrame(geometry=[ground(20, 8, 50, 20)], crs=CRS)
    edit(package / "fields.gpkg", lambda table: pd.concat([table, across]))
    tick(package, [1, 2])
    assert workspace.import_(package).waiting == 0
    plots = layer_of(workspace, farms=farms)
    assert (pixel_bounds(plots.geometry), set(plots["source"])) == (
        [(6, 6, 12, 12), (20, 8, 50, 20)],
        {"checked"},
    )
    with pytest.raises(AlearnError, match="is checked"):
        workspace.select(farms=farms)


def test_a_farm_on_held_out_chips_is_neither_trained_on_nor_the_sample(painted_with, tmp_path):
    field = ground(104, 104, 116, 116)
    workspace = painted_with(field)
    (chip,) = workspace.select(farms=farm_file(tmp_path, {"A": field.buffer(10)})).chips
    assert (chip.id, chip.split) == (16, "test")
    assert len(gpd.read_file(workspace.qgis() / "fields.gpkg", layer="fields")) == 1
    workspace.import_(write_layer(tmp_path / "f.gpkg", [field.buffer(-7)]))
    assert list(layer_of(workspace)["source"]) == ["checked"]
    with sets_of(workspace) as sets:
        assert not any(sets.of(split) for split in Split)

    drawn = [chip.id for chip in workspace.select("random", 1).chips if chip.strategy == "holdout"]
    assert drawn == [13, 16]
    assert [(r.state, r.waiting) for r in workspace.status().rounds] == [("closed", 0), ("open", 3)]
    workspace.import_(
        write_layer(tmp_path / "all.gpkg", [ground(100, 100, 120, 120)]), complete=True
    )
    check(workspace, [ground(101, 101, 119, 119)], ground(98, 98, 122, 122))
    with sets_of(workspace) as sets:
        (label,) = sets.of(Split.TEST).labels
    assert label.reference.endswith("all.gpkg")
    assert pixel_bounds(layer_of(workspace).geometry) == [(101, 101, 119, 119)]


def test_a_farm_outside_the_imagery_is_named(painted_with, tmp_path, caplog):
    workspace = painted_with()
    before = contents(workspace)
    far = {"Longe": ground(500, 0, 520, 20)}
    with pytest.raises(AlearnError, match=r"No farm of .* lies on the imagery"):
        workspace.select(farms=farm_file(tmp_path, far))
    assert contents(workspace) == before
    farms = farm_file(
        tmp_path, far | {"Meio": ground(108, 10, 148, 20), "Perto": ground(9, 9, 20, 20)}
    )
    assert workspace.select(farms=farms).outside == ["Longe", "Meio"]
    assert "2 farms (Longe; Meio)" in caplog.text
    check(workspace, [ground(10, 10, 19, 19)], ground(0, 0, 128, 32))
    assert [share for _, share in shares(workspace).values()] == pytest.approx(
        [0, 0.5, 1], abs=0.01
    )


@pytest.mark.parametrize("seed", range(5))
def test_holes_are_cut_and_never_filled(seed, tmp_path):
    rng = np.random.default_rng(seed)
    holes = shapely.buffer(
        shapely.points(rng.uniform(0, 0.01, (12, 2))), rng.uniform(1e-6, 1e-3, 12)
    )
    plot = shapely.box(0, 0, 0.01, 0.01) - shapely.union_all(holes)
    plots = gpd.GeoDataFrame({"farm": [0]}, geometry=[plot], crs=DEGREES)
    eudr.write(plots, [{}], tmp_path / "p.geojson")
    written = gpd.read_file(tmp_path / "p.geojson").geometry.to_numpy()
    assert (shapely.is_valid(written) & (shapely.get_num_interior_rings(written) == 0)).all()
    assert (shapely.union_all(written) ^ plot).area < 1e-3 * plot.area


def test_a_second_clients_survey_changes_only_that_clients_farms(painted_with, tmp_path):
    neighbour = ground(22, 4, 30, 12)
    workspace = painted_with(neighbour)
    for name, field in {"a": ground(4, 4, 12, 12), "b": ground(14, 16, 30, 30)}.items():
        workspace.select(farms=write_layer(tmp_path / f"farm-{name}.gpkg", [field.buffer(10)]))
        workspace.import_(write_layer(tmp_path / f"{name}.gpkg", [field]))
    assert pixel_bounds(layer_of(workspace).geometry) == [
        (4, 4, 12, 12),
        (14, 16, 30, 30),
        (22, 4, 30, 12),
    ]


def test_a_surveyed_field_is_whole_however_far_it_runs_from_its_point(painted_with, tmp_path):
    workspace = painted_with()
    workspace.select(farms=farm_file(tmp_path, {"A": ground(9, 41, 11, 43).centroid}))
    assert (
        workspace.import_(write_layer(tmp_path / "f.gpkg", [ground(4, 38, 124, 48)])).waiting == 0
    )
    assert shares(workspace) == {"A": (12, 1)}


def test_a_package_stays_with_the_task_that_it_was_written_for(painted_with, base, tmp_path):
    workspace = painted_with(ground(104, 104, 116, 116))
    workspace.select(farms=farm_file(tmp_path, {"A": ground(98, 98, 126, 126)}))
    package = workspace.qgis()
    tick(package, [16])
    workspace.import_(package)
    workspace.select("random", 1)
    redraw(package / "fields.gpkg", 16, ground(102, 102, 118, 118))
    assert workspace.import_(package).waiting == 3
    assert pixel_bounds(layer_of(workspace).geometry) == [(102, 102, 118, 118)]

    workspace.import_(
        tmp_path / "layer.gpkg", done=write_layer(tmp_path / "d.gpkg", [ground(96, 96, 128, 128)])
    )
    other = Workspace.init(tmp_path / "other", base=base, chip_size=32)
    labels = workspace.root / "rounds/001/labels.gpkg"
    other.add(tmp_path / "painted.tif", splits=tmp_path / "corners.gpkg", fields=labels)
    for each in (workspace, other):
        with sets_of(each) as sets:
            assert not sets.of(Split.TEST)


def test_a_field_across_two_utm_zones_is_one_plot(empty, tmp_path):
    for zone, west in ((21, -54.006), (22, -54.001)):
        crs = f"EPSG:327{zone}"
        x, y = reproject(shapely.Point(west, -12), DEGREES, crs).coords[0]
        transform = Affine(10, 0, round(x), 0, -10, round(y))
        empty.add(write_raster(tmp_path / f"{zone}.tif", noise(8, 64, 64, zone), transform, crs))
    field = shapely.box(-54.004, -12.004, -53.997, -12.001)
    farms = write_layer(tmp_path / "farms.gpkg", [field.buffer(0.0003)], DEGREES)
    empty.select(farms=farms)
    empty.import_(write_layer(tmp_path / "f.gpkg", [field], DEGREES))
    (plot,) = empty.predict(farms=farms, eudr=True, out=tmp_path / "p.geojson").to_frame().geometry
    assert plot.hausdorff_distance(field) < 2e-6
    assert list(layer_of(empty, farms=farms)["source"]) == ["checked"]


def test_a_gap_in_the_imagery_is_named(empty, tmp_path, caplog):
    bands = noise()
    bands[:, 10:16, 10:16] = 0
    empty.add(write_raster(tmp_path / "gap.tif", bands))
    empty.select(farms=farm_file(tmp_path, {"A": ground(4, 4, 28, 28)}))
    assert "no data on part of 1 farm (A)" in caplog.text
    exports.pull(empty, {1: [exports.annotation(1)]})
    assert shares(empty)["A"][1] == pytest.approx(1 - 36 / 576, abs=0.01)


def test_a_shapefile_takes_any_names_of_columns(painted_with, tmp_path):
    columns = {"Observação": ["x"], "Observações": ["y"], "area_m2": [1]}
    farms = write_layer(tmp_path / "farms.gpkg", [FIELDS[3].buffer(20)], **columns)
    (plot,) = (
        painted_with(FIELDS[3])
        .predict(farms=farms, out=tmp_path / "p.shp")
        .to_frame()
        .to_dict("records")
    )
    assert (plot["Observaç"], plot["Observa_2"], plot["area_m2_2"]) == ("x", "y", 1)
