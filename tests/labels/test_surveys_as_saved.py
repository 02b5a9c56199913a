"""Surveys as people save them: each gives its four fields, or a refusal that names the cause."""

import shutil

import geopandas as gpd
import pytest
import shapely

from alearn import AlearnError
from tests.helpers import CRS, ground, labels_of, noise, pixel_bounds, write_layer, write_raster
from tests.models import painted

FIELDS = [ground(4, 4, 16, 20), ground(16, 4, 28, 20), ground(36, 4, 48, 20), ground(48, 4, 60, 20)]
POINTS = [*FIELDS[:3], FIELDS[3].centroid]


@pytest.fixture
def waiting(painted_with):
    workspace = painted_with()
    both = write_layer(workspace.root.with_name("both.gpkg"), [ground(0, 0, 64, 32)])
    workspace.select("random", 2, holdout=0, within=both, push=False)
    return workspace


def imported(workspace, path, **options):
    workspace.import_(path, **options)
    return pixel_bounds(labels_of(workspace).geometry)


@pytest.mark.parametrize(
    "shapes",
    [
        [*FIELDS[:2], *(shapely.LineString(field.exterior) for field in FIELDS[2:])],
        [shapely.MultiLineString([field.exterior for field in FIELDS])],
        [shapely.Polygon(field.exterior, [field.exterior]) for field in FIELDS],
        [
            shapely.MultiPolygon(FIELDS[:2]),
            shapely.GeometryCollection([shapely.MultiPolygon(FIELDS[2:])]),
        ],
        [*FIELDS, *(field.centroid for field in FIELDS)],
        FIELDS * 2,
    ],
    ids=["closed paths", "one path of parts", "doubled rings", "parts", "labels", "duplicates"],
)
@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_shapes_that_are_plainly_fields(waiting, tmp_path, shapes, suffix, caplog):
    caplog.clear()
    assert imported(waiting, write_layer(tmp_path / f"s.{suffix}", shapes)) == pixel_bounds(FIELDS)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (POINTS, r"points or open lines outside its polygons \(1, the first at 500540"),
        ([*FIELDS, ground(0, 0, 32, 32)], "1 polygon with several others inside"),
        ([*FIELDS[::2], ground(2, 2, 18, 22), ground(34, 2, 50, 22)], "4 of 4 polygons overlap"),
        ([*FIELDS, ground(2, 9, 15, 27), ground(50, 9, 62, 27)], "put the year in a column `year`"),
    ],
)
def test_other_shapes_than_fields_are_refused(waiting, tmp_path, shapes, cause):
    with pytest.raises(AlearnError, match=cause):
        waiting.import_(write_layer(tmp_path / "s.gpkg", shapes))
    assert waiting.status().rounds[0].labelled == 0


def test_add_refuses_them_too(empty, tmp_path):
    stack = write_raster(tmp_path / "stack.tif", painted(FIELDS, 64))
    with pytest.raises(AlearnError, match="points or open lines"):
        empty.add(stack, fields=write_layer(tmp_path / "s.gpkg", POINTS))


@pytest.mark.parametrize("option", ["complete", "presence_only", "unknown"])
def test_each_option_that_the_refusal_names_settles_a_point(waiting, tmp_path, option):
    value = write_layer(tmp_path / "u.gpkg", FIELDS[3:]) if option == "unknown" else True
    path = write_layer(tmp_path / "s.gpkg", POINTS)
    assert imported(waiting, path, **{option: value}) == pixel_bounds(FIELDS[:3])


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_rows_without_a_shape_are_counted(waiting, tmp_path, caplog, suffix):
    path = write_layer(tmp_path / f"s.{suffix}", [None, *FIELDS, None])
    assert imported(waiting, path) == pixel_bounds(FIELDS)
    assert "no readable shape (2)" in caplog.text


def test_a_shapefiles_old_index_hides_nothing(waiting, tmp_path):
    far = [ground(5000 + 40 * n, 0, 5030 + 40 * n, 30) for n in range(40)]
    path, index = tmp_path / "s.shp", tmp_path / "s.qix"
    gpd.GeoDataFrame(geometry=FIELDS[::2] + far, crs=CRS).to_file(path, SPATIAL_INDEX="YES")
    old = index.read_bytes()
    write_layer(path, FIELDS[::2] + far + FIELDS[1::2])
    index.write_bytes(old)
    assert imported(waiting, path) == pixel_bounds(FIELDS)


def test_a_zipped_geodatabase(waiting, tmp_path):
    (tmp_path / "sent").mkdir()
    gpd.GeoDataFrame(geometry=FIELDS, crs=CRS).to_file(
        tmp_path / "sent/f.gdb", driver="OpenFileGDB"
    )
    path = shutil.make_archive(tmp_path / "s", "zip", tmp_path / "sent")
    assert imported(waiting, path) == pixel_bounds(FIELDS)


def test_a_local_crs_is_named(waiting, tmp_path):
    with pytest.raises(AlearnError, match="local CRS"):
        waiting.import_(
            write_layer(tmp_path / "s.gpkg", FIELDS, 'LOCAL_CS["Farm",UNIT["metre",1]]')
        )


def test_closed_paths_in_another_layer_are_fields_and_its_points_are_named(
    waiting, tmp_path, caplog
):
    layers = {
        "talhoes": FIELDS[:2],
        "caminhos": [shapely.LineString(field.exterior) for field in FIELDS[2:]],
        "pontos": [ground(0, 28, 2, 30).centroid],
    }
    for name, shapes in layers.items():
        gpd.GeoDataFrame(geometry=shapes, crs=CRS).to_file(tmp_path / "s.gpkg", layer=name)
    assert imported(waiting, tmp_path / "s.gpkg") == pixel_bounds(FIELDS)
    assert "points or open lines outside its polygons (1," in caplog.text


def test_slivers_inside_a_field_do_not_make_it_a_farm(waiting, tmp_path):
    slivers = [ground(x, 8, x + 0.1, 8.1) for x in (6, 9)]
    path = write_layer(tmp_path / "s.gpkg", FIELDS + slivers)
    assert set(pixel_bounds(FIELDS)) <= set(imported(waiting, path))


@pytest.mark.parametrize(
    ("years", "cause"),
    [
        ([2024, 2024, 2015, 2018], "year of planting"),
        (["2023/24", "2023/2024", "2018/19", "2018-19"], "another year than 2024 to 2 fields"),
        ([2018, 2018, 2019, 2019], "says 2019, and the imagery is of 2024"),
    ],
)
def test_a_column_of_years_drops_no_field_in_silence(empty, tmp_path, years, cause):
    imagery = write_raster(tmp_path / "s.tif", noise(8, 32, 64))
    with pytest.raises(AlearnError, match=cause):
        empty.add(imagery, fields=write_layer(tmp_path / "s.gpkg", FIELDS, year=years), year=2024)
