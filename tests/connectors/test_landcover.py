import numpy as np
import pytest
import rasterio
from affine import Affine

import configs
from connectors.errors import LandCoverError
from connectors.landcover import LandCover
from tests.helpers import CRS, TRANSFORM, write_raster

CROPS = configs.preset("soy")["landcover"]["agriculture"]
NAN = np.nan


def top_row(path, codes, **options):
    return LandCover([path], codes, **options).agriculture(CRS, TRANSFORM, (6, 6))[0]


@pytest.mark.parametrize(
    ("dtype", "nodata", "values", "codes", "expected"),
    [
        ("uint8", None, [39, 15, 0, 27, 46], CROPS, [1, 0, NAN, NAN, 1, NAN]),
        ("uint8", 255, [1, 0, 255, 0, 1], [1], [1, 0, NAN, 0, 1, NAN]),
        ("uint8", None, [1, 0, 0, 0, 1], [1], [1, 0, 0, 0, 1, NAN]),
        ("float32", -3.4e38, [39, 3, -3.4e38, NAN, 20], CROPS, [1, 0, NAN, NAN, 1, NAN]),
    ],
)
def test_codes_and_no_data(tmp_path, dtype, nodata, values, codes, expected):
    path = write_raster(tmp_path / "map.tif", np.array([[values] * 6], dtype), nodata=nodata)
    np.testing.assert_array_equal(top_row(path, codes), expected)


def test_a_coarser_map_is_taken_by_nearest_neighbour(tmp_path):
    bands = np.array([[[39, 3], [3, 3]]], "uint8")
    path = write_raster(tmp_path / "map.tif", bands, TRANSFORM @ Affine.scale(3))
    assert top_row(path, CROPS).tolist() == [1, 1, 1, 0, 0, 0]


def test_a_stack_needs_its_year(tmp_path):
    bands = np.stack([np.full((6, 6), code, "uint8") for code in (3, 39)])
    path = write_raster(tmp_path / "years.tif", bands, names=["cover_2019", "cover_2020"])
    assert [top_row(path, CROPS, year=year)[0] for year in (2019, 2020)] == [0, 1]
    with pytest.raises(LandCoverError, match="2019 to 2020"):
        LandCover([path], CROPS)


def test_mapbiomas_as_downloaded_on_a_utm_grid(sample_data):
    path = sample_data / "landcover/mapbiomas-brazil-collection-80-campinas-2022.tif"
    with rasterio.open(path) as raster:
        classes = raster.read(1)
    whole = Affine(60, 0, 265_000, 0, -60, 7_495_000)
    agriculture = LandCover([path], CROPS).agriculture("EPSG:32723", whole, (1000, 1000))
    expected = np.isin(classes[classes > 0], CROPS).mean()
    assert np.nanmean(agriculture) == pytest.approx(expected, abs=0.003)


def test_a_map_in_parts_and_a_folder_of_years(tmp_path):
    files = [("parts/w", 39, 0), ("parts/e", 3, 3), ("y/c_2019", 3, 0), ("y/c_2020", 39, 0)]
    for name, code, left in files:
        place = TRANSFORM @ Affine.translation(left, 0)
        write_raster(tmp_path / f"{name}.tif", np.full((1, 6, 3), code, "uint8"), place)
    assert top_row(tmp_path / "parts", CROPS).tolist() == [1, 1, 1, 0, 0, 0]
    assert [top_row(tmp_path / "y", CROPS, year=year)[0] for year in (2019, 2020)] == [0, 1]
    with pytest.raises(LandCoverError, match="2019 to 2020"):
        LandCover([tmp_path / "y"], CROPS)
