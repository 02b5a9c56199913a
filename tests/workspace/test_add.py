import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

from alearn import AlearnError
from alearn.imagery import splits
from alearn.imagery.chip import UNKNOWN, Grid
from alearn.imagery.reader import ChipReader
from alearn.states import Split
from tests.helpers import (
    contents,
    ground,
    noise,
    open_scene,
    query,
    sets_of,
    shifted,
    write_layer,
    write_raster,
)


def test_whole_chips_are_cut_from_the_top_left_and_added_once(empty, tmp_path):
    write_raster(tmp_path / "in/Scene é.TIF", noise(8, 70, 100))
    (tmp_path / "in/Scene é.TIF.aux.xml").write_text("<PAMDataset/>")
    assert [empty.add(tmp_path / "in").scenes for _ in "12"] == [1, 0]
    assert query(empty, "select row, col from chip") == [
        (r, c) for r in (0, 32) for c in (0, 32, 64)
    ]


def test_a_pair_reads_as_its_stack(tmp_path):
    pixels = noise(8, 64, 64)
    pair = [write_raster(tmp_path / f"{n}.tif", pixels[n : n + 4]) for n in (0, 4)]
    for scene in (open_scene(*pair), open_scene(write_raster(tmp_path / "s.tif", pixels))):
        chip = ChipReader(32).chip(1, scene, 32, 0)
        np.testing.assert_array_equal(chip.bands, pixels[:, 32:, :32])
        assert chip.grid.footprint.equals(ground(0, 32, 32, 64))


@pytest.mark.parametrize("nodata", [None, 0, -9999])
def test_what_counts_as_missing(tmp_path, nodata):
    pixels = noise().astype("float32")
    pixels[5, 0, 0], pixels[4:, 0, 1], pixels[2, 0, 2], pixels[2, 0, 3] = np.nan, 0, 0, -9999
    scene = open_scene(write_raster(tmp_path / "s.tif", pixels, nodata=nodata))
    chip = ChipReader(32).chip(1, scene, 0, 0)
    assert chip.valid[0, :5].tolist() == [False, False, True, False, True]
    assert np.isfinite(chip.window_b).all()


