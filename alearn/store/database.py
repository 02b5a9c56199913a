"""Opens the database, and keeps its schema current."""

import shutil
import sqlite3
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, event, text

from alearn.errors import WorkspaceError
from alearn.files import atomic

REVISION = "0001"
"""The newest migration. Stated here so that opening a current workspace need not import Alembic."""


def connect(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": 30}, poolclass=NullPool
    )
    event.listen(engine, "connect", _enforce_foreign_keys)
    return engine


def open_current(path: Path) -> Engine:
    engine = connect(path)
    with engine.connect() as connection:
        revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision > REVISION:
        raise WorkspaceError(f"{path} was written by a newer alearn. Upgrade alearn to open it.")
    if revision < REVISION:
        with atomic(path) as copy:
            migrate(shutil.copyfile(path, copy))
    return engine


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
