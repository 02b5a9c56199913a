"""Where a raster is: on a disk, or at a URL."""

import re
from pathlib import Path
from urllib.parse import urlsplit

Location = Path | str
"""A path, or else a URL."""


def locate(name: Location, folder: Path = Path()) -> Location:
    """A URL as it is; anything else as an absolute path, starting from `folder`."""
    if isinstance(name, str) and _is_url(name):
        return name
    return (folder / Path(name).expanduser()).resolve()


def portable(location: Location, folder: Path) -> str:
    """A location as it is stored: relative if it lies in `folder`, so that it moves with it."""
    found = locate(location)
    if isinstance(found, str):
        return found
    return (found.relative_to(folder) if found.is_relative_to(folder) else found).as_posix()


def without_secrets(url: str) -> str:
    """A URL without its login, query and fragment, any of which may open what it points at."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def public_name(location: Location) -> str:
    """The name of a file, fit to be shown to anyone."""
    text = str(location)
    if _is_url(text):
        return Path(without_secrets(text)).name
    return Path(text.partition("?")[0] if text.startswith("/vsi") else text).name


def _is_url(text: str) -> bool:
    return bool(re.match(r"\w{2,}://", text))
