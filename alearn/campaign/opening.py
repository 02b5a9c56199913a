"""Opens a workspace: takes its lock, upgrades its format, and checks that it is as it was left."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alearn.campaign import backups
from alearn.campaign.campaign import DATABASE_FILE, LABELS_FILE, SETTINGS_FILE, Campaign
from alearn.campaign.lock import held
from alearn.errors import WorkspaceError
from alearn.settings import Settings
from alearn.store import database
from alearn.store.store import open_store

MIGRATION_PATIENCE = 60
"""Seconds to wait for the lock, which another command may hold for the same migration."""


@contextmanager
def open_campaign(root: Path, writer: str | None = "a script") -> Iterator[Campaign]:
    """`writer` names the command, if it writes. What it has not committed is rolled back."""
    path = _database_of(root)
    is_current = database.revision_of(path) == database.REVISION
    settings = Settings.read(root / SETTINGS_FILE)
    with ExitStack() as resources:
        if not is_current and not writer and not os.access(root, os.W_OK):
            yield resources.enter_context(open_copy(root, settings, path))
            return
        if not is_current:
            from alearn.campaign.upgrade import upgrade_workspace

            with held(root, "a migration", MIGRATION_PATIENCE):
                upgrade_workspace(root, settings)
        if writer:
            resources.enter_context(held(root, writer))
        store = resources.enter_context(open_store(path))
        campaign = Campaign(root, settings, store, resources, is_writer=bool(writer))
        _require_same_model(campaign)
        _require_newest(campaign)
        if writer:
            campaign.back_up()  # in case the last command was killed just before it could
        yield campaign


@contextmanager
def open_other(folder: Path) -> Iterator[Campaign]:
    """Another workspace as it stands, to read from. Nothing in it is locked or changed."""
    root = folder.resolve()
    if not (root / SETTINGS_FILE).is_file():
        raise WorkspaceError(f"{root} is no workspace. Name the folder that holds {SETTINGS_FILE}.")
    with open_copy(root, Settings.read(root / SETTINGS_FILE), _database_of(root)) as other:
        _require_same_model(other)
        _require_newest(other)
        yield other


@contextmanager
def open_copy(root: Path, settings: Settings, path: Path) -> Iterator[Campaign]:
    """A workspace with a passing copy of the database at `path`, in today's format."""
    with ExitStack() as resources:
        copy = Path(resources.enter_context(tempfile.TemporaryDirectory()), DATABASE_FILE)
        is_current = database.revision_of(path) == database.REVISION
        database.copy(path, copy)
        if not is_current:
            from alearn.campaign.upgrade import upgrade_database

            upgrade_database(root, settings, copy)
        store = resources.enter_context(open_store(copy))
        yield Campaign(root, settings, store, resources, is_writer=False)


def _database_of(root: Path) -> Path:
    path = root / DATABASE_FILE
    if not path.exists():
        raise WorkspaceError(f"{path} is missing. Run `alearn recover` to get it from a backup.")
    return path


def _require_same_model(campaign: Campaign) -> None:
    for key, value in campaign.store.properties.get("model").items():
        if getattr(campaign.settings.model, key) != value:
            raise WorkspaceError(
                f"{key} in {campaign.root / SETTINGS_FILE} was {json.dumps(value)} when the "
                "workspace was made, and its chips and models depend on that. Set it back, or "
                "move to another base with `alearn init NEW --base OTHER --from OLD`."
            )


def _require_newest(campaign: Campaign) -> None:
    """Work on an older copy of the database would strand the newer labels, or use an older model.

    The files are looked at before the database, which another command may be writing to.
    """
    files = sorted(campaign.root.glob(f"rounds/[0-9][0-9][0-9]/{LABELS_FILE}"))
    backed_up = backups.newest_generation(campaign.root)
    next_round = campaign.store.rounds.next_number()
    if later := [file.parent for file in files if int(file.parent.name) >= next_round]:
        newer = later[0]
    elif campaign.generation < backed_up:
        newer = campaign.root / backups.FOLDER
    else:
        return
    raise WorkspaceError(
        f"{campaign.root / DATABASE_FILE} is an older copy: {newer} holds newer work. Run "
        "`alearn recover` there to bring it up to date."
    )
