"""Keeps copies of the database under `backups/`."""

import re
from pathlib import Path

from alearn.digests import file_digest
from alearn.files import atomic, scratch_beside
from alearn.store import database

FOLDER = "backups"
KEPT = 5  # the newest copy contains all the work, and the older ones are in case it is damaged


def keep(path: Path, generation: int) -> None:
    """Back up a database under its generation number, and delete the oldest such backups."""
    with atomic(path.parent / FOLDER / f"saved-{generation:06}.db") as copy:
        database.copy(path, copy)
    saved = _by_generation(path.parent)
    for old in sorted(saved)[:-KEPT]:
        saved[old].unlink()


def keep_permanently(path: Path, purpose: str) -> Path:
    """Make a backup that is never deleted, named for its content, and return its path."""
    folder = path.parent / FOLDER
    with scratch_beside(folder / path.name) as scratch:
        copy = scratch / path.name
        database.copy(path, copy)
        return copy.replace(folder / f"{purpose}-{file_digest(copy)[:8]}.db")


def newest_generation(root: Path) -> int:
    """Return the generation of a workspace's newest backup, or 0 if it has none."""
    return max(_by_generation(root), default=0)


def all_of(root: Path) -> list[Path]:
    """Return the paths of all of a workspace's backups."""
    return sorted((root / FOLDER).glob("*.db"))


def _by_generation(root: Path) -> dict[int, Path]:
    matches = {path: re.fullmatch(r"saved-(\d+)", path.stem) for path in all_of(root)}
    return {int(match[1]): path for path, match in matches.items() if match}
