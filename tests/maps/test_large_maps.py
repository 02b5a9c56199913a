"""Maps that are too large for one grid, one run or one machine."""

import os
import signal

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.warp import reproject

from alearn.maps import chunks, seams
from alearn.maps.chunks import Predictor
from connectors import geometry
from tests import processes
from tests.helpers import CRS, ground, pixels_of, query, shifted, write_raster
from tests.maps.test_mapping import mapped

DATE_LINE = Affine(10, 0, 818_500, 0, -10, 8_140_000), "EPSG:32760"
"""Its first 256 pixels lie across 180 degrees, in Fiji."""


def matched(layer, others):
    pairs = layer[["geometry"]].reset_index().overlay(others[["geometry"]].reset_index())
    unions = layer.area[pairs["index_1"]].values + others.area[pairs["index_2"]].values - pairs.area
    return (pairs.area / unions > 0.7).sum() / max(len(layer), len(others))


def layer(*fields):
    shapes, margins = zip(*fields, strict=True)
    return gpd.GeoDataFrame({"margin": margins}, geometry=list(shapes), crs=CRS)


def test_the_whole_copy_of_a_field_is_kept_and_a_long_one_is_joined():
    west = layer(
        (ground(40, 0, 60, 10), 1), (ground(0, 20, 60, 30), 1), (ground(45, 40, 55, 50), 5)
    )
    east = layer(
        (ground(40, 0, 90, 10), 9), (ground(30, 20, 99, 30), 1), (ground(46, 40, 56, 50), 5)
    )
    found = sorted(
        shapely.set_precision(seams.combine([west, east]).geometry.values, 0.01),
        key=lambda f: f.area,
    )
    expected = [ground(45, 40, 55, 50), ground(40, 0, 90, 10), ground(0, 20, 99, 30)]
    assert shapely.hausdorff_distance(found, expected).max() < 0.1


def test_fields_over_two_zones_come_out_whole_and_once(workspace, land, tmp_path):
    pixels = pixels_of(land.imagery)
    east, place = reproject(pixels[..., 90:], src_transform=shifted(90), src_crs=CRS, dst_crs=32722)
    halves = [
        write_raster(tmp_path / "w.tif", pixels[..., :166]),
        write_raster(tmp_path / "e.tif", east, place, 32722),
    ]
    both, whole = mapped(workspace, *halves), mapped(workspace)
    assert both.is_valid.all()
    both = both.set_geometry(both.to_crs(CRS).make_valid())
    assert both.union_all().area == pytest.approx(both.area.sum(), rel=1e-4)
    crossing = whole[whole.intersects(ground(166, 0, 166.1, 256)) & (whole.area > 20_000)]
    assert matched(crossing, both) * len(both) >= 0.7 * len(crossing) > 2


def test_a_shape_is_cut_at_the_antimeridian_and_a_wide_one_is_not():
    square = shapely.box(818_500, 8_138_000, 820_500, 8_140_000)
    cut = geometry.reproject(square, DATE_LINE[1], geometry.DEGREES)
    assert (len(cut.geoms), cut.bounds[::2]) == (2, (-180, 180))
    assert geometry.reproject(cut, geometry.DEGREES, geometry.EQUAL_AREA).area == pytest.approx(
        4e6, rel=0.003
    )
    wide = geometry.reproject(shapely.box(-100, 0, 100, 1), geometry.DEGREES, geometry.EQUAL_AREA)
    assert wide.contains(shapely.Point(0, 1000))


def test_a_scene_on_the_antimeridian_has_its_true_areas(workspace, empty, land, tmp_path):
    scene = write_raster(tmp_path / "fiji.tif", pixels_of(land.imagery), *DATE_LINE)
    found, expected = mapped(workspace, scene, name="f.geojson"), mapped(workspace)
    assert found.total_bounds[::2].tolist() == [-180, 180]
    for column in ("hectares", "metrics:perimeter"):
        assert found[column].sum() == pytest.approx(expected[column].sum(), rel=0.01)
    assert found.to_crs(6933).area.sum() / 1e4 == pytest.approx(found["hectares"].sum(), rel=0.001)
    empty.add(
        scene, write_raster(tmp_path / "bolivia.tif", pixels_of(land.imagery), DATE_LINE[0], 32720)
    )
    assert query(empty, "select count(exclusion) from chip") == [(0,)]


def kill_at_the_third_small_chunk():
    predict, done = Predictor.__call__, []
    chunks.SIDE = 100

    def fatal(*arguments):
        if len(done) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        done.append(predict(*arguments))
        return done[-1]

    Predictor.__call__ = fatal


def test_a_killed_map_resumes_and_gives_the_same_layer(workspace, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "alearn")
    expected = mapped(workspace, tile_size=64)
    out = tmp_path / "maps/f.gpkg"
    command = "predict", "--out", out, "--tile-size", 64
    assert processes.run(workspace, *command, before=kill_at_the_third_small_chunk)[0] < 0
    monkeypatch.setattr(chunks, "SIDE", 100)
    workspace.predict(out=out, tile_size=64)
    assert "Resuming, with 2 of 9 chunks done" in caplog.text
    assert gpd.read_file(out).geom_equals(expected).all()
    np.testing.assert_allclose(gpd.read_file(out)["confidence"], expected["confidence"], atol=1e-4)
    assert sorted(path.name for path in out.parent.iterdir()) == ["f.gpkg", "f.qml"]
