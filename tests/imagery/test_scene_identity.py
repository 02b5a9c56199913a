"""A scene is identified by its grid and its pixels, whatever file they are in."""

import shutil

import numpy as np
import pytest
import rasterio.shutil

from alearn import AlearnError, Workspace
from tests.helpers import (
    contents,
    counting,
    ground,
    noise,
    pixels_of,
    query,
    shifted,
    write_layer,
    write_raster,
)

OLD = noise(8, 64, 64, seed=2023)
NEW = noise(8, 64, 64, seed=2024)
SWAPPED = [3, 2, 1, 4, 7, 6, 5, 8]


@pytest.fixture
def survey(tmp_path):
    return write_layer(tmp_path / "survey.gpkg", [ground(8, 8, 56, 56)])


@pytest.fixture
def labelled(empty, survey, tmp_path):
    """Four labelled chips of 2023, in imagery/stack.tif."""
    empty.add(write_raster(tmp_path / "imagery/stack.tif", OLD), year=2023, fields=survey)
    return empty


def years(workspace):
    return [year for (year,) in query(workspace, "select year from scene order by id")]


def vrt(folder, pixels):
    rasterio.shutil.copy(write_raster(folder / "tile.tif", pixels), folder / "s.vrt", driver="VRT")
    return folder / "s.vrt"


def test_the_same_pixels_are_one_scene_in_any_file(labelled, tmp_path):
    a, b = (write_raster(tmp_path / f"{n}.tif", OLD[n : n + 4]) for n in (0, 4))
    copies = vrt(tmp_path, OLD), write_raster(tmp_path / "f.tif", OLD.astype("float32"), tiled=True)
    assert labelled.add(*copies, window_a=a, window_b=b).scenes == 0


def test_one_pixel_or_another_place_makes_another_scene(labelled, tmp_path):
    other = OLD.copy()
    other[3, 50, 7] += 1
    moved = write_raster(tmp_path / "moved.tif", OLD, shifted(5000))
    assert labelled.add(write_raster(tmp_path / "other.tif", other), moved).scenes == 2


def test_vrts_of_equal_text_are_told_apart_and_their_sources_watched(empty, tmp_path):
    paths = [vrt(tmp_path / str(year), pixels) for year, pixels in ((2023, OLD), (2024, NEW))]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert [empty.add(path, year=int(path.parent.name)).scenes for path in paths] == [1, 1]
    write_raster(tmp_path / "2023/tile.tif", NEW)
    with pytest.raises(AlearnError, match="added as 2023, and may show other pixels"):
        empty.predict(out=tmp_path / "f.gpkg", year=2023)


@pytest.mark.parametrize("first_year", [2023, None])
def test_adding_next_years_imagery_changes_no_other_year(empty, tmp_path, first_year):
    empty.add(write_raster(tmp_path / "in/a.tif", OLD), year=first_year)
    write_raster(tmp_path / "in/b.tif", NEW)
    before = contents(empty)
    with pytest.raises(AlearnError, match=r"a\.tif was added before.*now given as 2024"):
        empty.add(tmp_path / "in", year=2024)
    with pytest.raises(AlearnError, match=r"b\.tif is new"):
        empty.add(tmp_path / "in", year=2024, correct=True)
    assert contents(empty) == before


def test_a_year_changes_only_with_correct_and_keeps_its_labels(labelled, tmp_path, cli):
    command = "-C", labelled.root, "add", tmp_path / "imagery", "--year", 2022
    assert (cli(*command)[0], years(labelled)) == (1, [2023])
    status, _, said = cli(*command, "--correct")
    assert (status, years(labelled), len(counting(labelled))) == (0, [2022], 4)
    assert "The labels of 4 of them stay" in said


def test_bands_are_corrected_freely_until_chips_are_labelled(empty, land, tmp_path):
    def bands():
        return query(empty, "select files ->> '$[0].bands' from scene")

    def mapped(*paths):
        return pixels_of(empty.predict(*paths, out=tmp_path / "m.tif", overwrite=True).path)

    order = [1, 3, 2, 4, 5, 7, 6, 8]
    path = write_raster(tmp_path / "s.tif", pixels_of(land.imagery)[np.subtract(order, 1)])
    empty.add(path, bands=range(1, 9))
    empty.add(path, bands=SWAPPED)
    empty.add(path, fields=land.fields)  # which says nothing of the bands
    assert bands() == [("[3,2,1,4,7,6,5,8]",)]
    with pytest.raises(AlearnError, match="--correct"):
        empty.add(path, bands=order)
    empty.add(path, bands=order, correct=True)
    expected = mapped(write_raster(tmp_path / "clean.tif", pixels_of(land.imagery), shifted(999)))
    for named in ([], [path], [shutil.copy(path, tmp_path / "copy.tif")]):
        np.testing.assert_array_equal(mapped(*named), expected)


