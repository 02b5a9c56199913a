import json
import os
import signal
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
import torch
from affine import Affine

from alearn import AlearnError, Workspace
from alearn.imagery.mosaic import mosaics
from alearn.maps import fields
from alearn.model import blending
from alearn.model.engine import Engine
from connectors import fiboa
from tests import processes
from tests.helpers import (
    CRS,
    drawing,
    ground,
    mask_to_a_crop_that_nobody_grows,
    noise,
    open_scene,
    pixels_of,
    shifted,
    write_raster,
)
from tests.labels.test_masks import mosaic
from tests.models import by_brightness, painted


def mapped(workspace, *paths, name="f.gpkg", **options):
    out = workspace.predict(*paths, out=workspace.root / name, overwrite=True, **options).path
    return gpd.read_parquet(out) if out.suffix == ".parquet" else gpd.read_file(out)


class TileMean(Engine):
    """A model whose every logit is the mean of its tile's first band."""

    threads = 1
    put = get = staticmethod(np.asarray)

    def batch(self, size):
        return 1

    def __call__(self, stacks):
        return np.ones_like(stacks[:, :3]) * stacks[:, :1].mean(axis=(2, 3), keepdims=True), None


class LeftEdge(TileMean):
    """A model that gives the first band back, and adds 4 along its tile's left edge."""

    def __call__(self, stacks):
        return stacks[:, :3] + 4 * (np.arange(stacks.shape[-1]) == 0), None


def test_averaging_rotated_views_spreads_an_edge_bias_evenly():
    stacks = noise(8, 4, 4)[None].astype("float32")
    bias = LeftEdge().logits(stacks, averaged=True) - stacks[:, :3]
    assert bias[0, 0].tolist() == [[2, 1, 1, 2], [1, 0, 0, 1], [1, 0, 0, 1], [2, 1, 1, 2]]


def test_averaging_views_affects_only_the_call_that_asks_for_it(land, splits, tmp_path):
    """The model sees each square of 2 x 2 px by one corner, which every view puts elsewhere."""
    lopsided = by_brightness()
    lopsided.weights["encoder.model.conv1.0.weight"][0, :, 1:, 1:] *= torch.tensor([[4, 0], [0, 0]])
    lopsided.save(tmp_path / "base.ckpt")
    workspace = Workspace.init(tmp_path / "w", base=tmp_path / "base.ckpt", chip_size=32)
    workspace.add(land.imagery, fields=land.fields, splits=splits)
    plain = workspace.evaluate().rows
    assert workspace.evaluate(average_views=True).rows[0].pixel_iou != plain[0].pixel_iou
    assert workspace.evaluate().rows == plain
    maps = [workspace.predict(out=tmp_path / f"{a}.tif", average_views=a) for a in (False, True)]
    assert 0.8 < np.mean(pixels_of(maps[0].path) == pixels_of(maps[1].path)) < 1


def test_tiles_overlap_by_a_quarter_and_fade_into_each_other(tmp_path):
    assert (blending.starts(100, 32), blending.starts(20, 32)) == ([0, 24, 48, 68], [0])
    pixels = np.full((8, 56, 56), 300, "uint16")
    pixels[0, 32:] = 700  # so the upper tiles say 300, and the lower ones 600
    (scene,) = mosaics([open_scene(write_raster(tmp_path / "s.tif", pixels))])
    logits = np.concatenate(
        [s.logits for s in blending.strips(scene, scene.window, TileMean(), 32, False, False)],
        axis=1,
    )
    column = logits[0, :, 0]
    assert logits.shape == (3, 56, 56)
    assert (column[:24], column[32:]) == (pytest.approx(300), pytest.approx(600))
    assert (np.diff(column[23:33]) > 0).all()
    assert column[24:32] + column[31:23:-1] == pytest.approx(900)


