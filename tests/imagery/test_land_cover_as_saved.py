"""Which ground counts as farmland, for land cover as people hold it."""

import shutil

import numpy as np
import pytest

from alearn import AlearnError, Workspace
from alearn.imagery.workspace_chips import Chips
from alearn.store.opening import open_workspace
from tests.helpers import CRS, TRANSFORM, shifted, write_raster

NAN = np.nan


@pytest.fixture
def farmland(tmp_path, base):
    """Makes a workspace from maps of one row of codes each, and returns its agriculture there."""

    def make(maps, nodata=None, **options):
        paths = [
            write_raster(
                tmp_path / f"maps/{name}.tif", np.array([[codes] * 4], "uint8"), nodata=nodata
            )
            for name, codes in maps.items()
        ]
        made = Workspace.init(tmp_path / "w", base=base, landcover=paths, **options)
        return top_row(made, len(next(iter(maps.values()))))

    return make


def top_row(workspace, width, year=None):
    with open_workspace(workspace.root) as opened:
        return Chips(opened).landcover.map.agriculture(CRS, TRANSFORM, (1, width), year)[0].tolist()


@pytest.mark.parametrize(
    ("maps", "options", "expected"),
    [
        ({"corine": [12, 18, 25, 41, 27]}, {"agriculture": [12, 18]}, [1, 1, 0, 0, 0]),
        ({"corine": [12, 23, 25, 41]}, {"agriculture": list(range(12, 23))}, [1, 0, 0, 0]),
        (
            {"33U_20230101-20240101": [5, 2], "33U_20240101-20250101": [2, 5]},
            {"agriculture": [5], "year": 2023},
            [1, 0],
        ),
        ({"mapbiomas": [39, 41, 3, 0, 27]}, {"agriculture": [18]}, [1, 1, 0, NAN, NAN]),
        ({"classes": [1, 2, 3, 0]}, {"agriculture": [1]}, [1, 0, 0, NAN]),
        ({"tagged": [1, 2, 0, 9]}, {"agriculture": [1], "nodata": 9}, [1, 0, 0, NAN]),
        ({"mask": [255, 0, 255, 0]}, {"agriculture": [255]}, [1, 0, 1, 0]),
        ({"mask": [1, 0, 255]}, {"agriculture": [1]}, [1, 0, NAN]),
        ({"east": [0, 0, 1], "west": [1, 0, 0]}, {"agriculture": [1]}, [1, 0, 1]),
        ({"peru_coverage_2023": [21, 40, 3]}, {}, [1, 1, 0]),
        ({"brazil_coverage_2023": [21, 40, 3, 49]}, {}, [0, 1, 0, 0]),
        ({"indonesia_coverage": [49, 64, 21, 35, 3]}, {}, [1, 1, 1, 1, 0]),
        ({"2023/cover": [39, 3], "2024/cover": [39, 39]}, {"year": 2023}, [1, 0]),
    ],
)
def test_what_is_farmland(farmland, maps, options, expected):
    np.testing.assert_array_equal(farmland(maps, **options), expected)


@pytest.mark.parametrize(
    ("maps", "options", "cause"),
    [
        ({"a": [39, 3], "b": [10, 40]}, {}, "another legend"),
        ({"2021/a": [10, 40], "2024/a": [39, 3]}, {"year": 2024}, "another legend"),
        ({"2023/a": [39, 3], "2024/a": [39, 3]}, {}, "years 2023 to 2024"),
        ({"scattered": [1, 0, 2, 0] * 4}, {"agriculture": [1]}, "may be a class or missing data"),
    ],
)
def test_what_is_refused(farmland, maps, options, cause):
    with pytest.raises(AlearnError, match=cause):
        farmland(maps, **options)


def test_a_folder_that_all_the_files_share_names_no_year(tmp_path, base):
    path = write_raster(
        tmp_path / "project 2019/cover.tif", np.array([[[39, 3]]], "uint8"), shifted(0)
    )
    made = Workspace.init(tmp_path / "w", base=base, landcover=path)
    with open_workspace(made.root) as opened:
        assert Chips(opened).landcover.year_for(2024) is None


def test_relink_finds_land_cover_that_moved(farmland, tmp_path):
    farmland({"cover": [39, 3]})
    shutil.move(tmp_path / "maps", tmp_path / "disk")
    workspace = Workspace(tmp_path / "w")
    assert workspace.relink(tmp_path / "disk") == 1
    assert top_row(workspace, 2) == [1, 0]
