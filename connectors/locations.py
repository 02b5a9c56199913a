"""Where a raster is: on a disk, or at a URL."""

import re
from pathlib import Path

Location = Path | str
"""A path, or else a URL."""


def locate(name: Location, folder: Path = Path()) -> Location:
    """A URL as it is; anything else as an absolute path, starting from `folder`."""
    if isinstance(name, str) and re.match(r"\w{2,}://", name):
        return name
    return (folder / Path(name).expanduser()).resolve()


def portable(location: Location, folder: Path) -> str:
    """A location as it is stored: relative if it lies in `folder`, so that it moves with it."""
    found = locate(location)
    if isinstance(found, str):
        return found
    return (found.relative_to(folder) if found.is_relative_to(folder) else found).as_posix()