def fields_in(classes, tmp_path, floor=0):
    bands = np.stack([classes, np.full_like(classes, 200)])
    path = write_raster(tmp_path / "c.tif", bands, names=["class", "confidence"])
    return fields.fields_of(path, 100, floor)


def test_two_fields_meet_in_the_middle_of_their_boundary(tmp_path):
    found = fields_in(drawing("####+### " * 8), tmp_path)
    assert (found.area.tolist(), found["confidence"].tolist()) == ([3600, 2800], [0.8, 0.8])


@pytest.mark.parametrize("seed", range(4))
def test_fields_are_whole_across_sections(tmp_path, monkeypatch, seed):
    whole = fields_in(mosaic(seed), tmp_path, 4000)
    monkeypatch.setattr(fields, "SECTION", 40)
    cut = fields_in(mosaic(seed), tmp_path, 4000)
    assert cut.is_valid.all()
    assert cut.union_all().area == pytest.approx(cut.area.sum())
    assert sorted(cut.area) == pytest.approx(sorted(whole.area), abs=900)


def test_every_format_holds_the_same_fields(workspace, land):
    found = {s: mapped(workspace, name=f"f.{s}") for s in ("gpkg", "fgb", "parquet", "geojson")}
    layer, truth = found["gpkg"], gpd.read_file(land.fields)
    assert layer.overlay(truth).area.sum() > 0.85 * layer.area.sum() > 2e6
    assert layer.union_all().area == pytest.approx(layer.area.sum())
    assert layer["metrics:area"].tolist() == pytest.approx(layer.area.tolist(), rel=2e-3)
    assert layer["metrics:perimeter"].tolist() == pytest.approx(layer.length.tolist(), rel=2e-3)
    assert layer["confidence"].between(1 / 3, 1).all()
    assert found["geojson"].crs == 4326
    for other in found.values():
        assert sorted(other.to_crs(CRS).area) == pytest.approx(sorted(layer.area), rel=1e-3)


def test_the_parquet_follows_fiboa(workspace, monkeypatch):
    monkeypatch.setattr(fiboa, "slices", partial(fiboa.slices, rows=7))
    layer = mapped(workspace, name="f.parquet")
    schema = pq.read_schema(workspace.root / "f.parquet")
    collection = json.loads(schema.metadata[b"collection"])
    assert "https://fiboa.org/specification/v0.3.0/schema.yaml" in collection["schemas"]["f"]
    assert {f.name: str(f.type) for f in schema if not f.nullable} == {
        "id": "string",
        "geometry": "binary",
    }
    assert str(schema.field("metrics:area").type) == "float"
    geo = json.loads(schema.metadata[b"geo"])
    assert geo["version"] == "1.1.0"
    assert geo["columns"]["geometry"]["bbox"] == list(layer.total_bounds)
    assert layer.geom_equals(mapped(workspace)).all()
    assert layer["id"].is_unique


def test_touching_scenes_map_as_one(workspace, land, tmp_path):
    pixels = pixels_of(land.imagery)
    halves = [
        write_raster(tmp_path / f"{n}.tif", pixels[..., n : n + 128], shifted(n)) for n in (128, 0)
    ]
    assert mapped(workspace, *halves).geom_equals(mapped(workspace)).all()


def test_a_scene_in_degrees(workspace, land, tmp_path):
    place = Affine(9.2e-5, 0, -57, 0, -9.04e-5, -12.66)
    layer = mapped(
        workspace, write_raster(tmp_path / "d.tif", pixels_of(land.imagery), place, 4326)
    )
    expected = sorted(mapped(workspace)["metrics:area"])
    assert sorted(layer["metrics:area"]) == pytest.approx(expected, rel=0.02, abs=200)


