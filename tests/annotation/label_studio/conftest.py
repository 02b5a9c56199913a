"""A real Label Studio on loopback, started as `alearn studio` starts it."""

import json
import os
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from alearn import Workspace
from connectors.label_studio.server import PROGRAM
from tests.servers import free_port


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that need the server share one process, so that it is started once."""
    for item in items:
        if "running" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("label-studio"))


class Server:
    """What an annotator or an admin can do, through the API."""

    def __init__(self, workspace, stack):
        self.workspace, self._stack, self._port = workspace, stack, free_port()
        studio = self._start()
        self.url = studio.url
        self.login_file = studio.login_file
        self.invite_url = studio.invite_url
        self.login = json.loads(studio.login_file.read_bytes())
        headers = {"Authorization": f"Token {self.login['token']}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60)

    def _start(self):
        return self._stack.enter_context(self.workspace.studio(port=self._port))

    @contextmanager
    def stopped(self):
        self._stack.close()
        try:
            yield
        finally:
            self._start()

    def call(self, method, path, **options):
        response = self.http.request(method, path, **options).raise_for_status()
        return response.json() if response.content else None

    def project(self, workspace):
        return int(workspace.status().rounds[-1].project_url.split("/")[-2])

    def tasks(self, workspace):
        query = {"project": self.project(workspace), "fields": "all", "page_size": 1000}
        return sorted(self.call("GET", "/api/tasks/", params=query)["tasks"], key=lambda t: t["id"])

    def annotate(self, task, result=None, **fields):
        """Submit `result`, or else the task's pre-annotations as they are."""
        if result is None:
            result = [region for each in task["predictions"] for region in each["result"]]
        body = {"result": result, "lead_time": 120} | fields
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", json=body)


@pytest.fixture(scope="session")
def running(tmp_path_factory, base):
    if PROGRAM not in os.environ:
        pytest.skip(f"{PROGRAM} is not set; `make test` sets it")
    workspace = Workspace.init(tmp_path_factory.mktemp("studio"), base=base, chip_size=32)
    with ExitStack() as stack:
        yield Server(workspace, stack)


@pytest.fixture
def server(running, monkeypatch):
    """The server, named in the environment as a team's own would be."""
    monkeypatch.setenv("LABEL_STUDIO_URL", running.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", running.login["token"])
    return running
