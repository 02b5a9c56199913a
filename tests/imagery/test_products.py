"""Imagery as it arrives: on other scales, with fills, in products and in tiles."""

import shutil

import numpy as np
import pytest
import rasterio

from alearn import AlearnError
from alearn.imagery.opening import open_scenes
from alearn.imagery.reader import ChipReader
from tests.helpers import CRS, TRANSFORM, open_scene, shifted, write_raster

BANDS = ("B04", "B03", "B02", "B08")


def landscape():
    """Soil and crops: red varies most, and NIR is brightest."""
    soil = np.random.default_rng(0).random((2, 1, 32, 32))
    crop, bare = (
        np.array(bands)[:, None, None] for bands in ((300, 600, 250, 4200), (1900, 1300, 900, 2600))
    )
    return (crop + soil * (bare - crop)).reshape(8, 32, 32).round()


LAND = landscape()


def read(*paths, **reading):
    return ChipReader(32).chip(1, open_scene(*paths, **reading), 0, 0).bands


def filled(pixels, value, rows=20):
    return np.where(np.arange(32)[:, None] < rows, value, pixels)


@pytest.mark.parametrize(
    ("stored", "cause", "fixed_by", "clean"),
    [
        (LAND * 6.5535, "--reflectance-scale 65535", {"scales": (65535,)}, LAND),
        (LAND / 10, "--reflectance-scale 1000", {"scales": (1000,)}, LAND),
        (LAND / 100, "--reflectance-scale 100", {"scales": (100,)}, LAND),
        (
            LAND / np.array([1, 1, 1, 1e4] * 2)[:, None, None],
            "different scales",
            {"scales": (1e4, 1e4, 1e4, 1)},
            LAND,
        ),
        (filled(LAND, 9999), "--nodata 9999", {"nodata": 9999}, filled(LAND, 0)),
        (filled(LAND, -1), "--nodata -1", {"nodata": -1}, filled(LAND, 0)),
        (
            filled(LAND, [[[20]], [[90]], [[60]], [[-70]]] * 2, 6) + 1000,
            "--offset 1000",
            {"offsets": (1000, 1000)},
            None,
        ),
        (LAND - 1000, "--offset -1000", {"offsets": (-1000, -1000)}, LAND),
        (np.concatenate([LAND[:1], LAND]), "--bands", {"bands": tuple(range(2, 10))}, LAND),
    ],
)
def test_an_error_names_the_option_that_fixes_it(tmp_path, stored, cause, fixed_by, clean):
    path = write_raster(tmp_path / "s.tif", stored.astype("float32"))
    with pytest.raises(AlearnError, match=rf"s\.tif.*{cause}"):
        read(path)
    np.testing.assert_allclose(
        read(path, **fixed_by), stored - 1000 if clean is None else clean, atol=0.01
    )


@pytest.mark.parametrize(
    "stored",
    [
        filled(LAND / 1e4, -9999),
        filled(LAND / 1e4, -1),
        filled(LAND, 65535).astype("uint16"),
        filled(LAND, -32768).astype("int16"),
    ],
)
def test_an_impossible_fill_is_no_data(tmp_path, stored):
    np.testing.assert_allclose(
        read(write_raster(tmp_path / "s.tif", stored)), filled(LAND, 0), atol=0.01
    )


def test_a_pixel_with_the_fill_value_in_one_band_is_valid(tmp_path):
    ground = LAND.copy()
    ground[2, 25] = 255
    path = write_raster(tmp_path / "s.tif", filled(ground, 255))
    np.testing.assert_array_equal(read(path, nodata=255), filled(ground, 0))


def test_two_numbered_windows_in_one_stack_are_taken_in_order(tmp_path):
    names = [f"Band {number}" for number in (1, 2, 3, 4)] * 2
    np.testing.assert_array_equal(read(write_raster(tmp_path / "s.tif", LAND, names=names)), LAND)


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({"offsets": (1000, 1000)}, "removed already"),
        ({"scales": (0,)}, "full reflectance"),
        ({"bands": (1, 2, 3, 4)}, "must name 8"),
        ({"bands": (1, 2)}, "such as 3,2,1,4"),
    ],
)
def test_options_that_do_not_fit(tmp_path, reading, cause):
    with pytest.raises(AlearnError, match=cause):
        read(write_raster(tmp_path / "s.tif", LAND), **reading)


