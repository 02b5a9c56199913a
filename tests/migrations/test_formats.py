"""A workspace of every earlier format opens without loss, and can still be used."""

import os
import shutil
import signal
from functools import partial
from pathlib import Path

import geopandas as gpd
import pytest

from alearn import AlearnError, Workspace
from alearn.migrations import upgrade
from alearn.store import backups, database
from tests import processes
from tests.helpers import (
    contents,
    counting,
    ground,
    labels_of,
    pixels_of,
    query,
    redraw,
    tick,
    write_layer,
    write_raster,
)

FOLDER = Path(__file__).parent
ARCHIVES = sorted(path.name for path in FOLDER.glob("*-rounds.tar.xz"))


def unpacked(name, folder):
    shutil.unpack_archive(FOLDER / name, folder, filter="data")
    return Workspace(folder / "farm")


def test_the_newest_format_is_stored():
    assert ARCHIVES[-1] == f"{database.REVISION}-rounds.tar.xz"


def test_the_first_stored_workspace(tmp_path):
    workspace = unpacked("0001.tar.xz", tmp_path)
    status = workspace.status()
    rounds = [(each.state, each.labelled, each.waiting) for each in status.rounds]
    assert (status.chips, rounds) == (6, [("closed", 3, 0), ("open", 1, 1)])
    assert (status.model.name, status.rounds[1].minutes_per_chip) == ("merged.ckpt", 1.5)
    assert query(workspace, "select count(*) from label where raw like '%points%'") == [(1,)]

    labels = gpd.read_file(workspace.export(tmp_path / "out").folder / "labels.gpkg", layer=0)
    assert sorted(labels.area / 100) == pytest.approx([256, 400, 400, 400])
    assert [row.pixel_recall for row in workspace.evaluate().rows] == [1] * 6
    assert workspace.score().chips == 1
    assert workspace.finetune(epochs=1).round == 2


@pytest.mark.parametrize("archive", ARCHIVES)
def test_an_old_workspace_trains_a_third_round(archive, tmp_path):
    workspace = unpacked(archive, tmp_path)
    said = "select id, chip_id, status, reference, digest, fields, raw from label"
    pixels = ", ".join(f"json_extract(counts, '$[{n}]')" for n in range(6))
    counted = f"select model_digest, chip_id, {pixels} from metric order by 1, 2"
    before = query(workspace, said), query(workspace, counted)
    rounds = [(each.state, each.labelled, each.waiting) for each in workspace.status().rounds]
    assert rounds == [("closed", 3, 0), ("closed", 3, 0), ("open", 1, 1)]
    assert len(workspace.evaluate().rows) == 10
    assert (query(workspace, said), query(workspace, counted)) == before
    listed = workspace.models()
    assert listed.in_use == "2:merged"
    assert [model.parents for model in listed.models[-2:]] == [
        ["1:finetuned"],
        ["0:base", "1:finetuned", "2:finetuned"],
    ]
    assert workspace.finetune(epochs=1).round == 3
    assert len(workspace.models().models[-1].parents) == 4
    labels = gpd.read_file(workspace.export(tmp_path / "out").folder / "labels.gpkg", layer=0)
    assert sorted(labels.area / 100) == pytest.approx([256, 256, 400, 400, 400, 400, 576])


def test_the_user_is_told_which_labels_an_upgrade_changed(tmp_path, caplog):
    workspace = unpacked("0001-rounds.tar.xz", tmp_path)
    ((chip,),) = query(workspace, "select chip_id from label where status = 'unusable'")
    original = contents(workspace)[0]
    standings = [(each.status, each.standing) for each in workspace.labels(chip).labels]
    assert standings == [("labelled", "counts"), ("unusable", "outranked")]
    assert f"a different revision of the label for 1 chip ({chip})" in caplog.text
    assert chip in set(labels_of(workspace, 2)["chip_id"])
    assert [path.name for path in workspace.root.rglob("*.kept-*")] == ["labels.kept-1.gpkg"]
    (backup,) = workspace.root.glob("backups/format-0001-*.db")
    shutil.copy(backup, workspace.root / "alearn.db")
    assert contents(workspace)[0] == original


