import json
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import httpx
import numpy as np
import pytest
import shapely

from alearn import AlearnError, Workspace
from alearn.annotation import watch
from alearn.demo.landscape import PLAINS, generate
from alearn.gestures import screen
from connectors.label_studio.client import Client
from tests.helpers import contents, edit_settings, ground, labels_of, query
from tests.servers import free_port

NO_FIELDS = {
    "from_name": "status",
    "to_name": "image",
    "type": "choices",
    "value": {"choices": ["no_fields"]},
}


def on_the_ground(region, bounds):
    left, bottom, right, top = bounds
    x, y = np.array(region["value"]["points"]).T / 80 - 1 / 8  # the chip is the middle 80%
    return shapely.Polygon(np.column_stack([left + x * (right - left), top - y * (top - bottom)]))


def drawn(field, bounds):
    left, bottom, right, top = bounds
    x, y = np.array(field.exterior.coords[:-1]).T
    points = np.column_stack([(x - left) / (right - left), (top - y) / (top - bottom)]) * 80 + 10
    value = {"points": points.tolist(), "polygonlabels": ["field"]}
    return {"from_name": "fields", "to_name": "image", "type": "polygonlabels", "value": value}


def test_a_round_is_pushed_labelled_and_pulled(workspace, server):
    chips = workspace.select("confidence-agriculture", 4, holdout=5).chips
    queue = {task["data"]["chip_id"]: task for task in server.tasks(workspace)}
    assert [(id,) for id in queue] == query(workspace, "select chip_id from pick order by rank")
    tasks = [queue[chip.id] for chip in chips]
    assert [len(task["predictions"]) for task in tasks] == [1] * 4 + [0] * 5
    project = server.call("GET", f"/api/projects/{server.project(workspace)}/")
    assert project["model_version"] == tasks[0]["predictions"][0]["model_version"]
    assert project["expert_instruction"].startswith("<h3>To draw next to")
    for task in tasks[:4]:
        server.annotate(task)
    assert workspace.pull().new_revisions == 4
    back = labels_of(workspace)
    for chip, task in zip(chips[:4], tasks, strict=False):
        for region in task["predictions"][0]["result"]:
            sent = on_the_ground(region, chip.bounds)
            distances = [
                shapely.hausdorff_distance(sent.exterior, ring) for ring in back.boundary.explode()
            ]
            assert min(distances) < 0.01  # metres: a thousandth of a pixel

    before = contents(workspace)
    assert (workspace.push().new_tasks, workspace.pull().new_revisions) == (0, 0)
    assert (contents(workspace), len(server.tasks(workspace))) == (before, 9)
    server.annotate(tasks[4])
    workspace.finetune(epochs=1)
    (round,) = workspace.status().rounds
    assert (round.labelled, round.waiting, round.checkpoints["merged"].exists()) == (5, 4, True)
    server.annotate(tasks[5])
    assert workspace.pull().waiting == 3


def test_edits_arrive_and_deletions_lose_nothing(workspace, server):
    workspace.select("random-agriculture", 3, holdout=0)
    first, second, _ = server.tasks(workspace)
    annotation = server.annotate(first)
    server.annotate(second)
    workspace.pull()
    server.call("PATCH", f"/api/annotations/{annotation['id']}/", json={"result": [NO_FIELDS]})
    server.call("DELETE", f"/api/tasks/{second['id']}/")
    assert workspace.pull().new_revisions == 1
    kept = labels_of(workspace)
    assert set(kept["chip_id"]) == {second["data"]["chip_id"]}

    server.call("DELETE", f"/api/projects/{server.project(workspace)}/")
    before = contents(workspace)
    with pytest.raises(AlearnError, match="was deleted"):
        workspace.pull()
    assert contents(workspace) == before
    assert workspace.push().new_tasks == 1
    assert workspace.pull().waiting == 1
    assert labels_of(workspace).equals(kept)
    assert query(workspace, "select count(*) from label") == [(3,)]


def test_a_project_is_exported_only_when_it_has_changed(workspace, server):
    workspace.select("random-agriculture", 2, holdout=0)
    task, _ = server.tasks(workspace)
    made = f"/api/annotations/{server.annotate(task)['id']}/"
    exports = []

    def pulled():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Client, "tasks", lambda *given: exports.append(1) or export(*given))
            result = workspace.pull()
        return result.new_revisions, result.withdrawn, len(exports)

    export = Client.tasks
    assert (pulled(), pulled()) == ((1, 0, 1), (0, 0, 1))
    server.call("PATCH", made, json={"result": [NO_FIELDS]})
    assert (pulled(), pulled()) == ((1, 0, 2), (0, 0, 2))
    action = {"id": "delete_tasks_annotations", "project": server.project(workspace)}
    everything = {"selectedItems": {"all": True, "excluded": []}}
    server.call("POST", "/api/dm/actions", params=action, json=everything)
    assert (pulled(), pulled()) == ((0, 1, 3), (0, 0, 3))


