"""Pulls real Label Studio exports of each thing that an annotator can do."""

import json
import sqlite3
from contextlib import closing

import pytest
import shapely

from alearn import AlearnError
from alearn.gestures import slips
from tests import exports as written
from tests.helpers import contents, labels_of, query

CHIP_AREA = 320**2


@pytest.fixture
def exports(sample_data):
    folder = sample_data.parent / "label-studio-exports"
    if not folder.is_dir():
        pytest.skip("there are no Label Studio exports beside the sample data")
    return lambda name: json.loads((folder / f"{name}.json").read_bytes())


@pytest.fixture
def pull(workspace, exports, tmp_path):
    """Pull a case as the task of a round's one chip, offered with the exports' prediction."""
    (chip,) = workspace.select("random-agriculture", 1, holdout=0).chips
    offered = [
        {"id": region["id"], "label": "field", "points": region["value"]["points"]}
        for region in exports("_prediction_sent")["result"]
    ]
    with closing(sqlite3.connect(workspace.root / "alearn.db")) as database, database:
        database.execute("update pick set offered = ?", [json.dumps(offered)])
    ((key,),) = query(workspace, "select key from round")

    def run(name):
        task = exports(name) | {"data": {"chip_id": chip.id}, "meta": {"round_key": key}}
        (tmp_path / "export.json").write_text(json.dumps([task]), encoding="utf-8-sig")
        return workspace.pull(tmp_path / "export.json")

    return run


def drawn_area(task, label):
    results = task["annotations"][-1]["result"]
    rings = [r["value"]["points"] for r in results if r["value"].get("polygonlabels") == [label]]
    return sum(shapely.make_valid(shapely.Polygon(ring)).area for ring in rings) / 1e4 * CHIP_AREA


@pytest.mark.parametrize(
    ("name", "fields", "flag"),
    [
        ("accepted_unchanged", 5, "accepted unchanged in 2 s"),
        ("deleted", 4, None),
        ("drawn", 6, None),
        ("edited", 5, None),
        ("hole_and_unsure", 4, None),
        ("self_intersecting", 7, None),
        ("draft_on_submitted", 5, "accepted unchanged in 1 s"),
        ("skipped_then_done_by_other", 5, "accepted unchanged in 3 s"),
        ("two_users", 4, None),
        ("no_fields", 0, None),
        ("empty", 0, 'empty without "no fields" on farmland'),
        ("no_prediction_empty", 0, 'empty without "no fields" on farmland'),
    ],
)
def test_labels(workspace, pull, exports, name, fields, flag):
    result, task = pull(name), exports(name)
    labels = labels_of(workspace)
    assert (workspace.status().rounds[0].labelled, len(labels)) == (1, fields)
    area = drawn_area(task, "field") - drawn_area(task, "not_field")
    assert labels.area.sum() == pytest.approx(area, rel=0.002)
    assert labels_of(workspace, layer="unknown").area.sum() == pytest.approx(
        drawn_area(task, "unsure"),
        abs=0.1,  # m2: vertices are rounded to 2.4 mm
    )
    assert [each.reason for each in result.flags] == ([flag] if flag else [])
    assert pull(name).new_revisions == 0


@pytest.mark.parametrize(
    ("name", "skipped", "unusable"),
    [
        ("skipped", 1, 0),
        ("unusable_polygons_left", 0, 1),
        ("draft_only", 0, 0),
        ("untouched", 0, 0),
    ],
)
def test_skipped_unusable_and_unsubmitted_tasks_give_no_label(
    workspace, pull, name, skipped, unusable
):
    assert pull(name).flags == []
    (round,) = workspace.status().rounds
    assert (round.labelled, round.skipped, round.unusable) == (0, skipped, unusable)
    assert round.waiting == 1 - skipped - unusable
    assert labels_of(workspace).empty
    workspace.cancel()
    assert len(workspace.select("random", 999, holdout=0).chips) == 48 - skipped - unusable


def test_an_update_is_a_revision_that_a_stale_export_cannot_undo(workspace, pull):
    names = ["updated_before", "updated", "updated_before"]
    assert [pull(name).new_revisions for name in names] == [1, 1, 0]
    assert len(labels_of(workspace)) == 4
    kept = query(workspace, "select json_array_length(raw, '$.result') from label")
    assert kept == [(5,), (4,)]


def test_another_projects_export_is_refused(workspace, pull, exports, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(exports("_project_export_all")))
    before = contents(workspace)
    with pytest.raises(AlearnError, match=r"other\.json is an export of project 18"):
        workspace.pull(tmp_path / "other.json")
    assert contents(workspace) == before


def drawn_with(tool, label, **value):
    return {
        "id": tool,
        "from_name": "extra",
        "type": tool,
        "value": value | ({tool: [label]} if label else {}),
    }


@pytest.mark.parametrize(
    ("results", "percent", "flag"),
    [
        (
            [drawn_with("rectanglelabels", "field", x=60, y=30, width=40, height=20, rotation=45)],
            8,
            None,
        ),
        ([drawn_with("ellipselabels", "Field", x=70, y=70, radiusX=20, radiusY=10)], 6.27, None),
        (
            [
                drawn_with("rectangle", None, x=50, y=50, width=20, height=20),
                drawn_with("labels", "field") | {"id": "rectangle"},
            ],
            4,
            None,
        ),
        (
            [drawn_with("rectanglelabels", "building", x=50, y=50, width=20, height=20)],
            0,
            "rectangle building",
        ),
        ([drawn_with("brushlabels", "field", rle=[1, 2])], 0, "brush field"),
    ],
)
def test_regions_of_a_teams_own_tools_are_kept_or_flagged(workspace, results, percent, flag):
    (chip,) = workspace.select("random-agriculture", 1, holdout=0).chips
    made = written.annotation(1, written.square(20), *results, lead_time=90)
    flags = written.pull(workspace, {chip.id: [made]}).flags
    assert labels_of(workspace).area.sum() / CHIP_AREA * 100 == pytest.approx(4 + percent, abs=0.2)
    assert [found.reason.rpartition(": ")[2] for found in flags] == ([flag] if flag else [])


def test_an_annotation_is_inspected_once(workspace, monkeypatch):
    first, second = (chip.id for chip in workspace.select("random", 2, holdout=0).chips)
    short_cut = written.region([[10, 10], [20, 10], [30, 10]])
    short_cut["value"]["polygonlabels"] = ["cut"]
    made = {first: [written.annotation(1, written.square(80), short_cut)]}
    inspected, inspect = [], slips.failed_gestures
    monkeypatch.setattr(slips, "failed_gestures", lambda *on: inspected.append(1) or inspect(*on))
    (flag,) = written.pull(workspace, made).flags
    assert "a cut divides nothing" in flag.reason
    made[second] = [written.annotation(2, written.square(50))]
    assert (written.pull(workspace, made, day=2).flags, len(inspected)) == ([flag], 2)
    made[first] = [written.annotation(1, written.square(80), minute=30)]
    assert (written.pull(workspace, made, day=3).flags, len(inspected)) == ([], 3)
