"""An open workspace."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from alearn.campaign import backups
from alearn.settings import Settings
from alearn.store.store import Store

SETTINGS_FILE = "alearn.toml"
DATABASE_FILE = "alearn.db"
LABELS_FILE = "labels.gpkg"
PROGRESS_FILES = "progress-*.pt"
UNFINISHED_FILE = "UNFINISHED.txt"
REJECTION_FILE = "REJECTED.txt"
SELECTION_FILE = "selection.gpkg"


@dataclass(frozen=True)
class Campaign:
    """A workspace's folder, settings and database, for the length of one command.

    Only a campaign that `is_writer` holds the lock, and may store anything.
    """

    root: Path
    settings: Settings
    store: Store
    resources: ExitStack = field(repr=False)
    """Closed when the command ends."""
    is_writer: bool = True
    keeps_backups: bool = True

    @property
    def studio_folder(self) -> Path:
        return self.root / "studio"

    @property
    def generation(self) -> int:
        """How many times the work was saved. It tells an older database from a newer."""
        return int(self.store.properties.get("generation", 0))

    def round_folder(self, number: int) -> Path:
        return self.root / "rounds" / f"{number:03}"

    def zones_file(self, given: Path | None) -> Path | None:
        """The layer that was given, or else the one in the settings, if any."""
        return given or (self.root / self.settings.zones if self.settings.zones else None)

    def save(self) -> None:
        """Commit work that could not be computed again, and back it up.

        Scores and counts can be, and need only `store.commit`.
        """
        if self.store.has_changes():
            self.store.properties.set("generation", self.generation + 1)
        self.store.commit()
        self.back_up()

    def back_up(self) -> None:
        if self.keeps_backups and self.generation > backups.newest_generation(self.root):
            backups.keep(self.root / DATABASE_FILE, self.generation)
