"""Deletions, flags and withdrawals, from Label Studio's exports to the label files."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
import shapely

from alearn import AlearnError
from alearn.annotation.pull import pull_first
from alearn.store.opening import open_workspace
from connectors.errors import RasterError
from tests.exports import UNUSABLE, annotation, pull, region, square
from tests.helpers import contents, labels_of, query, write_layer


@pytest.fixture
def chips(workspace):
    return workspace.select("random", 3, holdout=0).chips


def sides(workspace):
    """Of the square fields that count, in percent of a chip."""
    return sorted(round(area**0.5 / 3.2) for area in labels_of(workspace).area)


def test_a_deletion_brings_back_what_it_displaced_and_no_stale_export_undoes_it(workspace, chips):
    id = chips[0].id
    first, second = annotation(1, square(25)), annotation(2, square(50), by=2)
    pull(workspace, {id: [first, second]})
    assert sides(workspace) == [50]
    assert (pull(workspace, {id: [first]}, day=2).withdrawn, sides(workspace)) == (1, [25])
    before = contents(workspace)
    for stale in ({id: [first, second]}, {}):
        assert pull(workspace, stale).withdrawn == 0
    assert contents(workspace) == before
    assert pull(workspace, {id: []}, day=3, total_annotations=1).withdrawn == 0  # a short listing
    assert (pull(workspace, {id: []}, day=4).waiting, sides(workspace)) == (3, [])
    assert (workspace.restore_labels(chip=id, annotator=1).changed, sides(workspace)) == (
        [id],
        [25],
    )


def test_a_stale_export_cannot_bring_in_what_was_deleted_before_it_arrived(workspace, chips):
    pull(workspace, {chips[0].id: []}, day=2)
    assert pull(workspace, {chips[0].id: [annotation(1, square(25))]}).waiting == 3


def test_a_cancelled_skip_waits_again(workspace, chips):
    assert pull(workspace, {chips[0].id: [annotation(1, was_cancelled=True)]}).waiting == 2
    assert pull(workspace, {chips[0].id: []}, day=2).waiting == 3


def test_a_chip_that_another_annotator_marks_unusable_is_flagged(workspace, chips):
    made = [annotation(1, square(25)), annotation(2, UNUSABLE, by=2)]
    (flag,) = pull(workspace, {chips[0].id: made}).flags
    assert (flag.chip, "unusable" in flag.reason, sides(workspace)) == (chips[0].id, True, [25])
    assert "calls it unusable" in workspace.report().read_text("utf-8")


def test_unusable_with_fields_drawn_is_flagged(workspace, chips):
    made = {
        chips[0].id: [annotation(1, square(25), UNUSABLE)],
        chips[1].id: [annotation(2, UNUSABLE)],
    }
    (flag,) = pull(workspace, made).flags
    assert (flag.chip, "fields drawn on it are not used" in flag.reason) == (chips[0].id, True)


@pytest.mark.parametrize(
    "bad",
    [
        *(region([[0, 0], [9, 0], [x, 9]]) for x in (None, "left", float("nan"), 1e300, [1])),
        region([[0, 0, 0]] * 3),
        region([[n % 97, n % 89] for n in range(20_001)]),
        {"type": "polygonlabels"},
        "a region",
    ],
    ids=range(9),
)
def test_a_bad_annotation_is_flagged_and_the_others_taken(workspace, chips, bad):
    good, spoiled, _ = (chip.id for chip in chips)
    tasks = {good: [annotation(1, square(25), lead_time="long")], spoiled: [annotation(2, bad)]}
    pulled = pull(workspace, tasks)
    assert ([flag.chip for flag in pulled.flags], pulled.waiting) == ([spoiled], 2)
    assert pull(workspace, tasks).new_revisions == 0
    mended = pull(workspace, {spoiled: [annotation(2, square(50), minute=9)]})
    assert (mended.flags, sides(workspace)) == ([], [25, 50])


def test_an_import_for_all_does_not_wipe_out_work_that_is_not_pulled_yet(
    workspace, chips, tmp_path
):
    field = shapely.box(*chips[0].bounds).buffer(-80)
    workspace.import_(write_layer(tmp_path / "f.gpkg", [field]), complete=True)
    pull(workspace, {chips[1].id: [annotation(1, square(25))]})
    assert (workspace.import_(tmp_path / "f.gpkg").changed, sides(workspace)) == (0, [25, 50])


def test_withdraw_and_restore(workspace, chips, tmp_path):
    first, second, _ = (chip.id for chip in chips)
    pull(workspace, {first: [annotation(1, square(25))], second: [annotation(2, square(75), by=2)]})
    box = shapely.box(*chips[0].bounds)
    fields = write_layer(tmp_path / "f.gpkg", [box.buffer(-80)])
    workspace.import_(fields, done=write_layer(tmp_path / "d.gpkg", [box]))
    steps = [
        (workspace.withdraw_labels, {"from_": fields}, [25, 75]),
        (workspace.withdraw_labels, {"annotator": "2"}, [25]),
        (workspace.restore_labels, {"from_": "f.gpkg"}, [50]),
        (workspace.withdraw_labels, {"chip": first}, []),
        (workspace.restore_labels, {"chip": [first, second]}, [50, 75]),
    ]
    for act, conditions, expected in steps:
        assert [bool(act(**conditions).revisions) for _ in "12"] == [True, False]
        assert sides(workspace) == expected
    assert query(workspace, "select count(*) from label") == [(3,)]


def test_a_bad_correction_is_undone_by_its_time(workspace, chips, tmp_path):
    box = shapely.box(*chips[0].bounds)
    workspace.import_(fields := write_layer(tmp_path / "f.gpkg", [box.buffer(-80)]), complete=True)
    then = datetime.now(UTC)
    workspace.import_(write_layer(fields, [box.buffer(-120)]))
    workspace.withdraw_labels(from_=fields, since=then)
    assert sides(workspace) == [50]


def test_withdrawn_chips_of_an_ended_round_can_go_back_to_the_pool(workspace, chips, land):
    workspace.import_(land.fields)
    workspace.cancel()
    assert workspace.withdraw_labels(from_=land.fields).waiting == 3
    assert workspace.cancel() == 3
    assert len(workspace.select("random", 99, holdout=0).chips) == 48


def test_the_labels_commands_list_withdraw_and_refuse(workspace, chips, cli):
    id = chips[0].id
    pull(workspace, {id: [annotation(1, square(25)), annotation(2, UNUSABLE, by=2)]})

    def run(*arguments):
        return cli("-C", workspace.root, "labels", *arguments)

    listed = json.loads(run("--chip", id, "--json")[1])["labels"]
    said = [(each["annotator"], each["status"], each["fields"], each["counts"]) for each in listed]
    assert said == [("1", "labelled", 1, True), ("2", "unusable", 0, False)]
    assert f"counts now on 1 chip ({id})" in run("withdraw", "--annotator", 1)[1]
    assert "withdrawn" in run("--chip", id)[1]
    assert run()[1].split("annotator 1")[1].split()[:2] == ["0", "1"]
    before = contents(workspace)
    for arguments, cause in [
        (["withdraw"], "Say which labels"),
        (["withdraw", "--annotator", "' or 1 --"], "No label meets"),
        (["restore", "--chip", 10**30], "There is no chip"),
        (["restore", "--chip", id, "--since", "Tuesday"], "is not a date or a time"),
    ]:
        code, _, error = run(*arguments)
        assert (code, cause in error) == (1, True)
    assert contents(workspace) == before


def test_any_error_in_the_pull_before_a_round_ends_is_a_refusal(workspace, chips, monkeypatch):
    def unreadable(_campaign):
        raise RasterError("scene.tif", "cannot be read.")

    monkeypatch.setattr("alearn.annotation.pull.pull", unreadable)
    with open_workspace(workspace.root) as opened:
        opened.store.rounds.open().project_id = 1
        with pytest.raises(AlearnError, match=r"scene\.tif cannot be read.*--no-pull"):
            pull_first(opened)


def test_a_scribble_is_flagged(workspace, chips):
    points = (np.random.default_rng(0).random((200, 2)) * 100).tolist()
    flags = pull(workspace, {chips[0].id: [annotation(1, region(points))]}).flags
    assert [flag.reason[:25] for flag in flags] == ["an outline crosses itself"]
