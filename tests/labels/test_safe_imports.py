"""Imports and outputs that could destroy work unnoticed."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from alearn import AlearnError, Workspace
from alearn.imagery.chip import BACKGROUND, INTERIOR
from alearn.states import Split
from tests.helpers import (
    contents,
    counting,
    edit,
    execute,
    ground,
    labels_of,
    noise,
    query,
    sets_of,
    write_layer,
    write_raster,
)


def frames(chips):
    return [shapely.box(*chip.bounds) for chip in chips]


def fields_by_chip(workspace):
    return {id: label.fields for id, label in counting(workspace).items()}


def test_a_dry_run_says_what_the_import_does(workspace, tmp_path, cli):
    chips = workspace.select("random", 3, holdout=0).chips
    first, second, third = (chip.id for chip in chips)
    fields = write_layer(tmp_path / "f.gpkg", [box.buffer(-60) for box in frames(chips)[:2]])
    workspace.import_(fields, done=write_layer(tmp_path / "d.gpkg", frames(chips)[:2]))
    write_layer(fields, [frames(chips)[0].buffer(-90)])
    before = contents(workspace)
    planned = workspace.import_(fields, dry_run=True, complete=True)
    assert (planned.labelled, planned.emptied) == ([first], sorted([second, third]))
    assert planned.replaced == sorted([first, second])
    assert (
        "no field: 2 chips"
        in cli("-C", workspace.root, "import", fields, "--dry-run", "--complete")[1]
    )
    assert contents(workspace) == before
    assert vars(workspace.import_(fields, complete=True)) == vars(planned) | {"dry_run": False}


def test_a_partial_survey_leaves_other_areas_unknown_and_other_chips_waiting(workspace, tmp_path):
    chips = workspace.select("random", 3, holdout=0).chips
    fields = write_layer(tmp_path / "f.gpkg", [frames(chips)[0].buffer(-65)])
    assert workspace.import_(fields, complete=True).empty == 2  # by mistake
    result = workspace.import_(fields, presence_only=True)
    assert (result.chips, result.empty, result.waiting) == (1, 0, 2)
    with sets_of(workspace) as sets:
        (example,) = sets.of(Split.TRAIN)
    assert np.bincount(example.truth.ravel()).tolist() == [0, 18**2, 20**2 - 18**2, 32**2 - 20**2]


def test_a_partial_survey_does_not_empty_the_pool(workspace, land, tmp_path):
    fields = write_layer(tmp_path / "f.gpkg", [ground(5, 70, 20, 90)])
    assert workspace.add(land.imagery, fields=fields, presence_only=True).labelled == 1
    assert workspace.score().chips == 47
    assert workspace.add(land.imagery, fields=land.fields).labelled == 64
    assert not any(each.presence_only for each in workspace.labels().labels if each.counts)


def test_a_new_rounds_file_does_not_empty_what_an_earlier_round_left_waiting(workspace, tmp_path):
    workspace.select("random", 2, holdout=0)
    execute(workspace, "update round set state = 'closed'")
    (box,) = frames(workspace.select("random", 1, holdout=0).chips)
    assert workspace.import_(write_layer(tmp_path / "f.gpkg", [box.buffer(-60)])).waiting == 2


def test_the_unedited_outlines_of_a_package_label_nothing(workspace, tmp_path):
    chips = workspace.select("random-agriculture", 2, holdout=3).chips
    folder = workspace.qgis()
    fields = folder / "fields.gpkg"
    copy = tmp_path / "copy.gpkg"
    gpd.read_file(fields, layer="fields").to_crs(4326).to_file(copy)
    for untouched in (fields, copy):
        with pytest.raises(AlearnError, match="is as `alearn qgis` wrote it"):
            workspace.import_(untouched, unknown=folder / "unknown.gpkg")
    traced, blank, _ = frames(chips)[2:]
    drawn = gpd.GeoDataFrame(geometry=[traced.buffer(9)], crs=32721)  # it spills onto neighbours
    edit(fields, lambda table: pd.concat([table, drawn]))
    assert workspace.import_(fields).waiting == 4  # the model's own outlines label nothing
    edit(folder / "selection.gpkg", lambda t: t.assign(done=t.geom_equals(blank)), "selection")
    assert workspace.import_(fields, done=folder / "selection.gpkg").waiting == 3


@pytest.fixture
def two_years(empty, tmp_path):
    """Chips 1 and 2 lie on the same ground, and wait."""
    nothing = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    for year in (2023, 2024):
        empty.add(write_raster(tmp_path / f"{year}.tif", noise(seed=year)), splits=nothing)
    empty.select("random", 2, holdout=0)
    return empty


def label_each_year(workspace, folder):
    for id, left in ((1, 2), (2, 18)):
        done = write_layer(folder / "d.gpkg", [ground(0, 0, 32, 32)], id=[id], done=[True])
        fields = write_layer(folder / f"{id}.gpkg", [ground(left, 2, left + 10, 20)])
        assert workspace.import_(fields, done=done).labelled == [id]


def test_two_years_of_one_place_are_told_apart(two_years, tmp_path):
    label_each_year(two_years, tmp_path)
    ours = two_years.root / "rounds/001/labels.gpkg"
    edit(ours, lambda table: table.set_geometry(table.translate(0, -20)))
    assert two_years.import_(ours).replaced == [1, 2]
    assert fields_by_chip(two_years) == {1: 1, 2: 1}


def test_overlapping_chips_keep_their_own_patches(two_years, tmp_path):
    two_years.cancel()
    two_years.select("random", 2, patch=16, holdout=0)
    folder = two_years.qgis()
    edit(folder / "fields.gpkg", lambda table: table[:0])
    edit(folder / "selection.gpkg", lambda table: table.assign(done=True), "selection")
    two_years.import_(folder, done=folder / "selection.gpkg")
    asked = query(two_years, "select chip_id, patch from pick where patch not null order by 1")
    assert asked[0][1] != asked[1][1]
    assert query(two_years, "select chip_id, patch from label order by 1") == asked


def test_any_layer_may_have_a_column_called_id(workspace, land, tmp_path):
    first = workspace.select("random", 3, holdout=0).chips[0].id
    done = write_layer(tmp_path / "d.gpkg", [ground(-9, -9, 999, 999)], id=[first])
    assert workspace.import_(land.fields, done=done).chips == 3


def test_our_labels_label_only_the_chips_that_they_are_about(workspace, base, land, tmp_path):
    chips = workspace.select("random", 3, holdout=0).chips
    workspace.import_(
        write_layer(tmp_path / "f.gpkg", [frames(chips)[0].buffer(-60)]), complete=True
    )
    ours = workspace.root / "rounds/001/labels.gpkg"
    for layers, expected in (("fields unknown chips", [0, 0, 1]), ("fields unknown", [1])):
        for name in layers.split():
            gpd.read_file(ours, layer=name).to_file(tmp_path / f"{layers}.gpkg", layer=name)
        other = Workspace.init(tmp_path / layers, base=base, chip_size=32)
        other.add(write_raster(tmp_path / "first.tif", noise(width=64)))  # so that ids differ
        other.add(land.imagery, fields=tmp_path / f"{layers}.gpkg")
        assert sorted(fields_by_chip(other).values()) == expected


def test_our_labels_edited_in_place(workspace, tmp_path):
    chips = workspace.select("random", 3, holdout=0).chips
    boxes = frames(chips)
    done = write_layer(tmp_path / "d.gpkg", boxes[:2])
    workspace.import_(write_layer(tmp_path / "f.gpkg", [b.buffer(-60) for b in boxes]), done=done)
    ours = workspace.root / "rounds/001/labels.gpkg"
    stale = shutil.copy(ours, tmp_path / "stale.gpkg")
    edit(ours, lambda table: table[table["chip_id"] != chips[0].id].assign(remark="ask"))
    edited = ours.read_bytes()
    result = workspace.import_(ours)
    assert (result.emptied, result.changed, result.waiting) == ([chips[0].id], 1, 1)
    assert ours.read_bytes() == edited
    assert workspace.import_(stale).changed == 0
    shutil.copy(stale, ours)  # the field is put back
    assert workspace.import_(ours).labelled == [chips[0].id]
    edit(ours, lambda table: table[:0])
    assert workspace.import_(ours).empty == 2
    edited = ours.read_bytes()
    workspace.withdraw_labels(from_=ours)
    assert (ours.with_name("labels.kept-1.gpkg").read_bytes(), len(labels_of(workspace))) == (
        edited,
        2,
    )


def test_a_second_package_does_not_replace_corrections_with_the_models_outlines(
    workspace, tmp_path
):
    first, second = (chip.id for chip in workspace.select("random-agriculture", 2, holdout=0).chips)
    mine, theirs = (workspace.qgis(tmp_path / name) / "fields.gpkg" for name in "ab")
    edit(mine, lambda table: table.set_geometry(table.buffer(-3)))
    edit(theirs, lambda table: table[table["chip_id"] == first])
    workspace.import_(mine)
    assert workspace.import_(theirs).replaced == [second]


def test_a_partial_survey_withdraws_no_label_that_has_fields(workspace, tmp_path):
    first, second = frames(workspace.select("random", 2, holdout=0).chips)
    fields = write_layer(tmp_path / "f.gpkg", [first.buffer(-60)])
    workspace.import_(fields, done=write_layer(tmp_path / "d.gpkg", [first]))
    write_layer(fields, [second.buffer(-60)])
    assert workspace.import_(fields, presence_only=True).waiting == 0


def test_edited_outputs_are_kept_and_unedited_ones_replaced(workspace, tmp_path, caplog):
    def write_all():
        workspace.report()
        workspace.score(tmp_path / "scores.csv")
        workspace.select("random", 1, sheet=tmp_path / "sheet.html", dry_run=True)

    write_all()
    paths = [workspace.root / "metrics.csv", tmp_path / "scores.csv", tmp_path / "sheet.html"]
    for path in paths:
        path.write_text("mine")
    write_all()
    kept = sorted(tmp_path.rglob("*.kept-*"))
    assert kept == [path.with_stem(f"{path.stem}.kept-1") for path in paths]
    assert {path.read_text() for path in kept} == {"mine"}
    assert caplog.text.count("may hold someone's work") == 3


def test_merge_and_predict_do_not_overwrite_other_files(workspace, base, land, tmp_path):
    precious = shutil.copy(base, tmp_path / "precious.ckpt")
    for _ in "12":
        Workspace.merge(base, base, out=precious)
    assert [path.read_bytes() for path in tmp_path.glob("*.kept-*")] == [base.read_bytes()]
    with pytest.raises(AlearnError, match="would be replaced"):
        workspace.predict(out=land.landcover, overwrite=True)


def test_a_presence_only_label_stays_so_through_an_export(workspace, base, land, tmp_path):
    fields = write_layer(tmp_path / "f.gpkg", [ground(5, 70, 20, 90)])
    workspace.add(land.imagery, fields=fields, presence_only=True)
    exported = workspace.export(tmp_path / "out").folder
    other = Workspace.init(tmp_path / "other", base=base, chip_size=32)
    other.add(land.imagery, fields=exported / "labels.gpkg")
    ((split,),) = query(other, "select split from chip where label_id")
    with sets_of(other) as sets:
        classes = np.unique(sets.of(Split(split))[0].truth)
    assert (INTERIOR in classes, BACKGROUND in classes) == (True, False)
