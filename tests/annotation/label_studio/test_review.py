"""Sending labels back, checks, and proposals, through the server's API."""

import io

import httpx
import numpy as np
import pytest
from PIL import Image

from alearn.gestures.drawing import Region, to_results
from connectors.label_studio.tasks import TaskImage
from tests.annotation.label_studio.test_round import NO_FIELDS
from tests.helpers import edit_settings, labels_of, query
from tests.servers import free_port


def tasks_at(server, project_url):
    return server.call(
        "GET", "/api/tasks/", params={"project": project_url.split("/")[-2], "fields": "all"}
    )["tasks"]


def test_flagged_skipped_and_doubtful_chips_are_sent_back_once(workspace, server):
    workspace.select("random-agriculture", 4, holdout=0)
    hasty, skipped, emptied, fine = server.tasks(workspace)
    server.annotate(hasty, lead_time=3)
    server.annotate(skipped, was_cancelled=True)
    server.annotate(emptied, [NO_FIELDS])
    server.annotate(fine)
    ids = [task["data"]["chip_id"] for task in (hasty, skipped, emptied)]
    assert workspace.review(0, dry_run=True).project_url is None
    reviewed = workspace.review(1)
    assert [sent.chip for sent in reviewed.chips] == ids
    tasks = sorted(tasks_at(server, reviewed.project_url), key=lambda task: task["id"])
    assert [task["data"]["reason"] for task in tasks] == [
        "Sent back: accepted unchanged in 3 s.",
        "Sent back: it was skipped.",
        "Sent back: a model that has not seen it agrees with only 0% of it.",
    ]
    assert [len(task["predictions"]) for task in tasks] == [1, 1, 0]
    again = workspace.review(0)
    assert (again.chips, again.project_url) == ([], reviewed.project_url)

    before = labels_of(workspace).dissolve("chip_id").area
    server.annotate(tasks[0])
    unusable = NO_FIELDS | {"value": {"choices": ["unusable"]}}
    server.annotate(tasks[1])
    server.annotate(tasks[2], emptied["predictions"][0]["result"])
    pulled = workspace.pull()
    assert (pulled.new_revisions, pulled.flags) == (3, [])
    after = labels_of(workspace).dissolve("chip_id").area
    assert (len(after), after[ids[0]]) == (4, pytest.approx(before[ids[0]], rel=1e-4))
    assert workspace.status().rounds[0].labelled == 4
    assert workspace.review(0).project_url is None
    person = server.call("POST", "/api/users/", json={"email": "r@example.com", "username": "r"})
    server.annotate(tasks[0], [unusable], completed_by=person["id"])
    workspace.pull()
    assert workspace.status().rounds[0].unusable == 1


def test_a_reviewer_sees_the_failed_cut_and_its_author_cannot_undo_the_review(workspace, server):
    edit_settings(workspace, 'language = "en"', 'language = "pt"')
    (chip,) = workspace.select("random-agriculture", 1, holdout=0).chips
    (task,) = server.tasks(workspace)
    field = Region("f", "field", [[10, 10], [90, 10], [90, 90], [10, 90]])
    halfway = Region("c", "cut", [[50, 5], [50, 30], [50, 50]])
    drawn = to_results([field, halfway], 32, TaskImage.of(task["meta"]))
    bo = server.call("POST", "/api/users/", json={"email": "bo@example.com", "username": "bo"})
    made = server.annotate(task, drawn, completed_by=bo["id"])
    link = workspace.review(0).project_url
    for result in (workspace.status(), workspace.pull()):
        assert list(map(str, result.reviews)) == [f"Review 1 has 1 chip waiting: {link}"]
    (again,) = tasks_at(server, link)
    assert again["data"]["reason"].startswith("Devolvida: um corte não divide nada")
    outline, cut = again["predictions"][0]["result"]
    assert cut["value"] == drawn[1]["value"]
    cut["value"]["points"][-1][1] = 95
    server.annotate(again, [outline, cut])
    assert workspace.pull().reviews == []

    path = f"/api/annotations/{made['id']}/"
    server.call("PATCH", path, json={"result": drawn[::-1]})
    assert (workspace.pull().new_revisions, len(labels_of(workspace))) == (0, 2)
    server.call("PATCH", path, json={"result": drawn[:1]})
    workspace.pull()
    authors = [label.annotator for label in workspace.labels(chip.id).labels]
    assert authors == ["bo@example.com", server.login["email"], server.login["email"]]


