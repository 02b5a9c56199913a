"""Serves an interactive ML backend, which Label Studio asks for an outline after each click."""

import json
import logging
import secrets
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import shapely
from shapely.affinity import rotate

from connectors.errors import LabelStudioError
from connectors.label_studio.tasks import Json, TaskImage

log = logging.getLogger(__name__)

USER = "alearn"
MAX_REQUEST_BYTES = 50_000_000


class Click(NamedTuple):
    """A click is a position in percent of the chip's width and height."""

    x: float
    y: float
    corrects: bool = False  # whether Alt was held, to correct the outline beside it


@dataclass(frozen=True)
class Prompt:
    """A prompt is an annotator's request for an outline, made with clicks or with a box."""

    task: int
    chip_id: int
    key: str  # identifies the round
    picture: TaskImage
    id: str  # the id of the last click or box
    clicks: list[Click]
    box: tuple[float, float, float, float] | None  # left, top, right and bottom
    results: list[Json] | None  # the last draft, if any; the editor saves one every five seconds
    is_current: bool = False  # whether `results` came with the click, as on a server of alearn's


class Backend(ThreadingHTTPServer):
    """The backend answers only callers that send `password`, which is new at each start."""

    def __init__(self, host: str, port: int, answer: Callable[[Prompt], list[Json]]) -> None:
        super().__init__((host, port), _Handler)
        self.answer = answer
        self.password = secrets.token_urlsafe(24)


@contextmanager
def serve(host: str, port: int, answer: Callable[[Prompt], list[Json]]) -> Iterator[Backend]:
    """Run a backend in a thread until the context ends."""
    try:
        backend = Backend(host, port, answer)
    except OSError as error:
        raise LabelStudioError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Stop what is using the "
            "port, or choose another with --port."
        ) from None
    with backend:
        threading.Thread(target=backend.serve_forever, daemon=True).start()
        try:
            yield backend
        finally:
            backend.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Backend
    timeout = 30

    def do_GET(self) -> None:
        if self._authenticate():
            self._reply({"status": "UP"})

    def do_POST(self) -> None:
        if not self._authenticate():
            return
        try:
            length = min(max(int(self.headers["Content-Length"]), 0), MAX_REQUEST_BYTES)
            request = json.loads(self.rfile.read(length))
            prompt = _parse_prompt(request) if self.path.endswith("/predict") else None
        except (ValueError, KeyError, IndexError, TypeError, AttributeError):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        if prompt:
            self._reply({"results": [{"result": self.server.answer(prompt)}]})
        else:  # with no `result`, so that the server stores no prediction for the task
            self._reply({"model_version": USER, "results": [{}]})

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)

    def _authenticate(self) -> bool:
        expected = b"Basic " + b64encode(f"{USER}:{self.server.password}".encode())
        if secrets.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            return True
        self.send_error(HTTPStatus.UNAUTHORIZED)
        return False

    def _reply(self, content: Json) -> None:
        body = json.dumps(content).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _parse_prompt(request: Json) -> Prompt | None:
    context = request["params"]["context"] or {}
    marks = context.get("result")
    if not marks:
        return None
    task = request["tasks"][0]
    picture = TaskImage.of(task["meta"])
    clicks = []
    box = None
    for mark in marks:
        if mark["from_name"] == "box":
            bounds = _bounds(mark["value"])
            left, top, right, bottom = *picture.to_chip(*bounds[:2]), *picture.to_chip(*bounds[2:])
            box = left, top, right, bottom
        else:
            x, y = picture.to_chip(mark["value"]["x"], mark["value"]["y"])
            clicks.append(Click(x, y, corrects=mark.get("is_positive") is False))
    # Drafts belong to this annotator, whereas the task's annotations may be anyone's.
    newest = max(task.get("drafts") or [], key=lambda draft: draft["updated_at"], default=None)
    return Prompt(
        task=task["id"],
        chip_id=int(task["data"]["chip_id"]),
        key=task["meta"]["round_key"],
        picture=picture,
        id=marks[-1]["id"],
        clicks=clicks,
        box=box,
        results=context.get("screen", newest["result"] if newest else None),
        is_current="screen" in context,
    )


def _bounds(box: Json) -> tuple[float, ...]:
    """Return a box's bounds. A box drawn with three points is rotated about the first."""
    x, y = box["x"], box["y"]
    upright = shapely.box(x, y, x + box["width"], y + box["height"])
    return tuple(rotate(upright, box.get("rotation") or 0, origin=(x, y)).bounds)
