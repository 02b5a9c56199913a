import geopandas as gpd
import pytest
import shapely

from connectors.errors import VectorError
from connectors.vectors import read_polygons, write_layers
from tests.helpers import CRS, ground, write_layer


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".fgb", ".shp", ".parquet"])
def test_there_and_back(tmp_path, suffix):
    field = ground(0, 0, 4, 4)
    write_layers(tmp_path / f"f{suffix}", {"f": gpd.GeoDataFrame(geometry=[field], crs=CRS)})
    (back,) = read_polygons(tmp_path / f"f{suffix}").to_crs(CRS).geometry
    assert back.hausdorff_distance(field) < 0.05


def test_bow_ties_are_repaired_and_strays_dropped(tmp_path):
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
        (ground(0, 0, 1, 1).boundary, CRS, "no polygons"),
    ],
)
def test_layers_that_cannot_be_fields(tmp_path, shape, crs, cause):
    with pytest.raises(VectorError, match=cause):
        read_polygons(write_layer(tmp_path / "f.shp", [shape], crs))
