"""Importing a package or a labels.gpkg applies only the edits that were made in it."""

import shutil

import geopandas as gpd
import pytest
import shapely

from alearn import AlearnError, Workspace
from tests.exports import annotation, pull, square
from tests.helpers import (
    counting,
    edit,
    ground,
    labels_of,
    noise,
    query,
    redraw,
    tick,
    write_layer,
    write_raster,
)


@pytest.fixture
def row(empty, land, tmp_path):
    """An open round of chips 1 to 8, which are the top row of `land`."""
    nothing = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    empty.add(land.imagery, splits=nothing, year=2024)
    empty.select("random", 8, within=write_layer(tmp_path / "w.gpkg", [ground(0, 0, 256, 32)]))
    return empty


@pytest.fixture
def package(row):
    """Ana's, with a field of 1 ha drawn on chip 1."""
    folder = row.qgis(annotators=["Ana"]) / "Ana"
    redraw(folder / "fields.gpkg", 1, ground(2, 2, 12, 12))
    return folder


def hectares(workspace, chip):
    return labels_of(workspace).query(f"chip_id == {chip}").area.sum() / 1e4


def reviewers_copy(workspace, folder):
    return shutil.copy(workspace.root / "rounds/001/labels.gpkg", folder / "reviewed.gpkg")


@pytest.mark.parametrize("form", ["folder", "fields", "zip", "flat zip", "moved"])
def test_a_package_gives_its_ticked_chips_and_unknown_areas_in_any_form(
    row, package, tmp_path, form
):
    redraw(package / "fields.gpkg", 3, ground(66, 2, 76, 12))  # begun, and not ticked
    write_layer(package / "unknown.gpkg", [ground(16, 16, 26, 26)])
    tick(package, [1, 2])
    path = {
        "folder": lambda: package,
        "fields": lambda: package / "fields.gpkg",
        "zip": lambda: shutil.make_archive(tmp_path / "Ana!", "zip", package.parent, "Ana"),
        "flat zip": lambda: shutil.make_archive(tmp_path / "work", "zip", package),
        "moved": lambda: shutil.copytree(package, tmp_path / "mail/Ana (1)").parent,
    }[form]()
    row.import_(path)
    assert {id: label.annotator for id, label in counting(row).items()} == {1: "Ana", 2: "Ana"}
    assert (hectares(row, 1), labels_of(row, layer="unknown").area.sum()) == (1, 10_000)
    assert row.withdraw_labels(from_=path).unlabelled == [1, 2]


def test_without_ticks_only_edited_chips_are_taken_and_a_folder_is_refused(row, package):
    redraw(package / "fields.gpkg", 4, ground(100, 2, 132, 12))  # it spills onto chip 5
    with pytest.raises(AlearnError, match="is marked as done"):
        row.import_(package)
    assert row.import_(package / "fields.gpkg").labelled == [1, 4]


def test_joining_two_outlines_is_an_edit_though_no_vertex_moves(row):
    path = row.qgis() / "fields.gpkg"
    offered = gpd.read_file(path, layer="fields")
    merged = offered.dissolve("chip_id").explode()
    chip = next(
        id for id in merged.index if (merged.index == id).sum() < (offered["chip_id"] == id).sum()
    )
    redraw(path, chip, *merged.loc[[chip]].geometry)
    assert row.import_(path).labelled == [chip]


def test_the_ticks_of_another_package_in_the_folder_are_ignored(row, package, tmp_path):
    other = row.qgis(tmp_path / "downloads")
    tick(other, range(1, 9))
    assert row.import_(shutil.copy(package / "fields.gpkg", other / "ana.gpkg")).labelled == [1]