def test_a_pixel_in_degrees_has_its_true_area():
    grid = Grid("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 60), 8)
    assert grid.pixel_area == pytest.approx(5.58 * 11.141, rel=1e-3)


def test_a_tenth_of_the_blocks_each_for_val_and_test():
    points = np.random.default_rng(0).uniform(-1e6, 1e6, (5000, 2))
    drawn = splits.by_blocks(points, 1000, seed=0)
    assert [np.mean(drawn == name) for name in ("val", "test")] == pytest.approx(
        [0.1] * 2, abs=0.015
    )
    assert (splits.by_blocks(points // 1000 * 1000 + 1, 1000, seed=0) == drawn).all()
    assert (splits.by_blocks(points, 1000, seed=1) != drawn).any()


def test_a_place_has_its_split_whatever_scene_holds_it(empty, tmp_path):
    empty.add(write_raster(tmp_path / "whole.tif", noise(8, 480, 480)))
    empty.add(write_raster(tmp_path / "part.tif", noise(8, 320, 320), shifted(64, 96)))
    places = (
        "select count(distinct split) from chip group by round(x), round(y) having count(*) = 2"
    )
    assert query(empty, places) == [(1,)] * 100
    assert query(empty, "select count(distinct split), count(exclusion) from chip") == [(3, 0)]


def test_chips_that_overlap_a_held_out_area_are_never_selected(workspace, tmp_path):
    # Its top row lies half on the test row. Its second only overlaps the pool.
    no_holdout = write_layer(tmp_path / "none.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    workspace.add(
        write_raster(tmp_path / "b.tif", noise(8, 64, 64), shifted(0, 48)), splits=no_holdout
    )
    chosen = workspace.select("random", 999, holdout=0).chips
    assert len(chosen) == 48 + 2
    assert max((shapely.box(*c.bounds) & ground(0, 0, 256, 64)).area for c in chosen) == 0


def test_split_names_ignore_case_and_spaces(empty, tmp_path):
    thirds = [ground(n * 32, 0, n * 32 + 32, 32) for n in range(3)]
    layer = write_layer(tmp_path / "s.gpkg", thirds, Split=[" TEST ", "Val", None])
    empty.add(write_raster(tmp_path / "s.tif", noise(8, 32, 96)), splits=layer)
    assert query(empty, "select split from chip") == [("test",), ("val",), ("train",)]


def test_an_ftw_folder_brings_its_splits_and_masks(empty, tmp_path, caplog):
    folder, mask = tmp_path / "ftw/kenya", np.random.default_rng(0).integers(4, size=(1, 32, 32))
    for n in range(3):
        for part in ("s2_images/window_a", "s2_images/window_b", "label_masks/semantic_3class"):
            bands = mask.astype("uint8") if "masks" in part else noise(4)
            write_raster(folder / part / f"g{n}.tif", bands, shifted(32 * n), nodata=0)
    index = {"aoi_id": ["g0", "g1", "g2", "lost"], "split": ["train", "val", "test", "train"]}
    pd.DataFrame(index).to_parquet(folder / "chips_kenya.parquet")
    added = empty.add(tmp_path / "ftw")
    assert (added.chips, added.labelled) == ({"train": 1, "val": 1, "test": 1}, 3)
    assert "left out for a missing window: 1" in caplog.text
    with sets_of(empty) as sets:
        np.testing.assert_array_equal(sets.of(Split.VAL)[0].truth, mask[0])
    assert empty.finetune(epochs=1).round == 1
    assert empty.evaluate("polygons").rows[0].details["true_fields"] is not None


def test_a_labelled_chip_with_gaps_stays_labelled_when_it_is_scored(empty, land, tmp_path):
    pixels = noise()
    pixels[:, :16] = 0
    everything = write_layer(tmp_path / "f.gpkg", [ground(-9, -9, 99, 99)], split=["train"])
    empty.add(write_raster(tmp_path / "s.tif", pixels), fields=everything, splits=everything)
    empty.add(land.imagery, splits=everything)
    empty.select("confidence", 2, diverse=True, dry_run=True)
    with sets_of(empty) as sets:
        assert len(sets.of(Split.TRAIN)) == 1


def test_missing_imagery_is_unknown_in_the_truth(empty, tmp_path):
    pixels = noise()
    pixels[:, :2] = 0
    everything = write_layer(tmp_path / "f.gpkg", [ground(-9, -9, 99, 99)], split=["val"])
    empty.add(write_raster(tmp_path / "s.tif", pixels), fields=everything, splits=everything)
    with sets_of(empty) as sets:
        assert sets.of(Split.VAL)[0].truth[:4, 0].tolist() == [UNKNOWN, UNKNOWN, 1, 1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path, "does not exist"),
        (lambda path: path.write_text("no"), "cannot be read as a raster"),
        (lambda path: write_raster(path, noise(3)), "has 3 bands"),
        (lambda path: write_raster(path, noise(), crs=None), "has no CRS"),
    ],
)
def test_one_bad_file_adds_nothing(empty, land, tmp_path, make, cause):
    before = contents(empty)
    make(tmp_path / "bad.tif")
    with pytest.raises(AlearnError, match=rf"bad\.tif {cause}"):
        empty.add(land.imagery, tmp_path / "bad.tif")
    assert contents(empty) == before


@pytest.mark.parametrize(
    "other", [{"transform": shifted(0.5)}, {"crs": "EPSG:32722"}, {"bands": noise(4, 32, 33)}]
)
def test_windows_on_different_grids(empty, tmp_path, other):
    a = write_raster(tmp_path / "a.tif", noise(4))
    b = write_raster(tmp_path / "b.tif", **{"bands": noise(4)} | other)
    with pytest.raises(AlearnError, match="different grids"):
        empty.add(window_a=a, window_b=b)


def test_fields_that_lie_elsewhere(empty, land, tmp_path):
    before = contents(empty)
    with pytest.raises(AlearnError, match="touches this imagery"):
        empty.add(land.imagery, fields=write_layer(tmp_path / "f.gpkg", [ground(900, 0, 910, 9)]))
    assert contents(empty) == before
