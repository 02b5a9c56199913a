"""Labels that are copied to another workspace, or restored from backups."""

import shutil
from dataclasses import replace

import geopandas as gpd
import pytest
import shapely

from alearn import AlearnError, Workspace
from alearn.settings import Settings
from alearn.states import Split
from tests.exports import UNUSABLE, annotation, pull, square
from tests.helpers import (
    contents,
    counting,
    edit_settings,
    execute,
    ground,
    labels_of,
    query,
    sets_of,
    write_layer,
)


def history(workspace):
    return [(e.chip, e.split, e.made_at, e.fields, e.standing) for e in workspace.labels().labels]


def trained_on(workspace, split=Split.TRAIN):
    with sets_of(workspace) as sets:
        return {label.chip_id for label in sets.of(split).labels}


def test_a_new_base_takes_over_imagery_splits_and_history(empty, base, land, splits, tmp_path):
    edit_settings(empty, "# epochs = 20", "epochs = 1")
    edit_settings(empty, 'note = ""', 'note = "Só \\"nosso\\""')
    empty.add(shutil.copy(land.imagery, empty.root), splits=splits)
    chips = empty.select("random", 3, holdout=3).chips
    first, second, *_ = (chip.id for chip in chips)
    pull(empty, {first: [annotation(1, square(25))], second: [annotation(2, square(50), by=2)]})
    pull(empty, {first: []}, day=2)
    empty.import_(land.fields)
    empty.withdraw_labels(annotator=2)
    expected, before = history(empty), contents(empty)
    new = Workspace.init(tmp_path / "new", base=base, from_=empty.root)
    assert contents(empty) == before
    places = "select id, row, col, split from chip"
    assert (history(new), query(new, places)) == (expected, query(empty, places))
    old_settings, settings = (Settings.read(w.root / "alearn.toml") for w in (empty, new))
    assert settings.model_copy(update={"name": "empty"}) == old_settings
    shutil.rmtree(empty.root)
    assert new.restore_labels(annotator=2).changed == [second]
    frame = write_layer(tmp_path / "d.gpkg", [shapely.box(*chips[0].bounds)])
    assert new.import_(frame, done=frame).replaced == [first]
    assert (new.finetune().round, len(trained_on(new))) == (1, 3)


def test_chips_of_another_size_are_refused(workspace, base, tmp_path):
    with pytest.raises(AlearnError, match="has chips of 32 px"):
        Workspace.init(tmp_path / "new", base=base, chip_size=64, from_=workspace.root)
    with pytest.raises(AlearnError, match="is not a workspace"):
        Workspace.init(tmp_path / "new", base=base, from_=tmp_path)
    assert not list((tmp_path / "new").rglob("*"))
    with pytest.raises(AlearnError, match="is this workspace"):
        workspace.add(workspace.root)


def test_pooling_in_either_direction_adds_each_label_once(workspace, land, tmp_path):
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    for seed, team in enumerate((workspace, other)):
        team.select("random", 4, holdout=0, seed=seed)
        team.import_(land.fields)
    both = trained_on(workspace) | trained_on(other)
    assert workspace.add(other.root).scenes == 0
    other.add(workspace.root)
    before = contents(workspace)
    assert (workspace.add(other.root).labelled, contents(workspace)) == (0, before)
    assert history(workspace) == history(other)
    assert trained_on(workspace) == both
    assert workspace.withdraw_labels(from_=other.root).revisions == 4
    other.add(workspace.root)
    assert trained_on(other) == both


def test_pooling_lists_the_labels_it_replaces_and_keeps_ticked_chips(
    workspace, land, tmp_path, caplog
):
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    ticked, plain = workspace.select("random", 2, holdout=0).chips
    frame = write_layer(tmp_path / "d.gpkg", [shapely.box(*ticked.bounds)])
    workspace.import_(frame, done=frame)
    workspace.import_(land.fields)
    other.add(land.imagery, fields=land.fields)
    workspace.add(other.root)
    assert f"now replace yours on 1 chip ({plain.id})" in caplog.text


@pytest.mark.parametrize("is_same_scene", [True, False])
def test_what_either_team_holds_out_stays_held_out(
    two_rounds, empty, land, tmp_path, is_same_scene
):
    ours = Workspace(shutil.copytree(two_rounds.root, tmp_path / "ours"))
    lower_half = write_layer(tmp_path / "s.gpkg", [ground(0, 128, 256, 256)], split=["test"])
    imagery = land.imagery
    if not is_same_scene:
        imagery = shutil.copy(land.imagery, tmp_path / "other.tif")
        with imagery.open("ab") as file:
            file.write(b"another year")
    empty.add(imagery, splits=lower_half, fields=land.fields)
    learned = len([id for id in trained_on(ours) if id > 32])
    ours.add(empty.root)
    rows = dict(query(ours, "select id, row from chip"))
    assert {rows[id] for id in trained_on(ours)} == {64, 96}
    assert len(trained_on(ours, Split.TEST)) == 8 + 32 - learned < 40