def test_a_package_sent_again_leaves_a_correction_and_a_withdrawal(row, package, tmp_path):
    tick(package, [1, 3])
    row.import_(package)
    redraw(reviewed := reviewers_copy(row, tmp_path), 1, ground(2, 2, 22, 22))
    row.import_(reviewed)
    row.withdraw_labels(chip=3)
    redraw(package / "fields.gpkg", 2, ground(30, 24, 66, 30))  # it spills onto both
    tick(package, [1, 2, 3])
    assert row.import_(shutil.copytree(package, tmp_path / "again")).labelled == [2]
    assert (sorted(counting(row)), hectares(row, 1)) == ([1, 2], 4)
    redraw(package / "fields.gpkg", 3, ground(70, 2, 80, 12))
    assert row.import_(package).labelled == [3]


def test_only_the_package_itself_can_revert_an_edit_and_no_older_copy(row, package, tmp_path):
    tick(package, [1])
    older = shutil.copytree(package, tmp_path / "older")
    row.import_(package)
    edit(package / "fields.gpkg", lambda table: table[table["chip_id"].notna()])
    assert (row.import_(package).emptied, row.import_(older).changed) == ([1], 0)
    shutil.copy(older / "fields.gpkg", package)
    assert row.import_(package).labelled == [1]


def test_ticking_the_models_outlines_does_not_replace_an_annotation(row, package):
    pull(row, {2: [annotation(1, square(50))]})
    tick(package, [2])
    row.import_(package)
    assert counting(row)[2].origin == "label-studio"


def test_a_reviewers_copy_undoes_no_withdrawal_deletion_or_edit(row, tmp_path):
    pull(row, {id: [annotation(id, square(50), by=id)] for id in (1, 2, 3, 4)})
    reviewed = reviewers_copy(row, tmp_path)
    row.withdraw_labels(annotator=2)
    pull(row, {3: [], 4: [annotation(4, square(25), by=4, minute=30)]}, day=2)
    redraw(reviewed, 1, ground(2, 2, 34, 12))  # it spills onto chip 2
    assert row.import_(reviewed).labelled == [1]
    assert (sorted(counting(row)), hectares(row, 4)) == ([1, 4], 0.64)


def test_a_reviewer_can_revert_a_chip_to_an_earlier_revision(row, tmp_path):
    nothing = write_layer(tmp_path / "f.gpkg", [ground(40, 2, 50, 12)])
    row.import_(nothing, complete=True)
    pull(row, {1: [annotation(1, square(50))]})
    redraw(reviewed := reviewers_copy(row, tmp_path), 1)
    assert row.import_(reviewed).emptied == [1]


def test_a_package_follows_its_scene_into_a_new_workspace_and_into_no_other_year(
    row, package, base, tmp_path
):
    tick(package, [1])
    new = Workspace.init(tmp_path / "new", base=base, from_=row.root)
    assert new.import_(package).labelled == [1]
    later = Workspace.init(tmp_path / "later", base=base, chip_size=32)
    later.add(write_raster(tmp_path / "undated.tif", noise(8, 32, 256)))
    later.select("random", 8)
    with pytest.raises(AlearnError, match="another area or other imagery"):
        later.import_(package)


def test_a_new_field_where_two_years_overlap_needs_its_chip_id(row, tmp_path):
    row.cancel()
    row.add(write_raster(tmp_path / "2025.tif", noise()), year=2025)
    row.select("random", 2, within=write_layer(tmp_path / "w.gpkg", [ground(0, 0, 32, 32)]))
    folder = row.qgis()
    redraw(folder / "fields.gpkg", 1, ground(2, 2, 12, 12))
    tick(folder, [1, 65])
    with pytest.raises(AlearnError, match="Fill in its `chip_id`"):
        row.import_(folder)
    assert row.import_(folder, year=2024).labelled == [1]
    with pytest.raises(AlearnError, match="Fill in its `chip_id`"):
        row.import_(folder, year=2025)
    edit(folder / "fields.gpkg", lambda table: table.fillna({"chip_id": 1}))
    assert row.import_(folder).changed == 1


