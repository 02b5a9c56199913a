"""Runs the Alembic migrations in `versions/`."""

from pathlib import Path

from alearn.store.database import connect, explained


def migrate(path: Path) -> None:
    """Upgrade a database to the newest schema, or create it if the file does not exist."""
    from alembic import command
    from alembic.config import Config

    with explained(path), connect(path).begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "alearn:migrations")
        command.upgrade(config, "head")
