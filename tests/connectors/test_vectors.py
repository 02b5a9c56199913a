import json
import shutil
import zipfile

import geopandas as gpd
import numpy as np
import pytest
import shapely

from alearn.labels.surveys import Layer
from connectors.errors import VectorError
from connectors.geometry import repaired
from connectors.vectors import Area, read_polygons, slices, write_layers
from connectors.vectors.formats import FORMATS
from tests.helpers import CRS, grid, ground, write_layer


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_written_layer_is_read_back(tmp_path, suffix):
    field = ground(0, 0, 4, 4)
    write_layers(tmp_path / f"f{suffix}", {"f": gpd.GeoDataFrame(geometry=[field], crs=CRS)})
    (back,) = read_polygons(tmp_path / f"f{suffix}").to_crs(CRS).geometry
    assert back.hausdorff_distance(field) < 0.05


def test_bow_ties_are_repaired_and_other_geometries_dropped(tmp_path):
    bow_tie = shapely.Polygon([(0, 0, 5), (2, 2, 5), (2, 0, 5), (0, 2, 5)])
    path = write_layer(tmp_path / "f.gpkg", [bow_tie, None, shapely.Point(0, 0, 5)])
    (shape,) = read_polygons(path).geometry
    assert (shape.area, shape.is_valid, shape.has_z) == (2, True, False)


def test_of_several_layers_only_a_named_one_is_taken(tmp_path):
    frames = {n: gpd.GeoDataFrame(geometry=[ground(0, 0, len(n), 1)], crs=CRS) for n in ("a", "bb")}
    write_layers(tmp_path / "f.gpkg", frames)
    assert read_polygons(tmp_path / "f.gpkg", "bb").area.tolist() == [200]
    with pytest.raises(VectorError, match=r"several layers \(a, bb\)"):
        read_polygons(tmp_path / "f.gpkg", "fields")


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("shape", "crs", "cause"),
    [
        (ground(0, 0, 1, 1), None, "no CRS"),
        (ground(0, 0, 1, 1), 4326, "not degrees"),
        (shapely.LineString(ground(0, 0, 1, 1).exterior.coords[:3]), CRS, "no polygons"),
    ],
)
def test_layers_that_cannot_be_fields(tmp_path, shape, crs, cause):
    with pytest.raises(VectorError, match=cause):
        read_polygons(write_layer(tmp_path / "f.shp", [shape], crs))


@pytest.mark.parametrize("form", ["zip", "kml", "parquet"])
def test_untidy_layers_give_the_labels_of_a_clean_one(tmp_path, form):
    one, two, three = ground(0, 0, 3, 3), ground(4, 0, 7, 3), ground(0, 4, 3, 7)
    shapes = [shapely.MultiPolygon([one, two]), shapely.force_3d(three, 9), three]
    if form != "zip":  # a shapefile has only one geometry type
        shapes += [one.centroid, shapely.LineString(one.exterior.reverse()), shapely.Polygon()]
    frame = gpd.GeoDataFrame(geometry=shapes, crs=CRS).to_crs(4326)
    path = tmp_path / f"São J.{form}"
    if form == "zip":
        (tmp_path / "in").mkdir()
        frame.to_file(tmp_path / "in/fields.shp")
        shutil.make_archive(path.with_suffix(""), "zip", tmp_path / "in")
    elif form == "kml":
        frame.to_file(path, driver="KML")
    else:
        frame.to_parquet(path)
    found = Layer.read(path, "fields").around(grid())
    expected = sorted(field.bounds for field in (one, two, three))
    assert sorted(field.bounds for field in shapely.set_precision(found, 0.1)) == expected


