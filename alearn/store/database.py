"""Opens the database, and keeps its schema current."""

import logging
import shutil
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, event, text

from alearn.errors import WorkspaceError
from alearn.files import atomic

log = logging.getLogger(__name__)

REVISION = "0001"
"""The newest migration. Stated here so that opening a current workspace need not import Alembic."""


def connect(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": 30}, poolclass=NullPool
    )
    event.listen(engine, "connect", _enforce_foreign_keys)
    return engine


def revision_of(path: Path) -> str:
    with connect(path).connect() as connection:
        revision = str(connection.scalar(text("SELECT version_num FROM alembic_version")))
    if revision > REVISION:
        raise WorkspaceError(f"{path} was written by a newer alearn. Upgrade alearn to open it.")
    return revision


def upgrade(path: Path) -> None:
    """Keep a backup, migrate a copy, and only then let that take the database's place."""
    backup = path.with_name(f"{path.name}.{revision_of(path)}.backup")
    with atomic(backup) as copy:
        shutil.copyfile(path, copy)
    with atomic(path) as copy:
        migrate(shutil.copyfile(path, copy))
    log.info("The workspace is upgraded. Its database as it was is in %s.", backup)


def migrate(path: Path) -> None:
    """Bring a database, or a file that does not exist yet, to the newest schema."""
    from alembic import command
    from alembic.config import Config

    with connect(path).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "alearn.store:migrations")
        command.upgrade(config, "head")


def _enforce_foreign_keys(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
