"""Files in the forms that users have are read like a clean file, or refused with a reason."""

import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine

from alearn import AlearnError, Workspace
from alearn.imagery.reader import ChipReader
from alearn.settings import Settings
from tests.helpers import TRANSFORM, edit_settings, noise, open_scene, write_raster

CLEAN, RGBN = noise(), ["B04", "B03", "B02", "B08"]


def read(*paths, offsets=(None, None)):
    return ChipReader(32).chip(1, open_scene(*paths, offsets=offsets), 0, 0)


@pytest.mark.parametrize(
    ("pixels", "names"),
    [
        (CLEAN.astype("int16"), None),
        (CLEAN.astype("float64"), [f"Band {n}" for n in range(1, 9)]),
        (CLEAN.astype("float32") / 1e4, None),
        (CLEAN[[2, 1, 0, 3, 6, 5, 4, 7]], ["blue", "green", "red", "nir"] * 2),
        (CLEAN[[2, 1, 0, 3, 6, 5, 4, 7]], ["B2", "B3", "B4", "B8", "B2_1", "B3_1", "B4_1", "B8_1"]),
        (np.roll(CLEAN, 4, axis=0), [f"{window}_{band}" for window in "BA" for band in RGBN]),
        (CLEAN[[0, 1, 2, 3, 0, 4, 5, 6, 7, 0]], [*RGBN, "B8A", *RGBN, "SCL"]),
        (
            CLEAN[[2, 1, 0, 3, 6, 5, 4, 7]],
            [c + n for n in "12" for c in ("blue", "green", "red", "nir")],
        ),
        (np.roll(CLEAN, 4, axis=0), [band + window for window in "BA" for band in RGBN]),
        (np.roll(CLEAN, 4, axis=0), [f"{c}_{w}" for w in "BA" for c in ("R", "G", "B", "NIR")]),
        (CLEAN, ["R", "G", "B", "NIR", "R_1", "G_1", "B_1", "NIR_1"]),
    ],
)
def test_stacks_that_read_as_the_clean_one(tmp_path, pixels, names):
    chip = read(write_raster(tmp_path / "s.tif", pixels, names=names))
    np.testing.assert_allclose(chip.bands, CLEAN, atol=0.01)


