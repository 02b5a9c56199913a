"""Handles the database as a file: connects to it, checks its format, and copies it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, event, text
from sqlalchemy.exc import DatabaseError

from alearn.errors import WorkspaceError

REVISION = "0007"  # the newest migration, so that opening a workspace need not import Alembic


def connect(path: Path) -> Engine:
    """Return an engine that opens a new connection to the file for each transaction."""
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": 30}, poolclass=NullPool)
    event.listen(engine, "connect", _configure)
    return engine


def revision_of(path: Path) -> str:
    """Return the format of a database, and refuse one that is newer than this program."""
    with explained(path), connect(path).connect() as connection:
        revision = str(connection.scalar(text("SELECT version_num FROM alembic_version")))
    if revision > REVISION:
        raise WorkspaceError(f"{path} was written by a newer alearn. Upgrade alearn to open it.")
    return revision


def copy(path: Path, target: Path) -> None:
    """Copy a database as of its last commit, even while another command writes to it."""
    with (
        explained(path),
        closing(sqlite3.connect(path, timeout=30)) as original,
        closing(sqlite3.connect(target)) as duplicate,
    ):
        original.backup(duplicate)


def is_sound(path: Path) -> bool:
    """Return whether a file is a workspace's database that passes SQLite's integrity check."""
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            connection.execute("SELECT version_num FROM alembic_version")
            return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        return False


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's failures into an error that names the file and the next step."""
    try:
        yield
    except (DatabaseError, sqlite3.DatabaseError) as error:
        cause = getattr(error, "orig", error)
        advice = (
            "Check that the disk has room and can be written to. If the file is damaged, run "
            "`alearn recover`."
        )
        if getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            advice = "Another command or program is writing to it. Wait, and try again."
        raise WorkspaceError(f"{path} cannot be used: {cause}. {advice}") from error


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # Changes stay in memory until they are committed, so that a large one locks no reader out.
    connection.execute("PRAGMA cache_spill = OFF")
