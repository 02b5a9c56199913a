"""Serves click-to-outline to a Label Studio, for all of the workspace's projects on it."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from alearn.campaign.assistant import Assistant
from alearn.campaign.opening import open_campaign
from alearn.campaign.server import connect
from alearn.errors import AlearnError
from alearn.results import Assisting
from connectors.errors import ConnectorError
from connectors.label_studio import backend
from connectors.label_studio.address import Address
from connectors.label_studio.backend import Prompt
from connectors.label_studio.client import Client
from connectors.label_studio.tasks import Json

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 2


@contextmanager
def assist(
    root: Path, host: str, port: int, url: str | None, address: Address | None = None
) -> Iterator[Assisting]:
    """Serve the Label Studio at `address`, or else the configured one, until the block ends."""
    with ExitStack() as resources:
        with open_campaign(root, writer=None) as campaign:
            connection = closing(Client(address)) if address else connect(campaign)
        client = resources.enter_context(connection)
        assistant = Assistant(root, client.drafts)

        def answer(prompt: Prompt) -> list[Json]:
            try:
                return assistant.answer(prompt)
            except (AlearnError, ConnectorError) as error:
                log.warning("A click on chip %d went unanswered. %s", prompt.chip_id, error)
                return []

        served = resources.enter_context(backend.serve(host, port, answer))
        name = socket.gethostname() if host == "0.0.0.0" else host
        url = url or f"http://{name}:{served.server_port}"
        projects = _Projects(root, client, url, served.password)
        resources.callback(projects.detach)
        projects.attach()
        stopped = threading.Event()
        watcher = threading.Thread(target=projects.watch, args=(stopped,), daemon=True)
        watcher.start()
        resources.callback(watcher.join)
        resources.callback(stopped.set)
        yield Assisting(client.url, url, watcher.join)


class _Projects:
    """Keeps the backend attached to each project, also to those that are pushed later."""

    def __init__(self, root: Path, client: Client, url: str, password: str) -> None:
        self._root = root
        self._client = client
        self._url = url
        self._password = password
        self._attached: dict[tuple[str, int | None], int | None] = {}

    def attach(self) -> None:
        with open_campaign(self._root, writer=None) as campaign:
            rounds = campaign.store.rounds.all()
            known = [(round.key, round.project_id) for round in rounds if round.project_id]
            reviews = [(key, None) for key in campaign.store.recalls.review_keys()]
        for key, last_id in (*known, *reviews):
            if (key, last_id) not in self._attached:
                project = self._client.find_project(key, last_id)
                if project:
                    self._client.attach_backend(project, self._url, backend.USER, self._password)
                if project or last_id:  # a review is stored before its project is made
                    self._attached[key, last_id] = project

    def watch(self, stopped: threading.Event) -> None:
        said = None
        while not stopped.wait(SECONDS_BETWEEN_LOOKS):
            try:
                self.attach()
            except (AlearnError, ConnectorError) as error:
                if str(error) != said:
                    said = str(error)
                    log.warning("A new project cannot get proposed outlines yet. %s", said)

    def detach(self) -> None:
        for project in filter(None, self._attached.values()):
            with suppress(ConnectorError):
                self._client.detach_backend(project, backend.USER)
