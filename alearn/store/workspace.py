"""The open workspace that commands work on, and the names of its files."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from alearn.settings import Settings
from alearn.store import backups
from alearn.store.store import Store

SETTINGS_FILE = "alearn.toml"
DATABASE_FILE = "alearn.db"
LABELS_FILE = "labels.gpkg"
PROGRESS_FILES = "progress-*.pt"
UNFINISHED_FILE = "UNFINISHED.txt"
REJECTION_FILE = "REJECTED.txt"
SELECTION_FILE = "selection.gpkg"


@dataclass(frozen=True)
class OpenWorkspace:
    """A workspace's folder, settings and database, for the length of one command."""

    root: Path
    settings: Settings
    store: Store
    resources: ExitStack = field(repr=False)  # closed when the command ends
    is_writer: bool = True  # only a writer has the lock, and may store anything
    keeps_backups: bool = True

    @property
    def studio_folder(self) -> Path:
        """The folder in which `alearn studio` keeps Label Studio's data."""
        return self.root / "studio"

    @property
    def generation(self) -> int:
        """The number of times that work was saved, which shows which of two databases is newer."""
        return int(self.store.properties.get("generation", 0))

    def round_folder(self, number: int) -> Path:
        """Return the folder of a round's files."""
        return self.root / "rounds" / f"{number:03}"

    def zones_file(self, given: Path | None) -> Path | None:
        """Return the given layer of zones, or else the one in the settings, if any."""
        return given or (self.root / self.settings.zones if self.settings.zones else None)

    def save(self) -> None:
        """Commit and back up. Results that can be computed again need only `store.commit`."""
        if self.store.has_changes():
            self.store.properties.set("generation", self.generation + 1)
        self.store.commit()
        self.back_up()

    def back_up(self) -> None:
        """Back up the database, unless this generation has a backup already."""
        if self.keeps_backups and self.generation > backups.newest_generation(self.root):
            backups.keep(self.root / DATABASE_FILE, self.generation)
