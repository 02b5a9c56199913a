"""Where a Label Studio server is, and the token that opens it."""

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
    url: str
    token: str = field(repr=False)


def find_address(studio_folder: Path) -> Address | None:
    """The server that the environment names, or else the workspace's own, or None."""
    url, token = (os.environ.get(name, "").strip() for name in (URL, TOKEN))
    if url and not token:
        raise LabelStudioError(
            f"{URL} is set, but {TOKEN} is not. Copy a token from Account & Settings in Label "
            "Studio into it."
        )
    if url and not (token.isascii() and token.isprintable()):
        raise LabelStudioError(f"{TOKEN} holds characters that no token has. Copy it again.")
    if url:
        return Address(url.rstrip("/"), token)
    if (login_file := server_folder(studio_folder) / LOGIN_FILE).exists():
        login = json.loads(login_file.read_bytes())
        return Address(login["url"], login["token"])
    return None


def server_folder(studio_folder: Path) -> Path:
    """Where a workspace's own server keeps its secrets, and its database, which holds them too.

    People copy and share a workspace, so its `studio_folder` only names that place. One that an
    earlier version made is the place itself, until its server is next started.
    """
    pointer = studio_folder / NAME_FILE
    if not pointer.exists():
        return studio_folder
    name = pointer.read_text("utf-8", "replace").strip()
    if not re.fullmatch("[0-9a-f]{16}", name):
        raise LabelStudioError(
            f"{pointer} names no server. Write the name of a folder of {servers_folder()} in it, "
            "or delete it to begin with a new server."
        )
    return servers_folder() / name


def servers_folder() -> Path:
    return user_data_path("alearn") / "studios"


def project_link(url: str, project: int, task: int | None = None) -> str:
    return f"{without_secrets(url)}/projects/{project}/data" + (f"?task={task}" if task else "")