def test_next_years_file_under_last_years_name_gets_none_of_its_labels(labelled, tmp_path):
    path = tmp_path / "imagery/stack.tif"
    write_raster(tmp_path / "archive/2023.tif", OLD, compress="deflate")
    write_raster(path, NEW)
    for command in (labelled.relink, labelled.report, lambda: labelled.add(path, year=2024)):
        with pytest.raises(AlearnError, match="may show other pixels"):
            command()
    assert labelled.relink(tmp_path) == 1
    assert (labelled.add(path, year=2024).scenes, years(labelled)) == (1, [2023, 2024])
    assert sorted(counting(labelled)) == [1, 2, 3, 4]


def test_a_better_image_of_the_season_is_taken_on_request(labelled, tmp_path):
    labelled.add(write_raster(tmp_path / "imagery/stack.tif", NEW), correct=True)
    assert (years(labelled), labelled.export(tmp_path / "out").chips) == ([2023], 4)


@pytest.mark.parametrize(("pixels", "place"), [(NEW, shifted(0)), (OLD, shifted(5000))])
def test_relink_refuses_other_imagery_of_the_same_name(labelled, tmp_path, pixels, place):
    (tmp_path / "imagery/stack.tif").unlink()
    write_raster(tmp_path / "disk/stack.tif", pixels, place)
    with pytest.raises(AlearnError, match="no file was found with its grid and its pixels"):
        labelled.relink(tmp_path / "disk")


@pytest.mark.parametrize(("pixels", "place"), [(NEW, shifted(0)), (OLD, shifted(5000))])
def test_pooling_compares_pixels_and_not_paths(labelled, base, tmp_path, pixels, place):
    path = tmp_path / "imagery/stack.tif"
    original = shutil.copy(path, tmp_path / "original.tif")
    ours = Workspace.init(tmp_path / "ours", base=base, chip_size=32)
    ours.add(write_raster(path, pixels, place), year=2024)
    with pytest.raises(AlearnError, match="no longer holds the imagery"):
        ours.add(labelled.root)
    labelled.relink(original)
    assert (ours.add(labelled.root).scenes, sorted(counting(ours))) == (1, [5, 6, 7, 8])


def test_one_image_cannot_be_pooled_as_two_years(labelled, base, tmp_path):
    ours = Workspace.init(tmp_path / "ours", base=base, chip_size=32)
    ours.add(write_raster(tmp_path / "copy.tif", OLD), year=2024)
    with pytest.raises(AlearnError, match="the same pixels as 2024"):
        ours.add(labelled.root)


def test_overlapping_scenes_without_a_year_are_not_mapped_as_one(empty, tmp_path):
    empty.add(write_raster(tmp_path / "a.tif", OLD), write_raster(tmp_path / "b.tif", NEW))
    with pytest.raises(AlearnError, match="may show different years"):
        empty.predict(out=tmp_path / "f.gpkg")


@pytest.mark.parametrize("is_known", [False, True])
def test_one_year_is_refused_for_two_images_of_one_area(empty, tmp_path, is_known):
    paths = [write_raster(tmp_path / f"{n}.tif", pixels) for n, pixels in enumerate((OLD, NEW))]
    if is_known:
        empty.add(*paths)
    with pytest.raises(AlearnError, match="different images of the same area"):
        empty.add(*paths, year=2024)


def test_one_year_is_refused_for_files_tagged_with_two_years(empty, tmp_path):
    for year in (2023, 2024):
        with rasterio.open(
            write_raster(tmp_path / f"in/{year}.tif", OLD, shifted(99 * year)), "r+"
        ) as raster:
            raster.update_tags(YEAR=year)
    with pytest.raises(AlearnError, match="tagged as 2023 and 2024"):
        empty.add(tmp_path / "in", year=2024)


def test_a_large_file_that_was_written_again_under_labels_must_be_accepted(
    empty, survey, tmp_path, monkeypatch
):
    for module in ("imagery.fingerprint", "imagery.changed_files"):
        monkeypatch.setattr(f"alearn.{module}.READ_WHOLE", 0)
    empty.add(path := write_raster(tmp_path / "s.tif", OLD), fields=survey)
    write_raster(path, OLD, compress="deflate")
    with pytest.raises(AlearnError, match="accept it with `alearn relink`"):
        empty.report()
    assert empty.relink() == 1