@pytest.mark.parametrize(
    "names",
    [
        ["Band 2", "Band 3", "Band 4", "Band 8"],
        ["banda_02", "banda_03", "banda_04", "banda_08"],
        ["Azul", "Verde", "Vermelho", "Infravermelho próximo"],
        ["Blue", "Green", "Red", "Near-Infrared"],
        ["0_B2_median", "0_B3_median", "0_B4_median", "0_B8_median"],
        ["B2 (490 nm)", "B3 (560 nm)", "B4 (665 nm)", "B8 (842 nm)"],
    ],
)
def test_band_names_as_people_write_them(tmp_path, names):
    pair = [
        write_raster(tmp_path / f"{n}.tif", LAND[n:][[2, 1, 0, 3]], names=names) for n in (0, 4)
    ]
    np.testing.assert_array_equal(read(*pair), LAND)


def test_unnamed_bands_that_look_swapped_are_refused_until_their_order_is_given(tmp_path):
    swapped = write_raster(tmp_path / "s.tif", LAND[[2, 1, 0, 3, 6, 5, 4, 7]])
    with pytest.raises(AlearnError, match="--bands 3,2,1,4,7,6,5,8 if blue comes first"):
        read(swapped)
    assert open_scene(swapped, bands=tuple(range(1, 9))).parts[0].bands == tuple(range(1, 9))


def product(folder, day, pixels, baseline="0509", metadata=None):
    root = folder / f"S2B_MSIL2A_{day}T100559_N{baseline}_R022_T21LWG_{day}T120000.SAFE"
    for band, values in zip(BANDS, pixels.astype("uint16"), strict=True):
        for metres in (10, 20):
            path = (
                root / f"GRANULE/L2A/IMG_DATA/R{metres}m/T21LWG_{day}T100559_{band}_{metres}m.jp2"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            grid = 32, 32, 1, CRS, TRANSFORM, "uint16"
            with rasterio.open(
                path, "w", "JP2OpenJPEG", *grid, reversible="YES", quality=100
            ) as out:
                out.write(values[None] // (metres // 10))
    if metadata:
        (root / "MTD_MSIL2A.xml").write_text(
            f'<r><BOA_ADD_OFFSET band_id="3">{metadata}</BOA_ADD_OFFSET></r>'
        )
    return root


def test_products_bring_their_own_offset_and_year_and_a_zip_can_move(empty, tmp_path):
    old = product(tmp_path, "20211101", LAND[:4], baseline="0301")
    new = product(tmp_path, "20220301", LAND[4:] + 500, metadata=-500)
    (tmp_path / "São").mkdir()
    zipped = shutil.make_archive(tmp_path / "São/b", "zip", tmp_path, new.name)
    for later in (new, product(tmp_path, "20220302", LAND[4:] + 1000), tmp_path / "São"):
        np.testing.assert_array_equal(read(old, later), LAND)
    with pytest.raises(AlearnError, match="one date, and a scene needs two"):
        empty.add(new)
    empty.add(window_a=old, window_b=zipped, sheet=tmp_path / "look.html")
    assert (
        "0 taken off A and 500 off B; 10 m pixels; of 2022" in (tmp_path / "look.html").read_text()
    )
    (tmp_path / "São").rename(tmp_path / "moved")
    assert empty.relink(tmp_path / "moved") == 1
    assert empty.predict(out=tmp_path / "c.tif").path.exists()


def test_windows_in_tiles_are_paired_by_their_grid(tmp_path):
    for tile, name in enumerate("xy"):
        write_raster(tmp_path / f"a/{name}.tif", LAND[:4] + tile, shifted(32 * tile))
        for band, values in zip(BANDS, LAND[4:] + tile, strict=True):
            write_raster(tmp_path / f"b/{'yx'[tile]}_{band}.tif", values[None], shifted(32 * tile))
    for tile, scene in enumerate(open_scenes(tmp_path / "a", tmp_path / "b")):
        np.testing.assert_array_equal(ChipReader(32).chip(1, scene, 0, 0).bands, LAND + tile)
    write_raster(tmp_path / "a/z.tif", LAND[:4], shifted(64))
    with pytest.raises(AlearnError, match=r"z\.tif has no tile on its grid"):
        open_scenes(tmp_path / "a", tmp_path / "b")
    write_raster(tmp_path / "a/z.tif", LAND[:4])
    with pytest.raises(AlearnError, match="show the same area"):
        open_scenes(tmp_path / "a", tmp_path / "b")


def test_the_sample_data_is_read_without_warnings(sample_data, caplog):
    denmark = sample_data / "denmark/window.tif"
    open_scene(denmark, denmark)
    open_scene(sample_data / "austria/stack.tif")
    open_scene(*sorted((sample_data / "germany").glob("*.tif")))
    assert not caplog.text
