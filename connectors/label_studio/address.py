"""Finds the URL and the API token of a Label Studio server."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path

from connectors.errors import LabelStudioError
from connectors.locations import without_secrets

URL = "LABEL_STUDIO_URL"
TOKEN = "LABEL_STUDIO_API_KEY"
LOGIN_FILE = "login.json"
NAME_FILE = "server-name.txt"


@dataclass(frozen=True)
class Address:
    """The URL of a server, and the token for its API."""

    url: str
    token: str = field(repr=False)


def find_address(studio_folder: Path) -> Address | None:
    """Return the server that the environment names, or else the workspace's own, or None."""
    url, token = (os.environ.get(name, "").strip() for name in (URL, TOKEN))
    if url and not token:
        raise LabelStudioError(
            f"{URL} is set, but {TOKEN} is not. Copy a token from Account & Settings in Label "
            "Studio into it."
        )
    if url and not (token.isascii() and token.isprintable()):
        raise LabelStudioError(f"{TOKEN} contains invalid characters. Copy the token again.")
    if url:
        return Address(url.rstrip("/"), token)
    if (login_file := server_folder(studio_folder) / LOGIN_FILE).exists():
        login = json.loads(login_file.read_bytes())
        return Address(login["url"], login["token"])
    return None


def server_folder(studio_folder: Path) -> Path:
    """Return the folder with the secrets and the database of a workspace's own server.

    Workspaces get copied and shared, so `studio_folder` holds only that folder's name. An earlier
    version's `studio_folder` holds the data itself, until its server is next started.
    """
    pointer = studio_folder / NAME_FILE
    if not pointer.exists():
        return studio_folder
    name = pointer.read_text("utf-8", "replace").strip()
    if not re.fullmatch("[0-9a-f]{16}", name):
        raise LabelStudioError(
            f"{pointer} does not contain a server's name. Write the name of a folder of "
            f"{servers_folder()} in it, or delete it to start a new server."
        )
    return servers_folder() / name


def servers_folder() -> Path:
    """Return the folder that contains all of this user's servers."""
    return user_data_path("alearn") / "studios"


def project_link(url: str, project: int, task: int | None = None) -> str:
    """Return the link to a project or to one of its tasks, without any password."""
    return f"{without_secrets(url)}/projects/{project}/data" + (f"?task={task}" if task else "")