def test_a_deleted_annotation_and_a_cancelled_skip_are_withdrawn(workspace, server):
    workspace.select("random-agriculture", 2, holdout=0)
    first, second = server.tasks(workspace)
    made = [server.annotate(first), server.annotate(second, was_cancelled=True)]
    assert workspace.pull().waiting == 0
    assert {label.annotator for label in workspace.labels().labels} == {server.login["email"]}
    for annotation in made:
        server.call("DELETE", f"/api/annotations/{annotation['id']}/")
    pulled = workspace.pull()
    assert (pulled.withdrawn, pulled.waiting, len(labels_of(workspace))) == (2, 2, 0)
    server.annotate(first)
    assert workspace.pull().waiting == 1
    assert workspace.withdraw_labels(annotator=server.login["email"].upper()).waiting == 2


def test_status_and_waiting(workspace, server, monkeypatch, caplog):
    workspace.select("random-agriculture", 4, holdout=0)
    tasks = server.tasks(workspace)
    first = server.annotate(tasks[0], lead_time=180)
    server.annotate(tasks[1], was_cancelled=True, lead_time=1)
    server.call("POST", f"/api/tasks/{tasks[2]['id']}/drafts", json={"result": [NO_FIELDS]})
    view = {"from_name": "view", "type": "choices", "value": {"choices": ["B"]}}
    for task, path in ((tasks[3], "drafts"), (tasks[0], f"annotations/{first['id']}/drafts")):
        unchanged = [*task["predictions"][0]["result"], view]
        server.call("POST", f"/api/tasks/{task['id']}/{path}", json={"result": unchanged})
    (round,) = workspace.status().rounds
    assert (round.unpulled, round.minutes_per_chip, round.minutes_left) == (2, 3, 6)
    assert round.drafts == 1
    monkeypatch.setattr(watch, "POLL_SECONDS", 0.2)
    threading.Timer(1, lambda: [server.annotate(task, lead_time=60) for task in tasks[2:]]).start()
    assert workspace.pull(wait=True).waiting == 0
    monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{free_port()}")
    (round,) = workspace.status().rounds
    assert (round.labelled, round.skipped, round.minutes_per_chip) == (3, 1, pytest.approx(5 / 3))
    assert "as last pulled" in caplog.text


def test_the_layout_can_change_after_views_were_switched(workspace, server):
    workspace.select("random", 1, holdout=0)
    (task,) = server.tasks(workspace)
    server.annotate(task, [NO_FIELDS | {"from_name": "view", "value": {"choices": ["NIR"]}}])
    edit_settings(workspace, 'layout = "switch"', 'layout = "plain"')
    workspace.push()
    project = server.call("GET", f"/api/projects/{server.project(workspace)}/")
    assert project["label_config"].count("<Image ") == 4


def test_a_task_that_was_opened_and_left_is_free_again_in_an_hour(workspace, server):
    workspace.select("random", 1, holdout=0)
    opened = server.call("GET", f"/api/projects/{server.project(workspace)}/next")
    (database,) = server.login_file.parent.rglob("*.sqlite3")
    hours = "select (julianday(expire_at) - julianday('now')) * 24 from tasks_tasklock"
    with closing(sqlite3.connect(database)) as connection:
        ((left,),) = connection.execute(f"{hours} where task_id = ?", [opened["id"]])
    assert left == pytest.approx(1, abs=0.1)


def test_cancel_keeps_labels_that_were_not_yet_pulled(workspace, server):
    workspace.select("random", 3, holdout=0)
    server.annotate(server.tasks(workspace)[0])
    assert workspace.cancel() == 2
    assert workspace.status().rounds[0].labelled == 1


def test_two_annotators_and_the_flags(workspace, server):
    edit_settings(workspace, "double_share = 0.0", "double_share = 0.5")
    workspace.select("random-agriculture", 4, holdout=0)
    tasks = sorted(server.tasks(workspace), key=lambda task: -task["overlap"])
    assert [task["overlap"] for task in tasks] == [2, 2, 1, 1]
    other = server.call("POST", "/api/users/", json={"email": "b@example.com", "username": "b"})
    for task in tasks[:2]:
        server.annotate(task)
    assert workspace.status().rounds[0].minutes_left == 8
    server.annotate(tasks[0], completed_by=other["id"])
    server.annotate(tasks[1], [NO_FIELDS], completed_by=other["id"])
    server.annotate(tasks[2], [*tasks[2]["predictions"][0]["result"], NO_FIELDS])
    server.annotate(tasks[3], lead_time=3)
    flags = {int(flag.url.partition("?task=")[2]): flag.reason for flag in workspace.pull().flags}
    assert flags == {
        tasks[1]["id"]: "two annotators disagree (pixel IoU 0.00, object F1 0.00)",
        tasks[2]["id"]: 'marked "no fields" with polygons left',
        tasks[3]["id"]: "accepted unchanged in 3 s",
    }
    assert set(labels_of(workspace)["chip_id"]) == {tasks[n]["data"]["chip_id"] for n in (0, 3)}
    page = workspace.report().read_text("utf-8")
    assert f'?task={tasks[1]["id"]}">Round 1, chip' in page
    assert "0.2 hours" in page
    assert server.login["token"] not in page


