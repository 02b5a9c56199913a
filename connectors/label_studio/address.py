"""Where a Label Studio server is, and the token that opens it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from connectors.errors import LabelStudioError
from connectors.locations import without_secrets

URL = "LABEL_STUDIO_URL"
TOKEN = "LABEL_STUDIO_API_KEY"
LOGIN_FILE = "login.json"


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
    if (studio_folder / LOGIN_FILE).exists():
        login = json.loads((studio_folder / LOGIN_FILE).read_bytes())
        return Address(login["url"], login["token"])
    return None


def project_link(url: str, project: int, task: int | None = None) -> str:
    return f"{without_secrets(url)}/projects/{project}/data" + (f"?task={task}" if task else "")
