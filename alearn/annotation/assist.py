"""Serves click to outline for all of the workspace's projects in a Label Studio."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from alearn.annotation.assistant import Assistant
from alearn.annotation.options import AssistOptions
from alearn.annotation.results import Assisting
from alearn.annotation.server import connect
from alearn.errors import AlearnError
from alearn.store.opening import open_workspace
from connectors.errors import ConnectorError
from connectors.label_studio import backend
from connectors.label_studio.address import Address
from connectors.label_studio.backend import Prompt
from connectors.label_studio.client import Client
from connectors.label_studio.tasks import Json

log = logging.getLogger(__name__)

POLL_SECONDS = 2


@contextmanager
def assist(
    root: Path, options: AssistOptions, address: Address | None = None
) -> Iterator[Assisting]:
    """Serve the Label Studio at `address`, or else the configured one, during a `with` block."""
    with ExitStack() as resources:
        with open_workspace(root, writer=None) as workspace:
            connection = closing(Client(address)) if address else connect(workspace)
        client = resources.enter_context(connection)
        assistant = Assistant(root, client.drafts)

        def answer(prompt: Prompt) -> list[Json]:
            try:
                return assistant.answer(prompt)
            except (AlearnError, ConnectorError) as error:
                log.warning("A click on chip %d got no outline. %s", prompt.chip_id, error)
                return []

        served = resources.enter_context(backend.serve(options.host, options.port, answer))
        name = socket.gethostname() if options.host == "0.0.0.0" else options.host
        url = options.url or f"http://{name}:{served.server_port}"
        projects = _Projects(root, client, url, served.password)
        projects.attach()
        stopped = threading.Event()
        watcher = threading.Thread(target=projects.watch, args=(stopped,), daemon=True)
        watcher.start()
        resources.callback(watcher.join)
        resources.callback(stopped.set)
        yield Assisting(client.url, url, partial(_wait, watcher))


def _wait(thread: threading.Thread) -> None:
    """Block while a thread runs. On Windows, Ctrl-C interrupts a sleep but not `join`."""
    while thread.is_alive():
        time.sleep(0.5)


class _Projects:
    """The projects to which the backend is attached, including those that are pushed later.

    It stays attached after it stops, since an open tab would get an error for every shape drawn.
    """

    def __init__(self, root: Path, client: Client, url: str, password: str) -> None:
        self._root = root
        self._client = client
        self._url = url
        self._password = password
        self._attached: dict[tuple[str, int | None], int | None] = {}

    def attach(self) -> None:
        with open_workspace(self._root, writer=None) as workspace:
            rounds = workspace.store.rounds.all()
            known = [(round.key, round.project_id) for round in rounds if round.project_id]
            reviews = [(key, None) for key in workspace.store.review_requests.review_keys()]
        for key, last_id in (*known, *reviews):
            if (key, last_id) not in self._attached:
                project = self._client.find_project(key, last_id)
                if project:
                    self._client.attach_backend(project, self._url, backend.USER, self._password)
                if project or last_id:  # a review is stored before its project is made
                    self._attached[key, last_id] = project

    def watch(self, stopped: threading.Event) -> None:
        last_error = None
        while not stopped.wait(POLL_SECONDS):
            try:
                self.attach()
            except (AlearnError, ConnectorError) as error:
                if str(error) != last_error:
                    last_error = str(error)
                    log.warning(
                        "Click to outline does not work in a new project yet. %s", last_error
                    )
