"""Calls a Label Studio server through its SDK, or by plain HTTP where the SDK has no method.

Only requests that the server refused are retried here. A request that timed out may still have
been carried out, so callers check the server's state before they repeat it.
"""

import json
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.parse_error import ParsingError
from pydantic import ValidationError

from connectors.errors import LabelStudioError, ProjectGoneError, TooLargeError
from connectors.label_studio.address import Address
from connectors.label_studio.tasks import (
    Json,
    LastChange,
    Task,
    TaskState,
    chip_id_of,
    parse_last_change,
    parse_task,
)
from connectors.label_studio.transport import RetryingClient

Item = TypeVar("Item")
Sender = Callable[[Sequence[Item]], object]

TIMEOUT = 120.0
TASKS_PER_PAGE = 100
STATE_KEYS = "id,data,total_annotations,cancelled_annotations,overlap,avg_lead_time,draft_exists"
CHANGE_KEYS = "id,updated_at,total_annotations,cancelled_annotations"
# Without download_all_tasks, a task whose only annotation was deleted would not be listed.
EXPORT_QUERY = {"exportType": "JSON", "download_all_tasks": "true"}
# The server refuses image uploads to a project whose config has more than one data key.
UPLOAD_CONFIG = "<View></View>"


class Client:
    """A client calls one server, and raises every failure as a `LabelStudioError`."""

    def __init__(self, address: Address, timeout: float | None = None) -> None:
        self.url = address.url
        self._sub_path = urlsplit(self.url).path
        timeout = timeout or TIMEOUT
        with self._translate_errors():
            self._http = RetryingClient(self.url, timeout)
            self._sdk = LabelStudio(  # type: ignore[no-untyped-call]
                base_url=self.url,
                api_key=address.token,
                httpx_client=self._http,
                timeout=timeout,
                max_retries=0,
            )

    def close(self) -> None:
        """Close the connections to the server."""
        self._http.close()

    def find_project(self, key: str, last_id: int | None) -> int | None:
        """Return the project named with `key`. `last_id` is checked, as it may be out of date."""
        if last_id is not None:
            try:
                with self._translate_errors(last_id):
                    project = self._sdk.projects.get(id=last_id)
                if key in f"{project.title} {project.description}":
                    return last_id
            except ProjectGoneError:
                pass
        with self._translate_errors():
            listed: list[Any] = list(self._sdk.projects.list(title=key))
        found: list[int] = [project.id for project in listed if key in project.title]
        return min(found, default=None)

    def create_project(self, title: str, description: str) -> int:
        """Create a project that is ready for uploads, and return its id."""
        with self._translate_errors():
            created = self._sdk.projects.create(
                title=title,
                description=description,
                label_config=UPLOAD_CONFIG,
                is_published=True,  # Enterprise hides an unpublished project from annotators.
            )
            return int(str(created.id))

    def configure(self, project: int, **settings: Any) -> None:
        """Change a project's settings."""
        with self._translate_errors(project):
            self._sdk.projects.update(id=project, **settings)

    def show_predictions(self, project: int, model_version: str) -> None:
        """Make the editor show the predictions of `model_version`, if the project has any yet."""
        with self._translate_errors(project):
            if self._sdk.projects.get(id=project).total_predictions_number:
                self.configure(project, model_version=model_version, show_collab_predictions=True)

    def hide_columns(self, project: int, columns: Sequence[str]) -> None:
        """Hide columns in the project's task list, unless someone has already saved a view."""
        with self._translate_errors(project):
            if not self._request("GET", "/api/dm/views/", project=project).json():
                hidden = {"explore": columns, "labeling": columns}
                view = {"title": "Chips", "type": "list", "hiddenColumns": hidden}
                self._request("POST", "/api/dm/views/", {"project": project, "data": view})

    def attach_backend(self, project: int, url: str, user: str, password: str) -> None:
        """Let the editor ask `url` for outlines, through the project's backend titled `user`.

        An existing backend keeps its id, because tabs that are open go on calling that id.
        """
        backend = {"project": project, "title": user, "url": url, "is_interactive": True}
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": user, "basic_auth_pass": password}
        with self._translate_errors(project):
            # The server then adds a webhook for the backend, and fails if local ones are forbidden.
            # No webhook is needed, so success is checked by looking for the backend afterwards.
            try:
                known = self._backends(project, user)
                method, path = ("PATCH", f"/api/ml/{min(known)}") if known else ("POST", "/api/ml/")
                self._request(method, path, backend | login)
            except ApiError as error:
                if error.status_code not in (400, 403):
                    raise
            for webhook in self._request("GET", "/api/webhooks/", project=project).json():
                if webhook["url"] == f"{url.rstrip('/')}/webhook":
                    self._request("DELETE", f"/api/webhooks/{webhook['id']}/")
            if (url.rstrip("/"), "CO") not in self._backends(project, user).values():
                raise LabelStudioError(
                    f"Label Studio at {self.url} cannot or may not reach {url}. Give --url the "
                    "address at which that server reaches this machine, and add --host 0.0.0.0 if "
                    "it runs elsewhere. A private address needs ML_BLOCK_LOCAL_IP=false there."
                )

    def drafts(self, task: int) -> list[Json]:
        """Return the drafts that the editor has saved for a task."""
        with self._translate_errors():
            return list(self._request("GET", f"/api/tasks/{task}/drafts").json())

    def unsubmitted(self, task: int) -> list[tuple[Json, Json]]:
        """Return each draft of a task, with the annotation or prediction that it started from."""
        with self._translate_errors():
            content = self._request("GET", f"/api/tasks/{task}/").json()
        submitted = {annotation["id"]: annotation for annotation in content["annotations"]}
        offered: Json = next(iter(content["predictions"]), {"result": []})
        return [(draft, submitted.get(draft["annotation"], offered)) for draft in self.drafts(task)]

    def uploads(self, project: int) -> dict[str, str]:
        """Return the URL of each uploaded file, by its original name."""
        with self._translate_errors(project):
            files = self._request("GET", f"/api/projects/{project}/file-uploads", all="true").json()
        # The server stores a file as upload/PROJECT/<8 hex digits>-NAME.
        stored = ("upload/" + file["file"].partition("upload/")[2] for file in files)
        return {path.partition("-")[2]: f"{self._sub_path}/data/{path}" for path in stored}

    def upload(self, project: int, pictures: Mapping[str, bytes]) -> None:
        """Upload at most 100 images. Each has its own form field, or only one would be kept."""

        def send(names: Sequence[str]) -> None:
            files = {name: (name, pictures[name]) for name in names}
            path = f"/api/projects/{project}/import"
            self._request("POST", path, files=files, commit_to_project="false")

        self._send_in_batches(project, send, list(pictures))

    def check_image(self, url: str) -> None:
        """Raise an error unless the server serves the uploaded image at `url`."""
        with self._translate_errors():
            self._request("GET", url.removeprefix(self._sub_path))

    def add_tasks(self, project: int, tasks: Sequence[Json]) -> None:
        """Import tasks into a project."""
        send: Any = self._sdk.projects.import_tasks  # the SDK's type for `request` is too narrow
        self._send_in_batches(project, lambda some: send(id=project, request=some), tasks)

    def set_overlap(self, task: int, annotators: int) -> None:
        """Set how many annotators must label a task."""
        with self._translate_errors():
            self._sdk.tasks.update(id=str(task), overlap=annotators)

    def delete_task(self, task: int) -> None:
        """Delete a task, with its annotations."""
        with self._translate_errors():
            self._sdk.tasks.delete(id=str(task))

    def task_states(self, project: int) -> list[TaskState]:
        """Return the progress of each task, without the contents of its annotations."""
        return [
            TaskState(
                task["id"],
                chip_id_of(task),
                task["total_annotations"],
                task["cancelled_annotations"],
                task["overlap"],
                task.get("avg_lead_time"),
                bool(task.get("draft_exists")),
            )
            for task in self._pages(project, 10 * TASKS_PER_PAGE, include=STATE_KEYS, fields="all")
        ]

    def last_changes(self, project: int) -> list[LastChange]:
        """Return when each task last changed, which is far quicker than exporting them."""
        tasks = self._pages(project, 10 * TASKS_PER_PAGE, include=CHANGE_KEYS)
        return [parse_last_change(task) for task in tasks]

    def tasks(self, project: int) -> list[Task]:
        """Return every task from one export, or page by page if the export times out or fails."""
        with self._translate_errors(project):
            try:
                path = f"/api/projects/{project}/export"
                exported = self._request("GET", path, **EXPORT_QUERY).json()
            except (httpx.TimeoutException, httpx.RemoteProtocolError, ApiError) as error:
                if isinstance(error, ApiError) and (error.status_code or 0) < 500:
                    raise
                exported = self._pages(project, TASKS_PER_PAGE, fields="all")
            return [parse_task(task) for task in exported]

    def emails(self) -> dict[str, str]:
        """Return each user's email address, by user id."""
        with self._translate_errors():
            users = self._request("GET", "/api/users/").json()
        return {str(user["id"]): user["email"] for user in users}

    def invite_path(self) -> str:
        """Return the path of the link with which new annotators sign up."""
        with self._translate_errors():
            return str(self._request("GET", "/api/invite").json()["invite_url"])

    def _backends(self, project: int, title: str) -> dict[int, tuple[str, str]]:
        """Return each backend's URL and state by its id. The state "CO" means connected."""
        backends = self._request("GET", "/api/ml/", project=project).json()
        return {
            b["id"]: (b["url"].rstrip("/"), b["state"]) for b in backends if b["title"] == title
        }

    def _pages(self, project: int, size: int, **query: str) -> Iterator[Json]:
        """Yield a project's tasks. A server may put fewer on a page than `size`."""
        seen = 0
        for page in count(1):
            with self._translate_errors(project):
                answer = self._request(
                    "GET", "/api/tasks/", project=project, page=page, page_size=size, **query
                ).json()
            yield from answer["tasks"]
            seen += len(answer["tasks"])
            if seen >= answer["total"]:
                return
            if not answer["tasks"]:
                raise LabelStudioError(
                    f"Label Studio at {self.url} lists only {seen} of its {answer['total']} tasks. "
                    "If some were deleted just now, try again."
                )

    def _send_in_batches(self, project: int, send: Sender[Item], items: Sequence[Item]) -> None:
        """Send all items at once, and halve the batch whenever the server finds it too large."""
        try:
            with self._translate_errors(project):
                send(items)
        except TooLargeError:
            if len(items) == 1:
                raise
            self._send_in_batches(project, send, items[: len(items) // 2])
            self._send_in_batches(project, send, items[len(items) // 2 :])

    def _request(
        self, method: str, path: str, body: Any = None, files: Any = None, **query: Any
    ) -> httpx.Response:
        headers = self._sdk.get_auth_headers()
        response = self._http.request(
            method, path, params=query, json=body, files=files, headers=headers
        )
        if response.is_error:
            raise ApiError(status_code=response.status_code, body=response.text)
        return response

    @contextmanager
    def _translate_errors(self, project: int | None = None) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            raise self._error_for_status(error, project) from None
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, ssl.SSLError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise LabelStudioError(
                    f"The certificate of {self.url} is not trusted here ({error}). If your "
                    "organisation has its own authority, set SSL_CERT_FILE to its .pem file."
                ) from None
            raise LabelStudioError(
                f"Label Studio at {self.url} does not answer ({error or type(error).__name__}). "
                "Start it (`alearn studio`) or correct LABEL_STUDIO_URL, then try again."
            ) from None
        except (json.JSONDecodeError, ParsingError, ValidationError):
            raise self._not_label_studio() from None

    def _error_for_status(self, error: ApiError, project: int | None) -> LabelStudioError:
        status = error.status_code or 0
        server = f"Label Studio at {self.url}"
        if status == 401 and "legacy token authentication has been disabled" in str(error.body):
            return LabelStudioError(
                f"{server} has legacy tokens switched off. Set LABEL_STUDIO_API_KEY to a personal "
                "access token, from Account & Settings."
            )
        if status in (401, 403):
            return LabelStudioError(
                f"{server} refused the token: it is wrong, cut short or revoked. Copy it again "
                "from Account & Settings into LABEL_STUDIO_API_KEY."
            )
        if status == 413:
            return TooLargeError(
                f"{server} refuses even one picture or task as too large. Have its limit raised to "
                "a few MB (in nginx, client_max_body_size), then run `alearn push`."
            )
        if status == 429:
            return LabelStudioError(
                f"{server} keeps asking for fewer requests. Wait some minutes and try again; what "
                "was sent is kept."
            )
        if status == 404 and project is not None:
            return ProjectGoneError(f"{server} has no project {project}. `alearn push` remakes it.")
        if status == 404 or status < 400:
            return self._not_label_studio()
        detail = f": {str(error.body)[:300]}" if status < 500 else ""
        return LabelStudioError(
            f"{server} answered with error {status}{detail}. It is safe to try again."
        )

    def _not_label_studio(self) -> LabelStudioError:
        return LabelStudioError(
            f"The server at {self.url} is not Label Studio's API. Set LABEL_STUDIO_URL to the "
            "server's address alone, without the path of a page."
        )