def die_after(module, name):
    function = getattr(module, name)

    def fatal(*arguments):
        function(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(module, name, fatal)


def die_in_the_migration(stage):
    die_after(
        *{
            "copy": (database, "copy"),
            "backup": (backups, "keep_permanently"),
            "schema": (upgrade, "migrate"),
            "rules": (upgrade, "upgrade_database"),
        }[stage]
    )


def test_a_killed_migration_changes_nothing_and_is_finished_by_the_next_command(tmp_path):
    workspace = unpacked("0001-rounds.tar.xz", tmp_path)
    uninterrupted = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    original = (workspace.root / "alearn.db").read_bytes()
    for stage in ("copy", "backup", "schema", "rules"):
        code, _ = processes.run(workspace, "status", before=partial(die_in_the_migration, stage))
        assert (code, (workspace.root / "alearn.db").read_bytes()) == (-signal.SIGKILL, original)
    assert workspace.labels() == uninterrupted.labels()
    names = [sorted(p.name for p in w.root.rglob("*")) for w in (workspace, uninterrupted)]
    assert names[0] == names[1]


def test_an_old_workspace_is_pooled_without_being_upgraded(tmp_path, empty):
    old = unpacked("0001-rounds.tar.xz", tmp_path)
    before = contents(old)
    assert empty.add(old.root).labelled == 7
    assert contents(old) == before


@pytest.mark.parametrize("archive", ["0001-packages.tar.xz", "0004-packages.tar.xz"])
def test_a_package_from_an_older_version_is_imported(archive, tmp_path):
    workspace = unpacked(archive, tmp_path)
    package = tmp_path / "everyone"
    with pytest.raises(AlearnError, match="is as `alearn qgis` wrote it"):
        workspace.import_(package / "fields.gpkg")
    redraw(package / "fields.gpkg", 3, ground(70.2, 6.3, 80.1, 16.4))
    assert workspace.import_(package / "fields.gpkg").labelled == [3]
    workspace.withdraw_labels(chip=3)
    tick(package, [3, 4])
    assert workspace.import_(shutil.make_archive(package, "zip", package)).labelled == [4]


def test_an_annotators_package_of_format_0004_keeps_its_name_and_its_chips(tmp_path):
    workspace = unpacked("0004-packages.tar.xz", tmp_path)
    tick(tmp_path / "dealt/Ana", range(9))
    assert len(workspace.import_(tmp_path / "dealt/Ana").labelled) == 3
    assert [label.annotator for label in workspace.labels().labels].count("Ana") == 3


@pytest.mark.parametrize("archive", ["0001-packages.tar.xz", "0004-packages.tar.xz"])
def test_an_older_label_file_changes_only_what_was_edited(archive, tmp_path):
    workspace = unpacked(archive, tmp_path)
    copy = shutil.copy(workspace.root / "rounds/001/labels.gpkg", tmp_path / "copy.gpkg")
    workspace.withdraw_labels(chip=2)
    redraw(copy, 1, ground(2, 2, 12, 12))
    assert (workspace.import_(copy).labelled, list(counting(workspace))) == ([1], [1])


@pytest.mark.parametrize("model", ["handover/model.ckpt", "farm/rounds/001/finetuned.ckpt"])
def test_an_older_model_is_not_measured_where_it_was_trained(model, tmp_path):
    old = unpacked("0004-packages.tar.xz", tmp_path)
    new = Workspace.init(tmp_path / "new", base=tmp_path / model, chip_size=32)
    all_test = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 256, 32)], split=["test"])
    new.add(old.root / "scene.tif", splits=all_test, fields=old.root / "fields.gpkg")
    assert [row.chips for row in new.evaluate().rows] == [6]


@pytest.mark.parametrize("is_away", [False, True])
def test_an_older_scene_gets_its_fingerprint_and_its_draws_their_strata(tmp_path, is_away):
    workspace = unpacked("0004-rounds.tar.xz", tmp_path)
    copy = write_raster(tmp_path / "copy.tif", pixels_of(workspace.root / "scene.tif"), tiled=True)
    if is_away:
        (workspace.root / "scene.tif").rename(tmp_path / "away.tif")
        assert workspace.relink(tmp_path) == 1
        workspace.report()
    assert workspace.add(copy).scenes == 0
    assert query(workspace, "select split, stratum from chip where drawn") == [
        ("val", "any"),
        ("test", "any"),
    ]
    assert workspace.finetune(epochs=1).round == 3


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_rounds_settings_are_recovered_from_their_digest(archive, tmp_path):
    workspace = unpacked(archive, tmp_path)
    workspace.status()
    recorded = "select training ->> '$.recipe.epochs', training ->> '$.merge' from round"
    magmax = '{"method":"magmax","scale":null}'
    assert query(workspace, recorded) == [(1, magmax), (1, magmax), (None, None)]
