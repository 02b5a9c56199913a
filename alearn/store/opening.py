"""Opens a workspace: takes its lock, and checks that its settings and database belong together."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from alearn.errors import WorkspaceError
from alearn.settings import Settings
from alearn.store import backups
from alearn.store.lock import locked
from alearn.store.store import open_store
from alearn.store.workspace import DATABASE_FILE, LABELS_FILE, SETTINGS_FILE, OpenWorkspace


@contextmanager
def open_workspace(root: Path, writer: str | None = "a script") -> Iterator[OpenWorkspace]:
    """Open a workspace of the current format. Uncommitted changes are rolled back at the end.

    `writer` names the command that takes the lock. Without one, the workspace is only read.
    """
    settings = Settings.read(root / SETTINGS_FILE)
    with ExitStack() as resources:
        if writer:
            resources.enter_context(locked(root, writer))
        store = resources.enter_context(open_store(database_of(root)))
        workspace = OpenWorkspace(root, settings, store, resources, is_writer=bool(writer))
        check_workspace(workspace)
        if writer:
            workspace.back_up()  # in case the last command was killed just before its backup
        yield workspace


def check_workspace(workspace: OpenWorkspace) -> None:
    """Refuse a workspace whose fixed settings were edited, or whose database is an older copy."""
    for key, value in workspace.store.properties.get("model").items():
        if getattr(workspace.settings.model, key) != value:
            raise WorkspaceError(
                f"{key} in {workspace.root / SETTINGS_FILE} was {json.dumps(value)} when the "
                "workspace was made, and its chips and models depend on that. Set it back, or "
                "move to another base with `alearn init NEW --base OTHER --from OLD`."
            )
    _require_newest(workspace)


def database_of(root: Path) -> Path:
    """Return the path of a workspace's database, which must exist."""
    path = root / DATABASE_FILE
    if not path.exists():
        raise WorkspaceError(f"{path} is missing. Run `alearn recover` to get it from a backup.")
    return path


def _require_newest(workspace: OpenWorkspace) -> None:
    """Refuse a database that is older than the label files or the backups beside it."""
    # The files are listed before the database is read, because another command may be writing.
    files = sorted(workspace.root.glob(f"rounds/[0-9][0-9][0-9]/{LABELS_FILE}"))
    backed_up = backups.newest_generation(workspace.root)
    next_round = workspace.store.rounds.next_number()
    if later := [file.parent for file in files if int(file.parent.name) >= next_round]:
        newer = later[0]
    elif workspace.generation < backed_up:
        newer = workspace.root / backups.FOLDER
    else:
        return
    raise WorkspaceError(
        f"{workspace.root / DATABASE_FILE} is an older copy: {newer} holds newer work. Run "
        "`alearn recover` there to bring it up to date."
    )
