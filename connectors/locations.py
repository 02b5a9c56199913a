"""Handles the location of a raster, which is a path on disk or a URL."""

import re
from pathlib import Path
from urllib.parse import urlsplit

Location = Path | str  # a string is a URL


def locate(name: Location, folder: Path = Path()) -> Location:
    """Return a URL unchanged, and anything else as an absolute path resolved against `folder`."""
    if isinstance(name, str) and _is_url(name):
        return name
    return (folder / Path(name).expanduser()).resolve()


def stored_location(location: Location, folder: Path) -> str:
    """Return a location for storing: relative if it is in `folder`, so that it moves with it."""
    found = locate(location)
    if isinstance(found, str):
        return found
    return (found.relative_to(folder) if found.is_relative_to(folder) else found).as_posix()


def without_secrets(url: str) -> str:
    """Return a URL without its login, query and fragment, which may contain credentials."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def public_name(location: Location) -> str:
    """Return a file's name without its folder or credentials, so that it is safe to publish."""
    text = str(location)
    if _is_url(text):
        return Path(without_secrets(text)).name
    return Path(text.partition("?")[0] if text.startswith("/vsi") else text).name


def _is_url(text: str) -> bool:
    return bool(re.match(r"\w{2,}://", text))