def test_only_its_own_workspace_accepts_an_export(workspace, server, tmp_path):
    other = Workspace(shutil.copytree(workspace.root, tmp_path / "other"))
    edit_settings(workspace, 'name = "farm"', 'name = "north"')
    other.select("random", 2, holdout=0, push=False)
    workspace.select("random", 2, holdout=0)
    server.annotate(server.tasks(workspace)[0])
    path = f"/api/projects/{server.project(workspace)}/export?exportType=JSON"
    (tmp_path / "export.json").write_text(json.dumps(server.call("GET", path)))
    with pytest.raises(AlearnError, match="round 1 of a workspace 'north'"):
        other.pull(tmp_path / "export.json")
    assert workspace.pull(tmp_path / "export.json").new_revisions == 1
    assert workspace.pull().new_revisions == 0


def test_a_teams_own_instructions(workspace, server):
    (workspace.root / "own.html").write_text("Só soja", encoding="utf-8")
    edit_settings(workspace, 'language = "en"', "instructions = 'own.html'")
    workspace.select("random", 1, holdout=0)
    project = server.call("GET", f"/api/projects/{server.project(workspace)}/")
    assert project["expert_instruction"] == "Só soja"


@pytest.mark.parametrize(
    ("language", "opening"), [("en", "To draw"), ("es", "Para dibujar"), ("pt", "Para desenhar")]
)
def test_each_language_has_a_picture_of_every_gesture(language, opening):
    urls = {name: f"/data/{name}" for name in screen.gesture_pictures()}
    page = screen.instructions(language, "switch", urls)
    assert page.startswith(f"<h3>{opening}")
    assert [page.count(f'"{url}"') for url in urls.values()] == [1] * 8


def test_a_personal_access_token(workspace, server, monkeypatch):
    with httpx.Client(base_url=server.url, follow_redirects=True) as browser:
        browser.get("/user/login/")
        form = server.login | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post("/user/login/", data=form)
        token = browser.post("/api/token/").raise_for_status().json()["token"]
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token[:-4] + "AAAA")
    with pytest.raises(AlearnError, match="refused the token"):
        workspace.select("random", 2, holdout=0)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    assert workspace.push().new_tasks == 2
    server.annotate(server.tasks(workspace)[0])
    assert workspace.pull().new_revisions == 1


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("LABEL_STUDIO_API_KEY", "0" * 40, "refused the token"),
        ("LABEL_STUDIO_URL", "http://127.0.0.1:{port}", "does not answer"),
        ("LABEL_STUDIO_URL", "{url}/projects/1", "not Label Studio's API"),
    ],
)
def test_a_failed_push_leaves_the_round_open(
    workspace, server, monkeypatch, variable, value, cause
):
    with monkeypatch.context() as patch:
        patch.setenv(variable, value.format(port=free_port(), url=server.url))
        with pytest.raises(AlearnError, match=f"Round 1 is open.*{cause}.*`alearn push`"):
            workspace.select("random", 2, holdout=0)
    assert workspace.push().new_tasks == 2


def test_the_readmes_round_in_patches(base, server, tmp_path, cli):
    """The annotator accepts the offered outlines, and traces held-out chips from the truth."""
    land = generate(tmp_path / "imagery", PLAINS, 5 * 192, seed=6)
    root = tmp_path / "farm"

    def run(*arguments):
        status, out, err = cli("-C", root, *arguments)
        assert status == 0, err
        return out

    run("init", root, "--base", base, "--landcover", land.landcover, "--chip-size", 192)
    run("add", land.imagery)
    selection = json.loads(run("select", "--hours", 1, "--json"))
    chips = {chip["id"]: chip for chip in selection["chips"]}
    workspace = Workspace(root)
    truth = gpd.read_file(land.fields)
    tasks = server.tasks(workspace)[:8]  # the team stops early
    for task in tasks:
        chip = chips[task["data"]["chip_id"]]
        assert bool(chip["patch"]) == bool(task["predictions"]) == (chip["split"] == "train")
        traced = truth.clip(chip["bounds"]).explode().geometry
        server.annotate(task, None if chip["patch"] else [drawn(f, chip["bounds"]) for f in traced])
    result = json.loads(run("finetune", "--merge", "magmax", "--epochs", 1, "--json"))
    (test,) = (r for r in result["evaluation"]["rows"] if (r["set"], r["round"]) == ("test", 0))
    assert test["pixel_iou"] > 0.8
    assert {row["set"] for row in result["evaluation"]["rows"]} == {"val", "test"}
    patches = [chips[task["data"]["chip_id"]]["patch"] for task in tasks]
    assert sorted(map(tuple, labels_of(workspace, layer="patches").bounds.values)) == sorted(
        map(tuple, filter(None, patches))
    )
    mapped = json.loads(run("predict", "--out", tmp_path / "fields.gpkg", "--view", "--json"))
    assert Path(mapped["view"]).exists()
    assert mapped["hectares"] == pytest.approx(
        truth.clip(ground(0, 0, 960, 960)).area.sum() / 1e4, rel=0.1
    )