def test_the_one_layer_of_polygons_is_found_deep_in_an_archive(tmp_path):
    field = ground(0, 0, 4, 4)
    write_layer(tmp_path / "farm.shp", [field])
    write_layer(tmp_path / "gates.geojson", [field.centroid, field.boundary])
    with zipfile.ZipFile(tmp_path / "f.zip", "w") as archive:
        for file in set(tmp_path.iterdir()) - {tmp_path / "f.zip"}:
            archive.write(file, f"Área/2024/{file.name}")
            archive.writestr(f"__MACOSX/Área/2024/._{file.name}", "junk")
    assert read_polygons(tmp_path / "f.zip", "fields").area.tolist() == [1600]


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".fgb", ".shp", ".parquet"])
def test_only_the_columns_and_the_area_that_are_needed_are_read(tmp_path, suffix):
    fields = [ground(0, 0, 4, 4), ground(50, 0, 54, 4)]
    frame = gpd.GeoDataFrame({"SPLIT": ["val", "test"], "owner": 1}, geometry=fields, crs=CRS)
    write_layers(tmp_path / f"f{suffix}", {"f": frame.to_crs(4326)})
    area = Area({CRS: [ground(53, 3, 60, 9), ground(-20, -20, -9, -9)]})
    found = read_polygons(tmp_path / f"f{suffix}", columns=["split", "year"], area=area)
    assert found.drop(columns="geometry").to_dict("list") == {"split": ["test"]}


def test_attributes_and_second_geometries_do_not_get_in_the_way(tmp_path):
    field = ground(0, 0, 4, 4)
    columns = {"geometry": "square", "Split": "x", "split": "val", "shape": [field]}
    frame = gpd.GeoDataFrame(columns, geometry="shape", crs=CRS)
    frame.insert(0, "around", frame.buffer(50))
    frame.to_parquet(tmp_path / "f.parquet")
    for area in (None, Area({CRS: [field]})):
        found = read_polygons(tmp_path / "f.parquet", columns=["split"], area=area)
        assert (found.area.tolist(), found["split"].tolist()) == ([1600], ["val"])


def test_text_in_a_wrong_encoding_matters_only_where_it_is_needed(tmp_path):
    frame = gpd.GeoDataFrame({"name": ["São Desidério"]}, geometry=[ground(0, 0, 4, 4)], crs=CRS)
    frame.to_file(tmp_path / "f.shp", encoding="latin1")
    (tmp_path / "f.cpg").write_text("UTF-8")
    assert len(read_polygons(tmp_path / "f.shp")) == 1
    with pytest.raises(VectorError, match=r"right one in its \.cpg"):
        read_polygons(tmp_path / "f.shp", columns=["name"])


def test_a_tangled_ring_is_filled_and_a_ring_with_one_loop_is_repaired_exactly(tmp_path):
    circle = shapely.get_coordinates(shapely.Point(0, 0).buffer(100, 250))[:-1]
    looped = shapely.Polygon(circle[[0, 2, 1, *range(3, 1000)]])
    assert repaired(looped).equals(shapely.make_valid(looped, method="structure"))
    shuffled = shapely.Polygon(np.random.default_rng(0).permutation(circle))
    scribble = repaired(shuffled)
    assert (scribble.is_valid, scribble.area) == (True, pytest.approx(looped.area, rel=0.03))
    with pytest.raises(VectorError, match="crosses itself hundreds of times"):
        read_polygons(write_layer(tmp_path / "f.gpkg", [looped, shuffled]))


def write_geojson(path, *rings):
    shapes = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
    features = [{"type": "Feature", "geometry": shape} for shape in shapes]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_an_open_ring_is_closed_and_an_unreadable_one_reported(tmp_path, caplog):
    square = [[0, 0], [2, 0], [2, 2], [0, 2]]
    path = write_geojson(tmp_path / "f.geojson", square, [["0", "0"], *square])
    assert [shape.area for shape in read_polygons(path).geometry] == [4]
    assert "no readable shape (1)" in caplog.text


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_coordinates_that_are_not_numbers(tmp_path, value):
    path = write_geojson(tmp_path / "f.geojson", [[0, 0], [2, 0], [value, 2], [0, 2], [0, 0]])
    with pytest.raises(VectorError, match="not numbers"):
        read_polygons(path)


def test_a_real_zipped_shapefile(sample_data):
    assert len(read_polygons(sample_data / "bahia/LEM_dataset_100.zip")) == 100


@pytest.mark.parametrize(("count", "rows"), [(0, [[]]), (2, [[0, 1]]), (3, [[0, 1], [2]])])
def test_slices_contain_each_row_once(count, rows):
    frame = gpd.GeoDataFrame(geometry=[shapely.Point(0, 0)] * count)
    assert [list(some.index) for some in slices(frame, rows=2)] == rows