def test_the_fields_layer_of_a_package_of_patches_is_recognised(workspace, tmp_path):
    chips = workspace.select("random-agriculture", 4, patch=16, holdout=0).chips
    copy = tmp_path / "copy.shp"
    gpd.read_file(workspace.qgis() / "fields.gpkg", layer="fields").to_file(copy)
    with pytest.raises(AlearnError, match="is as `alearn qgis` wrote it"):
        workspace.import_(copy)
    redraw(copy, chips[0].id, shapely.box(*chips[0].patch).buffer(-40), layer=None)
    assert workspace.import_(copy).labelled == [chips[0].id]
    assert query(workspace, "select count(patch) from label") == [(1,)]


def test_a_stopped_qgis_leaves_no_package_in_the_way(row, monkeypatch):
    with monkeypatch.context() as patch:
        written = []

        def stop_at_the_second(project):
            written.append(project)
            if len(written) == 2:
                raise KeyboardInterrupt
            return ""

        patch.setattr("connectors.qgis.Project.xml", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            row.qgis(annotators=["Ana", "Bo"])
    assert len(list(row.qgis(annotators=["Ana", "Bo"]).glob("*/fields.gpkg"))) == 2


def test_two_reviewers_copies_under_one_name_each_change_their_own_chip(row, tmp_path):
    pull(row, {id: [annotation(id, square(50))] for id in (1, 3)})
    original = shutil.copy(row.root / "rounds/001/labels.gpkg", tmp_path / "original.gpkg")
    for id in (1, 3):
        copy = shutil.copy(original, tmp_path / "labels.gpkg")
        redraw(copy, id, ground(32 * id - 30, 2, 32 * id - 20, 12))
        assert row.import_(copy).labelled == [id]


def test_an_older_copy_in_the_rounds_folder_is_replaced_by_a_current_one(row, tmp_path):
    pull(row, {id: [annotation(id, square(50))] for id in (1, 3)})
    older = reviewers_copy(row, tmp_path)
    row.withdraw_labels(chip=3)
    redraw(ours := shutil.copy(older, row.root / "rounds/001/labels.gpkg"), 1, ground(2, 2, 12, 12))
    row.import_(ours)
    assert (list(labels_of(row).area), ours.with_stem("labels.kept-1").exists()) == ([10_000], True)


def test_importing_only_the_fields_keeps_the_packages_unknown_areas(row, package, tmp_path):
    write_layer(package / "unknown.gpkg", [ground(16, 16, 26, 26)])
    tick(package, [1])
    row.import_(package)
    assert row.import_(shutil.copy(package / "fields.gpkg", tmp_path)).changed == 0


def test_a_package_still_imports_after_its_imagery_is_corrected(empty, land, tmp_path):
    empty.add(path := write_raster(tmp_path / "s.tif", noise()))
    empty.select("random", 1)
    tick(folder := empty.qgis(), [1])
    empty.add(write_raster(path, noise(seed=1)), correct=True)
    assert empty.import_(folder).changed == 1


def test_a_copy_without_chip_ids_is_recognised_by_its_offered_outlines(row, package, tmp_path):
    fields = gpd.read_file(package / "fields.gpkg", layer="fields").geometry
    assert row.import_(write_layer(tmp_path / "mine.gpkg", fields)).labelled == [1]


def test_a_copy_without_its_record_undoes_no_correction_either(row, package, tmp_path):
    tick(package, [1])
    row.import_(package)
    redraw(reviewed := reviewers_copy(row, tmp_path), 1, ground(2, 2, 22, 22))
    row.import_(reviewed)
    gpd.read_file(package / "fields.gpkg", layer="fields").to_file(tmp_path / "fields.shp")
    assert row.import_(tmp_path / "fields.shp").changed == 0


def test_a_selection_is_not_taken_for_fields(row, package):
    with pytest.raises(AlearnError, match="outlines of chips, and no fields"):
        row.import_(package / "selection.gpkg")
