"""An open workspace: where its files are, and the state of its rounds and models."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy.exc import DatabaseError
from sqlmodel import Session, col, select

from alearn.errors import WorkspaceError
from alearn.settings import Settings
from alearn.store import database
from alearn.store.lock import held
from alearn.store.tables import ChipRow, Fact, Label, Model, Pick, Round

SETTINGS_FILE, DATABASE_FILE = "alearn.toml", "alearn.db"


def digest(*values: object) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Store:
    root: Path
    settings: Settings
    session: Session
    resources: ExitStack = field(repr=False)
    """Closed when the command ends."""

    @property
    def studio_folder(self) -> Path:
        return self.root / "studio"

    def round_folder(self, number: int) -> Path:
        return self.root / "rounds" / f"{number:03}"

    def rounds(self) -> list[Round]:
        return list(self.session.exec(select(Round).order_by(col(Round.number))))

    def open_round(self) -> Round | None:
        return self.session.exec(select(Round).where(Round.state == "open")).first()

    def picks(self, number: int | None = None) -> list[tuple[Pick, Label | None]]:
        """The picks of a round, or of all, in rank order, each with its chip's label."""
        query = (
            select(Pick, Label)
            .join(ChipRow, col(ChipRow.id) == Pick.chip_id)
            .outerjoin(Label, col(Label.id) == ChipRow.label_id)
            .order_by(col(Pick.round), col(Pick.rank))
        )
        return list(
            self.session.exec(query if number is None else query.where(Pick.round == number))
        )

    def waiting(self, number: int | None = None) -> list[Pick]:
        return [pick for pick, label in self.picks(number) if not label and not pick.released]

    def models(self) -> list[Model]:
        """Oldest first, which within a round is also the order of the alphabet."""
        return list(self.session.exec(select(Model).order_by(col(Model.round), col(Model.kind))))

    def accepted_models(self) -> list[Model]:
        rejected = {each.number for each in self.rounds() if each.state == "rejected"}
        return [model for model in self.models() if model.round not in rejected]

    def current_model(self) -> Model | None:
        """The model that scores the pool. An `imagenet:` start has none until it is trained."""
        return next(reversed(self.accepted_models()), None)


@contextmanager
def open_store(
    root: Path, writer: str | None = "a script", settings: Settings | None = None
) -> Iterator[Store]:
    """`writer` names the command, if it writes. What it has not committed is rolled back."""
    path = root / DATABASE_FILE
    if not path.exists():
        raise WorkspaceError(f"{path} is missing. It holds the labels: restore it from a copy.")
    with ExitStack() as resources:
        try:
            if database.revision_of(path) != database.REVISION:
                with held(root, "a migration"):
                    database.upgrade(path)
            settings = settings or Settings.read(root / SETTINGS_FILE)
            if writer:
                resources.enter_context(held(root, writer))
            engine = database.connect(path)
            session = resources.enter_context(Session(engine, expire_on_commit=False))
            _require_unchanged(settings, session, root)
            yield Store(root, settings, session, resources)
        except DatabaseError as error:
            raise WorkspaceError(
                f"{path} cannot be used: {error.orig}. Check that the disk has room and can be "
                "written to. If the file is damaged, restore it from a copy."
            ) from error


def _require_unchanged(settings: Settings, session: Session, root: Path) -> None:
    for key, value in session.get_one(Fact, "model").value.items():
        if getattr(settings.model, key) != value:
            raise WorkspaceError(
                f"{key} in {root / SETTINGS_FILE} was {json.dumps(value)} when the workspace was "
                "made, and its chips and models depend on that. Set it back, or `alearn init` a "
                "new workspace."
            )
