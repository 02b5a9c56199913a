"""A proxy on loopback lets the real server act, and then spoils its answer."""

import subprocess
import sys
import time

import httpx
import pytest

from alearn import AlearnError
from alearn.annotation import delivery
from connectors.label_studio import client
from tests.servers import Quiet, serving

STAGES = {
    "project": lambda method, path: method == "POST" and path.rstrip("/") == "/api/projects",
    "images": lambda method, path: "commit_to_project=false" in path,
    "tasks": lambda method, path: path.endswith("/import"),
    "export": lambda method, path: "/export" in path,
}


class Spoiler(Quiet):
    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = httpx.Request(
            self.command, proxy.target + self.path, headers=dict(self.headers), content=body
        )
        fault = None
        if proxy.fault and STAGES[proxy.stage](self.command, self.path):
            fault, proxy.fault, proxy.spoiled = proxy.fault, None, request
        answer = proxy.http.send(request)
        if fault == "stall":
            time.sleep(client.TIMEOUT + 0.5)
        elif fault == "kill":
            proxy.victim.kill()
        elif fault != "drop":
            self.send_response(504 if fault else answer.status_code)
            self.send_header("Content-Type", answer.headers.get("Content-Type", ""))
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_POST = do_PATCH = do_DELETE = relay


@pytest.fixture
def proxy(server, monkeypatch):
    http = httpx.Client(timeout=60)
    with http, serving(Spoiler, target=server.url, http=http, fault=None) as proxy:
        monkeypatch.setenv("LABEL_STUDIO_URL", proxy.url)
        monkeypatch.setattr(delivery, "CHIPS_PER_REQUEST", 2)
        yield proxy


def assert_whole(workspace, server, chips):
    tasks = server.tasks(workspace)
    assert [task["data"]["chip_id"] for task in tasks] == [chip.id for chip in chips]
    for url in (task["data"][view] for task in tasks for view in ("image", "b", "nir", "change")):
        assert server.http.get(url).content.startswith(b"\x89PNG")
    key = tasks[0]["meta"]["round_key"]
    assert server.call("GET", "/api/projects/", params={"title": key})["count"] == 1


@pytest.mark.parametrize(
    ("stage", "fault"),
    [("project", "drop"), ("images", "504"), ("tasks", "504"), ("tasks", "stall")],
)
def test_push_again_finishes_it(workspace, server, proxy, monkeypatch, stage, fault):
    chips = workspace.select("random", 3, holdout=0, push=False).chips
    proxy.stage, proxy.fault = stage, fault
    with monkeypatch.context() as patch:
        patch.setattr(client, "TIMEOUT", 5)
        with pytest.raises(AlearnError, match="try again"):
            workspace.push()
    workspace.push()
    assert_whole(workspace, server, chips)


def test_a_killed_push_is_finished_by_the_next(workspace, server, proxy):
    chips = workspace.select("random", 27, holdout=0, push=False).chips
    proxy.stage, proxy.fault = "tasks", "kill"
    proxy.victim = subprocess.Popen([sys.executable, "-m", "alearn", "-C", workspace.root, "push"])
    assert proxy.victim.wait() != 0
    assert workspace.push().new_tasks == 2
    assert_whole(workspace, server, chips)


def test_duplicate_tasks_from_a_repeated_import_are_deleted(workspace, server, proxy):
    chips = workspace.select("random", 2, holdout=0, push=False).chips
    proxy.stage, proxy.fault = "tasks", "504"
    with pytest.raises(AlearnError):
        workspace.push()
    proxy.http.send(proxy.spoiled).raise_for_status()
    assert len(server.tasks(workspace)) == 4
    workspace.push()
    assert_whole(workspace, server, chips)


def test_an_export_that_times_out_is_read_by_pages(workspace, server, proxy, monkeypatch):
    monkeypatch.setattr(client, "TASKS_PER_PAGE", 2)
    workspace.select("random", 3, holdout=0)
    for task in server.tasks(workspace):
        server.annotate(task)
    proxy.stage, proxy.fault = "export", "504"
    assert [workspace.pull().new_revisions for _ in "12"] == [3, 0]
    assert proxy.fault is None
