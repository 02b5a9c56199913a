"""Bands, masks, dates and pixel sizes, as other tools export them."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp
from scipy.io import netcdf_file

from alearn import AlearnError
from connectors.errors import RasterError
from tests.helpers import CRS, NORTH, TRANSFORM, WEST, open_scene, write_raster
from tests.imagery.test_products import BANDS, LAND, filled, read

WHOLE = LAND.astype("uint16")
SHOWN = filled(np.ones((1, 32, 32)), 0).astype("uint16")


def windows(folder, names, order, file="{}.tif"):
    return [
        write_raster(folder / file.format(n), WHOLE[4 * n :][order], names=names) for n in (0, 1)
    ]


def tagged(path, **tags):
    with rasterio.open(path, "r+") as raster:
        raster.update_tags(**tags)
    return path


def test_eight_unnamed_bands_that_are_not_two_seasons(tmp_path):
    red, green, blue, nir = LAND[:4]
    edges = [red + share * (nir - red) for share in (0.2, 0.75, 0.95)]
    for bands in ([blue, green, red, *edges, nir, nir], LAND[[0, 4, 1, 5, 2, 6, 3, 7]]):
        path = write_raster(tmp_path / "s.tif", np.array(bands, "uint16"))
        with pytest.raises(AlearnError, match="1,3,5,7,2,4,6,8 if the seasons alternate"):
            read(path)
    np.testing.assert_array_equal(read(path, bands=(1, 3, 5, 7, 2, 4, 6, 8)), LAND)


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["banda azul", "banda verde", "banda roja", "infrarrojo cercano"], [2, 1, 0, 3]),
        (["azul", "verde", "vermelha", "borda vermelha", "infravermelho próximo"], [2, 1, 0, 1, 3]),
        (
            ["coastal_blue", "blue", "green_i", "green", "yellow", "red", "rededge", "nir"],
            [0, 2, 0, 1, 1, 0, 1, 3],
        ),
    ],
)
def test_band_names_of_other_languages_and_sensors(tmp_path, names, order):
    np.testing.assert_array_equal(read(*windows(tmp_path, names, order)), LAND)


@pytest.mark.parametrize(
    ("name", "year"),
    [
        ("Rio_Verde_{}", None),
        ("T33UUP_20230925T201019_{}_10m", 2023),
        ("2022-06-17-00_00_L2A_{}_(Raw)", 2022),
    ],
)
def test_band_files_are_known_by_their_own_words_and_give_their_date(tmp_path, name, year):
    for number, band in enumerate(BANDS * 2):
        write_raster(tmp_path / "ab"[number // 4] / f"{name.format(band)}.tif", WHOLE[None, number])
    np.testing.assert_array_equal(read(tmp_path / "a", tmp_path / "b"), LAND)
    assert open_scene(tmp_path / "a", tmp_path / "b").year == year


@pytest.mark.parametrize(
    "time", ["20230925T201019", "2023-09-25 20:10:19", "20230925_201019", "25.09.2023"]
)
def test_the_time_of_day_is_no_year(tmp_path, time):
    assert (
        open_scene(tagged(write_raster(tmp_path / "s.tif", WHOLE), SENSING_TIME=time)).year == 2023
    )


def test_an_alpha_band_or_a_data_mask_hides_pixels(tmp_path):
    stack = write_raster(tmp_path / "s.tif", np.concatenate([WHOLE, SHOWN]))
    with rasterio.open(stack, "r+") as raster:
        raster.colorinterp = [ColorInterp.gray, *[ColorInterp.undefined] * 7, ColorInterp.alpha]
    pair = [
        write_raster(
            tmp_path / f"{n}.tif",
            np.concatenate([WHOLE[n : n + 4], SHOWN]),
            names=[*BANDS, "dataMask"],
        )
        for n in (0, 4)
    ]
    for paths in ([stack], pair):
        np.testing.assert_array_equal(read(*paths), filled(LAND, 0))


def test_a_float_fill_and_a_scale_tag_that_was_applied_already(tmp_path):
    path = write_raster(tmp_path / "s.tif", filled(LAND / 1e4, -0.1).astype("float32"))
    with rasterio.open(path, "r+") as raster:
        raster.scales = [0.0001] * 8
    np.testing.assert_allclose(read(path, nodata=-0.1), filled(LAND, 0), atol=0.01)


def write_netcdf(path, dates):
    """Write a variable for each band, as openEO does. Day 12,220 after 1990 is in 2023."""
    with netcdf_file(path, "w") as file:
        file.Conventions = "CF-1.9"
        axes = {
            "t": 12_220 + np.arange(len(dates)),
            "y": NORTH - 5 - 10 * np.arange(32),
            "x": WEST + 5 + 10 * np.arange(32),
        }
        for name, values in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, "d", (name,))
            axis[:] = values
            axis.standard_name = "time" if name == "t" else f"projection_{name}_coordinate"
            axis.units = "days since 1990-01-01" if name == "t" else "m"
        file.createDimension("one", 1)
        file.createVariable("crs", "i", ("one",)).crs_wkt = rasterio.crs.CRS.from_string(
            CRS
        ).to_wkt()
        for index in (2, 1, 0, 3):
            band = file.createVariable(BANDS[index], "h", ("t", "y", "x"))
            band[:], band.grid_mapping = dates[:, index], "crs"
    return path


def test_netcdf_as_two_windows_or_as_two_dates(tmp_path, empty):
    both = WHOLE.reshape(2, 4, 32, 32)
    pair = [write_netcdf(tmp_path / f"{n}.nc", both[n : n + 1]) for n in (0, 1)]
    stack = write_netcdf(tmp_path / "both.nc", both)
    for paths in (pair, [stack]):
        np.testing.assert_array_equal(read(*paths), LAND)
    empty.add(stack)
    assert empty.predict(out=tmp_path / "f.tif", year=2023).missing == 0
    with pytest.raises(AlearnError, match="has 2 dates"):
        read(stack, stack)


def test_one_season_or_no_nir_is_told_what_to_do_and_that_works(empty, tmp_path):
    season = write_raster(tmp_path / "season.tif", WHOLE[:4])
    colours = write_raster(tmp_path / "colours.tif", WHOLE[:3])
    for path in (season, colours):
        with pytest.raises(AlearnError, match="give it as both --window-a and --window-b"):
            empty.add(path)
    with pytest.raises(AlearnError, match="--bands 1,2,3,2"):
        empty.add(window_a=colours, window_b=colours)
    assert empty.add(window_a=colours, window_b=colours, bands=[1, 2, 3, 2]).scenes == 1
    assert empty.predict(out=tmp_path / "f.tif").missing == 0


@pytest.mark.parametrize("metres", [3, 30])
def test_other_pixel_sizes_than_the_models_are_refused(workspace, tmp_path, metres):
    path = write_raster(tmp_path / "s.tif", WHOLE, TRANSFORM @ Affine.scale(metres / 10))
    for command, paths in ((workspace.predict, [path]), (workspace.change, [path, path])):
        with pytest.raises(AlearnError, match=f"pixels of {metres} m.*gdalwarp -tr 10 10"):
            command(*paths, out=tmp_path / "out.gpkg")


def test_change_refuses_the_later_year_first(workspace, tmp_path):
    paths = [tagged(write_raster(tmp_path / f"{n}.tif", WHOLE + n), YEAR=2024 - n) for n in (0, 1)]
    with pytest.raises(AlearnError, match="Name the earlier imagery first"):
        workspace.change(*paths, out=tmp_path / "c.gpkg")


def test_a_repeated_window_is_refused(empty, cli):
    status, _, error = cli(
        "-C", empty.root, "add", "--window-a", "1.tif", "--window-a", "2.tif", "--window-b", "3.tif"
    )
    assert (status, "give it once" in error) == (2, True)


def test_a_local_crs_is_named(tmp_path):
    with pytest.raises(RasterError, match="local CRS"):
        read(write_raster(tmp_path / "s.tif", WHOLE, crs='LOCAL_CS["Farm",UNIT["metre",1]]'))


def test_a_colour_in_a_bands_name_overrules_its_number(tmp_path):
    names = ["B1 Blue", "B2 Green", "B3 Red", "B4 NIR"]
    np.testing.assert_array_equal(read(*windows(tmp_path, names, [2, 1, 0, 3])), LAND)


@pytest.mark.parametrize(
    ("names", "order", "cause"),
    [
        ([f"stack_{n}" for n in range(1, 5)], [2, 1, 0, 3], "blue comes first"),
        ([f"BAND{n}" for n in range(13, 17)], [2, 1, 0, 3], "blue comes first"),
        (None, [3, 0, 1, 2], "as NIR would be"),
    ],
)
def test_names_that_only_count_do_not_hide_a_wrong_order(tmp_path, names, order, cause):
    with pytest.raises(AlearnError, match=cause):
        read(*windows(tmp_path, names, order))


def test_a_mask_for_each_window_of_a_stack(tmp_path):
    half = np.ones((1, 32, 32), "uint16")
    half[..., :16] = 0
    names = [f"{band}_{w}" for w in "ab" for band in (*BANDS, "dataMask")]
    bands = np.concatenate([WHOLE[:4], np.ones_like(half), WHOLE[4:], half])
    pixels = read(write_raster(tmp_path / "s.tif", bands, names=names))
    assert (pixels[4:, :, :16].any(), pixels[4:, :, 16:].all()) == (False, True)


def test_a_mask_in_a_file_of_its_own_is_not_ignored(tmp_path):
    for name, band in zip([*BANDS, "dataMask"], [*WHOLE[:4], 0 * WHOLE[0]], strict=True):
        write_raster(tmp_path / f"a/day_{name}_(Raw).tiff", band[None])
    with pytest.raises(AlearnError, match="says that there is no data"):
        read(tmp_path / "a", tmp_path / "a")


def test_years_in_names_that_conflict(workspace, tmp_path):
    def window(name, first):
        return write_raster(tmp_path / f"{name}.tif", WHOLE[first:][:4])

    a, b = window("s2_20240501", 0), window("s2_20190925", 4)
    with pytest.raises(AlearnError, match="should show one crop year"):
        open_scene(a, b)
    assert open_scene(a, b, year=2024).year == 2024
    assert open_scene(a, window("soja_2021_export20250312", 4)).year is None
    stacks = [write_raster(tmp_path / f"stack_{2024 - n}.tif", WHOLE + n) for n in (0, 1)]
    with pytest.raises(AlearnError, match="Name the earlier imagery first"):
        workspace.change(*stacks, out=tmp_path / "c.gpkg")