@pytest.fixture
def worked(workspace, land, tmp_path):
    """A trained round, an open one with an annotation, and a copy of the database from before."""
    shutil.copy(workspace.root / "alearn.db", tmp_path / "older.db")
    workspace.select("random", 3, holdout=0)
    workspace.import_(land.fields)
    workspace.finetune(epochs=1)
    chip = workspace.select("random", 2, holdout=0).chips[0]
    pull(workspace, {chip.id: [annotation(1, square(50))]})
    return workspace


def test_a_damaged_missing_or_older_database_is_recovered_whole(worked, tmp_path):
    path = worked.root / "alearn.db"
    expected = worked.labels(), worked.status(), worked.models()
    whole = path.read_bytes()
    older = (tmp_path / "older.db").read_bytes()
    for content in (older, whole[:5000] + bytes(len(whole) - 5000), b"", None):
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(AlearnError, match="`alearn recover`"):
            worked.select("random", 1)
        assert "Restored the database from" in worked.recover().repairs[0]
        assert (worked.labels(), worked.status(), worked.models()) == expected
    assert worked.recover().repairs == []
    assert len(list(worked.root.glob("backups/saved-*"))) == 5


def test_without_backups_the_work_is_restored_from_the_rounds_files(worked, tmp_path):
    def outlines():
        exported = worked.export(tmp_path / f"out-{len(list(tmp_path.iterdir()))}").folder
        return gpd.read_file(exported / "labels.gpkg", layer="fields").geometry

    expected, status = outlines(), worked.status()
    shutil.rmtree(worked.root / "backups")
    shutil.copy(tmp_path / "older.db", worked.root / "alearn.db")
    with pytest.raises(AlearnError, match=r"older copy.*rounds/001 holds newer work"):
        worked.select("random", 1)
    assert worked.recover().problems == []
    worked.report()  # which forecasts again
    # The annotator's timing is lost, so the estimate is used for each of the four labelled chips.
    minutes = query(worked, "select minutes from pick join label using (chip_id)")
    estimate = pytest.approx(sum(row[0] for row in minutes) / 60)
    assert (len(minutes), worked.status()) == (4, replace(status, hours_spent=estimate))
    assert (
        shapely.hausdorff_distance(*(o.boundary.union_all() for o in (outlines(), expected))) < 1e-6
    )
    chip = query(worked, "select chip_id from pick where round = 2")[0][0]
    assert pull(worked, {chip: [annotation(1, square(50))]}).new_revisions == 1
    assert worked.finetune(epochs=1).round == 2


def test_damaged_files_and_a_rejection_do_not_mislead_a_recovery(worked, tmp_path, caplog):
    shutil.rmtree(worked.root / "backups")
    shutil.copy(tmp_path / "older.db", worked.root / "alearn.db")
    folder = worked.root / "rounds/001"
    (folder / "merged.ckpt").write_bytes(b"half")
    (folder / "REJECTED.txt").touch()
    gpd.read_file(folder / "selection.gpkg")[["id", "geometry"]].to_file(folder / "selection.gpkg")
    worked.recover()
    status = worked.status()
    assert [(r.state, r.labelled) for r in status.rounds] == [("rejected", 3), ("open", 1)]
    assert (status.model.name, "merged.ckpt is damaged" in caplog.text) == ("base.ckpt", True)


def test_a_damaged_backup_is_skipped(worked):
    for path in (worked.root / "alearn.db", max(worked.root.glob("backups/saved-*"))):
        path.write_bytes(b"half")
    worked.recover()
    assert [round.labelled for round in worked.status().rounds] == [3, 1]
    assert worked.cancel() == 1


def test_without_an_intact_backup_nothing_is_changed(empty):
    (empty.root / "alearn.db").write_bytes(b"half")
    with pytest.raises(AlearnError, match="has no intact backup"):
        empty.recover()
    assert (empty.root / "alearn.db").read_bytes() == b"half"


@pytest.fixture
def pooled(workspace, tmp_path):
    """Each team's user 1 has annotated one of our three waiting chips."""
    chips = [chip.id for chip in workspace.select("random", 3, holdout=0).chips]
    theirs = Workspace(shutil.copytree(workspace.root, tmp_path / "theirs"))
    execute(theirs, "update round set key = 'theirs'")
    pull(workspace, {chips[0]: [annotation(1, square(50))]})
    pull(theirs, {chips[0]: [annotation(2, UNUSABLE)], chips[1]: [annotation(3, square(50))]})
    workspace.add(theirs.root)
    return workspace, chips


def test_another_teams_labels_count_for_our_waiting_chips(pooled):
    workspace, _ = pooled
    (round,) = workspace.status().rounds
    assert (round.labelled, round.waiting, len(labels_of(workspace, layer="chips"))) == (2, 1, 2)


def test_each_team_has_its_own_user_1(pooled):
    workspace, chips = pooled
    assert "<td>1 (in theirs)</td>" in workspace.report().read_text("utf-8")
    with pytest.raises(AlearnError, match="Choose one with --from"):
        workspace.withdraw_labels(annotator=1)
    workspace.withdraw_labels(annotator=1, from_=workspace.root)
    assert {id: label.status for id, label in counting(workspace).items()} == {
        chips[0]: "unusable",
        chips[1]: "labelled",
    }