def test_a_small_scene_with_a_gap_as_classes(workspace, land, tmp_path):
    pixels = pixels_of(land.imagery)[:, :20, :50]
    pixels[:, :, :5] = 0
    workspace.predict(write_raster(tmp_path / "s.tif", pixels), out=tmp_path / "c.tif")
    with rasterio.open(tmp_path / "c.tif") as raster:
        assert (raster.nodata, raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (255, "COG")
        np.testing.assert_array_equal(raster.read(1) == 255, pixels[0] == 0)


@pytest.mark.parametrize("suffix", ["gpkg", "parquet", "fgb", "geojson"])
def test_land_cover_can_mask_every_field_away(workspace, land, tmp_path, caplog, suffix):
    scene = write_raster(tmp_path / "s.tif", pixels_of(land.imagery)[:, :200, :200])
    mask_to_a_crop_that_nobody_grows(workspace)
    assert mapped(workspace, scene, name=f"f.{suffix}", tile_size=64).empty
    assert "There is no field" in caplog.text


def test_a_refused_prediction_leaves_no_files(workspace, tmp_path):
    blank = write_raster(tmp_path / "blank.tif", noise() * 0)
    for paths, options, cause in [
        ([blank], {}, "has no data to map"),
        ([], {"out": blank}, "exists already"),
        ([], {"out": tmp_path / "f.csv"}, "has an unknown suffix"),
        ([], {"tile_size": 100}, "multiple of 32"),
    ]:
        with pytest.raises(AlearnError, match=cause):
            workspace.predict(*paths, **{"out": tmp_path / "f.gpkg"} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blank.tif", "farm"]


def die_while_writing():
    def half(path, *_, **__):
        Path(path).write_bytes(b"PAR1")
        os.kill(os.getpid(), signal.SIGKILL)

    fiboa.pq.ParquetWriter = half


def test_a_killed_run_leaves_no_output(workspace, tmp_path):
    out = tmp_path / "maps/f.parquet"
    assert processes.run(workspace, "predict", "--out", out, before=die_while_writing)[0] < 0
    assert not out.exists()
    workspace.predict(out=out)
    assert sorted(out.parent.iterdir()) == [out, out.with_suffix(".qml")]


def map_meanwhile(workspace, out):
    """Just before this run writes its map, another makes one of the same name from start to end."""
    write = fiboa.write

    def overtaken(*arguments):
        fiboa.write = write
        workspace.predict(out=out)
        write(*arguments)

    return overtaken


def test_two_runs_at_once_both_work(workspace, tmp_path, monkeypatch):
    out = tmp_path / "maps/f.parquet"
    monkeypatch.setattr(fiboa, "write", map_meanwhile(workspace, out))
    assert workspace.predict(out=out).fields == len(gpd.read_parquet(out)) > 0
    assert sorted(out.parent.iterdir()) == [out, out.with_suffix(".qml")]


def test_change_finds_a_lost_field_and_nothing_in_noise(workspace, land, tmp_path):
    pixels = pixels_of(land.imagery)
    for name, other in (("same", pixels), ("noisy", pixels + noise(8, 256, 256) % 9)):
        later = write_raster(tmp_path / f"{name}-year.tif", other)
        result = workspace.change(land.imagery, later, out=tmp_path / f"{name}.tif")
        assert (result.hectares, result.fields) == (0, 0)
    kept, lost = ground(20, 20, 60, 60), ground(96, 96, 160, 160)
    earlier = write_raster(tmp_path / "earlier.tif", painted([kept, lost], 256))
    later = write_raster(tmp_path / "later.tif", painted([kept], 256))
    result = workspace.change(earlier, later, out=tmp_path / "change.gpkg")
    mask = pixels_of(result.mask)[0] == 1
    assert mask[96:160, 96:160].sum() == mask.sum() == 64**2
    assert (result.hectares, result.changes["lost"]) == pytest.approx((40.96, 41))
    (field,) = gpd.read_file(result.layer).geometry
    assert field.equals(lost)
    with pytest.raises(AlearnError, match="different grids"):
        workspace.change(
            land.imagery, write_raster(later, pixels, shifted(0.5)), out=tmp_path / "x.tif"
        )
