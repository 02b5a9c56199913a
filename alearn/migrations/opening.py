"""Opens a workspace of any format, and upgrades it or a copy of it where that is needed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alearn.errors import WorkspaceError
from alearn.settings import Settings
from alearn.store import OpenWorkspace, database
from alearn.store.lock import locked
from alearn.store.opening import check_workspace, database_of, open_workspace
from alearn.store.store import open_store
from alearn.store.workspace import DATABASE_FILE, SETTINGS_FILE

LOCK_TIMEOUT = 60
"""Seconds to wait for the lock, which another command may hold for the same migration."""


@contextmanager
def open_upgraded(root: Path, writer: str | None) -> Iterator[OpenWorkspace]:
    """Upgrade a workspace if it has an older format, and open it as `open_workspace` does.

    If it is only to be read and its folder is read-only, an upgraded copy is opened instead.
    """
    path = database_of(root)
    if database.revision_of(path) != database.REVISION:
        from alearn.migrations.upgrade import upgrade_workspace

        settings = Settings.read(root / SETTINGS_FILE)
        if not writer and not os.access(root, os.W_OK):
            with open_copy(root, settings, path) as copy:
                yield copy
            return
        with locked(root, "a migration", LOCK_TIMEOUT):
            upgrade_workspace(root, settings)
    with open_workspace(root, writer) as workspace:
        yield workspace


@contextmanager
def open_read_only(folder: Path) -> Iterator[OpenWorkspace]:
    """Open another workspace for reading, without locking or changing anything in it."""
    root = folder.resolve()
    if not (root / SETTINGS_FILE).is_file():
        raise WorkspaceError(
            f"{root} is not a workspace. Name the folder that holds {SETTINGS_FILE}."
        )
    with open_copy(root, Settings.read(root / SETTINGS_FILE), database_of(root)) as other:
        check_workspace(other)
        yield other


@contextmanager
def open_copy(root: Path, settings: Settings, path: Path) -> Iterator[OpenWorkspace]:
    """Open a workspace with a temporary, upgraded copy of the database at `path`."""
    with ExitStack() as resources:
        copy = Path(resources.enter_context(tempfile.TemporaryDirectory()), DATABASE_FILE)
        is_current = database.revision_of(path) == database.REVISION
        database.copy(path, copy)
        if not is_current:
            from alearn.migrations.upgrade import upgrade_database

            upgrade_database(root, settings, copy)
        store = resources.enter_context(open_store(copy))
        yield OpenWorkspace(root, settings, store, resources, is_writer=False)
