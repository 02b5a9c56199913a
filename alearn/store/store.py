"""An open database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlmodel import Session, col, delete, func, select, update

from alearn.store import database
from alearn.store.chips import ChipRows
from alearn.store.labels import Labels
from alearn.store.models import Models
from alearn.store.recalls import Recalls
from alearn.store.records import Outputs, Properties
from alearn.store.rounds import Rounds
from alearn.store.scores import Metrics, ScoreBlocks
from alearn.store.sources import Sources
from alearn.store.tables import (
    ChipRow,
    Label,
    LabelDecision,
    Metric,
    Model,
    ModelChoice,
    Output,
    Pick,
    Recall,
    Round,
    Source,
    TaskListing,
)


class Store:
    """The tables, by subject. A row that is read and then changed is saved by `commit` too."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.sources = Sources(session)
        self.chips = ChipRows(session)
        self.labels = Labels(session)
        self.rounds = Rounds(session)
        self.recalls = Recalls(session)
        self.models = Models(session)
        self.scores = ScoreBlocks(session)
        self.metrics = Metrics(session)
        self.properties = Properties(session)
        self.outputs = Outputs(session)

    def commit(self) -> None:
        self._session.commit()

    def has_changes(self) -> bool:
        """Whether anything was written since the last commit, each of which ends a connection."""
        self._session.flush()
        return bool(self._session.exec(select(func.total_changes())).one())

    def refresh(self) -> None:
        """Read rows anew, since another command may have changed them."""
        self._session.expire_all()

    def forget_rounds(self) -> None:
        """Delete all that rounds have added, from a copy that is to begin again."""
        session = self._session
        region = select(ChipRow.id).join(Source).where(~col(Source.retain))
        labels = select(Label.id).where(col(Label.chip_id).in_(region))
        session.exec(delete(Recall))
        unlabelled = {"label_id": None, "drawn": False, "stratum": None}
        session.exec(update(ChipRow).where(col(ChipRow.id).in_(region)).values(unlabelled))
        session.exec(update(Source).values(cohort=None))
        session.exec(delete(LabelDecision).where(col(LabelDecision.label_id).in_(labels)))
        session.exec(delete(Label).where(col(Label.chip_id).in_(region)))
        first_trained = 0 if self.models.base_round() else 1
        session.exec(delete(Model).where(col(Model.round) >= first_trained))
        for table in (TaskListing, ModelChoice, Metric, Output, Pick, Round):
            session.exec(delete(table))


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """What has not been committed when the block ends is rolled back."""
    with (
        database.explained(path),
        Session(database.connect(path), expire_on_commit=False) as session,
    ):
        yield Store(session)