def test_a_file_for_each_band(tmp_path):
    for number, band in enumerate(CLEAN):
        write_raster(tmp_path / "ab"[number // 4] / f"T21_{RGBN[number % 4]}_10m.TIF", band[None])
    write_raster(tmp_path / "a/T21_SCL_20m.tif", CLEAN[:1])
    np.testing.assert_array_equal(read(tmp_path / "a", tmp_path / "b").bands, CLEAN)


def test_an_offset_must_be_given_unless_the_file_declares_it(tmp_path):
    path = write_raster(tmp_path / "s.tif", np.concatenate([CLEAN[:4], CLEAN[4:] + 1000]))
    with pytest.raises(AlearnError, match=r"Window B of .*s\.tif .* --offset 1000"):
        read(path)
    np.testing.assert_array_equal(read(path, offsets=(0, 1000)).bands, CLEAN)
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = [1e-4] * 8, [0] * 4 + [-0.1] * 4
    np.testing.assert_allclose(read(path).bands, CLEAN, atol=0.01)


def test_a_scene_that_is_mostly_no_data_is_still_calibrated(tmp_path):
    pixels = np.zeros((8, 512, 512), "float32")
    pixels[:, 64:96, 64:96] = CLEAN / 1e4
    assert open_scene(write_raster(tmp_path / "s.tif", pixels)).gains == (10_000,) * 8


def test_a_dark_chip_of_an_ftw_folder_is_not_refused_as_8_bit(empty, tmp_path):
    for window in "ab":
        write_raster(tmp_path / f"lake/s2_images/window_{window}/1.tif", CLEAN[:4] // 20)
    pd.DataFrame({"aoi_id": ["1"], "split": ["val"]}).to_parquet(
        tmp_path / "lake/chips_lake.parquet"
    )
    assert empty.add(tmp_path / "lake").chips["val"] == 1


def test_no_data_as_a_mask(tmp_path):
    with rasterio.open(write_raster(tmp_path / "s.tif", CLEAN), "r+") as raster:
        raster.write_mask(valid := np.indices((32, 32))[0] > 2)
    np.testing.assert_array_equal(read(tmp_path / "s.tif").valid, valid)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        ((CLEAN // 16).astype("uint8"), "8-bit picture"),
        ((CLEAN // 16).astype("float32"), "8-bit picture"),
        (noise(12), "has 12 bands"),
    ],
)
def test_stacks_that_are_refused(tmp_path, pixels, cause):
    with pytest.raises(AlearnError, match=cause):
        read(write_raster(tmp_path / "s.tif", pixels))


def test_add_says_how_it_read_a_file_and_recognises_a_copy(empty, tmp_path, cli):
    path = write_raster(tmp_path / "s.tif", CLEAN / 1e4, TRANSFORM @ Affine.scale(6))
    _, out, err = cli("-C", empty.root, "add", path, shutil.copy(path, tmp_path / "Cópia de s.tif"))
    assert "Added 1 chip:" in out
    for fact in ("multiplied by 10000; 60 m pixels", "models expect 10 m", "s.tif is a copy of"):
        assert fact in err


def agriculture(tmp_path, path, **options):
    workspace = Workspace.init(tmp_path / "w", base="imagenet:resnet18", landcover=path, **options)
    return Settings.read(workspace.root / "alearn.toml").landcover.agriculture


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("MapBiomas_8_2022", {}, "39 soybean"),
        ("mapbiomas-brazil-collection-80-campinas-2022", {}, "39 soybean"),
        ("br156_jari_85a22", {"year": 2020}, "39 soybean"),
        ("esa_worldcover_utm21j", {}, "Agriculture is 40 cropland."),
        ("esa_worldcover_utm21j", {"preset": "pasture"}, "is 30 grassland, 40 cropland."),
    ],
)
def test_real_land_cover(sample_data, tmp_path, caplog, name, options, said):
    caplog.set_level("INFO", "alearn")
    codes = agriculture(tmp_path, sample_data / f"landcover/{name}.tif", **options)
    assert said in caplog.text
    assert (20 in codes) == ("worldcover" not in name)  # sugar cane there, shrubland here


@pytest.mark.parametrize(
    ("given", "expected"), [([36], [35, 36, 46, 47, 48, 74]), ([57, 58], [57, 58])]
)
def test_parent_codes_and_other_countries(tmp_path, given, expected):
    path = write_raster(tmp_path / "m.tif", np.array([[[3, 46, 57, 58]]], "uint8"))
    assert agriculture(tmp_path, path, agriculture=given) == expected


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        (noise(3).astype("uint8"), "coloured picture"),
        (np.array([[[3, 20.5]]]), "holds fractions"),
        (np.array([[[1, 2, 5]]], "uint8"), "Say which are farmland"),
        (np.array([[[11, 21, 41, 81, 82]]], "uint8"), "Say which are farmland"),
        (np.array([[[20, 30, 40, 112]]], "uint8"), "Say which are farmland"),
    ],
)
def test_land_cover_that_is_refused(tmp_path, bands, cause):
    with pytest.raises(AlearnError, match=cause):
        agriculture(tmp_path, write_raster(tmp_path / "m.tif", bands))
    assert not (tmp_path / "w").exists()


def test_land_cover_set_in_the_settings_is_read_by_its_legend(empty, land, tmp_path):
    classes = np.full((1, 256, 256), 20, "uint8")
    classes[:, ::4] = 10
    write_raster(tmp_path / "map.tif", classes)
    empty.add(land.imagery)
    edit_settings(empty, "# path = 'brazil_coverage_2024.tif'", f"path = '{tmp_path / 'map.tif'}'")
    with pytest.raises(AlearnError, match=r"WorldCover, but .* codes of MapBiomas"):
        empty.score()
    write_raster(tmp_path / "map.tif", np.where(classes == 10, 3, classes))
    edit_settings(empty, "agriculture = [18,", "agriculture = [18]  #")
    empty.score(tmp_path / "scores.csv")
    assert set(pd.read_csv(tmp_path / "scores.csv")["agriculture"]) == {0.75}


def test_settings_saved_on_windows(workspace):
    path = workspace.root / "alearn.toml"
    clean = Settings.read(path)
    path.write_text(text := path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert Settings.read(path) == clean
    path.write_text(text, "utf-16")
    with pytest.raises(AlearnError, match="UTF-8"):
        Settings.read(path)


def test_data_between_the_sampled_squares_sets_the_scale(tmp_path):
    pixels = np.zeros((8, 1500, 1500), "float32")
    pixels[:, 88:104, 88:104] = CLEAN[:, :16, :16] / 1e4
    assert set(open_scene(write_raster(tmp_path / "s.tif", pixels)).gains) == {10_000}