def test_a_check_looks_like_any_task_and_measures_without_counting(workspace, server, land):
    (trusted,) = workspace.select("random-agriculture", 1, holdout=0, push=False).chips
    workspace.import_(land.fields)
    workspace.cancel()
    edit_settings(workspace, "check_share = 0.0", "check_share = 0.5")
    workspace.select("random-agriculture", 2, holdout=0)
    tasks = server.tasks(workspace)
    shapes = {(*task["data"], *task["meta"], len(task["predictions"])) for task in tasks}
    assert (len(tasks), len(shapes)) == (3, 1)
    counting = query(workspace, "select label_id from chip where id = ?", trusted.id)
    person = server.call("POST", "/api/users/", json={"email": "c@example.com", "username": "c"})
    for task, seconds in zip(tasks, (60, 120, 240), strict=True):
        server.annotate(task, [NO_FIELDS], completed_by=person["id"], lead_time=seconds)
    assert (workspace.pull().new_revisions, workspace.push().new_tasks) == (3, 0)
    assert query(workspace, "select label_id from chip where id = ?", trusted.id) == counting
    assert [label.standing for label in workspace.labels(trusted.id).labels] == ["counts", "check"]
    row = workspace.report().read_text("utf-8").partition("<td>c@example.com</td>")[2]
    cells = " ".join(row.partition("</tr>")[0].replace("<td>", "").split()).split("</td>")
    expected = ["3", "0", "2.00 <small>0.36 to 11.19</small>", "0", "", "", "1", "0.00", "0.00", ""]
    assert [cell.strip() for cell in cells] == expected


def test_only_the_server_is_answered_and_never_on_held_out_chips(workspace, server):
    with workspace.assist(port=free_port()) as assisting:
        assert httpx.get(f"{assisting.url}/health").status_code == 401
        assert httpx.post(f"{assisting.url}/predict", auth=("alearn", "guess")).status_code == 401
    workspace.select("random-agriculture", 1, holdout=1)
    box = {"id": "b", "from_name": "box", "value": {"x": 30, "y": 30, "width": 30, "height": 30}}
    with workspace.assist(port=free_port()):
        (backend,) = server.call("GET", "/api/ml/", params={"project": server.project(workspace)})
        path = f"/api/ml/{backend['id']}/interactive-annotating"
        answers = [
            server.call("POST", path, json={"task": task["id"], "context": {"result": [box]}})
            for task in server.tasks(workspace)
        ]
        held_out = server.tasks(workspace)[1]
        assert server.call("GET", f"/api/tasks/{held_out['id']}/")["predictions"] == []
    assert [len(answer["data"]["result"]) for answer in answers] == [1, 0]


def test_a_patch_is_marked_traced_and_reviewed_as_one(workspace, server):
    workspace.select("random-agriculture", 1, patch=16, holdout=0)
    (task,) = server.tasks(workspace)
    picture = np.array(Image.open(io.BytesIO(server.http.get(task["data"]["image"]).content)))
    assert picture.shape == (24, 24, 3)
    assert (picture[3, 3:21] == 255).all()
    server.annotate(task, lead_time=3)
    workspace.pull()
    (again,) = tasks_at(server, workspace.review(0).project_url)
    assert {part["value"]["polygonlabels"][0] for part in again["predictions"][0]["result"]} == {
        "field"
    }
    server.annotate(again, [NO_FIELDS])
    workspace.pull()
    assert labels_of(workspace).empty
    assert labels_of(workspace, layer="unknown").area.sum() == pytest.approx(320**2 - 160**2)
