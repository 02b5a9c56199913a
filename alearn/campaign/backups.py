"""Copies of the database, under `backups/`."""

import re
from pathlib import Path

from alearn.digests import file_digest
from alearn.files import atomic, scratch_beside
from alearn.store import database

FOLDER = "backups"
KEPT = 5
"""Histories only grow, so the newest copy holds all. The others are for when it is damaged."""


def keep(path: Path, generation: int) -> None:
    """Copy a database under its generation, and drop the oldest such copies."""
    with atomic(path.parent / FOLDER / f"saved-{generation:06}.db") as copy:
        database.copy(path, copy)
    saved = _by_generation(path.parent)
    for old in sorted(saved)[:-KEPT]:
        saved[old].unlink()


def keep_for_good(path: Path, purpose: str) -> Path:
    """Copy a database under a name that no other content gets, and return that."""
    folder = path.parent / FOLDER
    with scratch_beside(folder / path.name) as scratch:
        copy = scratch / path.name
        database.copy(path, copy)
        return copy.replace(folder / f"{purpose}-{file_digest(copy)[:8]}.db")


def newest_generation(root: Path) -> int:
    return max(_by_generation(root), default=0)


def all_of(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob("*.db"))


def _by_generation(root: Path) -> dict[int, Path]:
    matches = {path: re.fullmatch(r"saved-(\d+)", path.stem) for path in all_of(root)}
    return {int(match[1]): path for path, match in matches.items() if match}
