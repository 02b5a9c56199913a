"""Opens the database, and groups its queries by subject."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlmodel import Session, col, delete, func, select, update

from alearn.store import database, tables
from alearn.store.chips import ChipRows, SceneRows
from alearn.store.labels import Labels
from alearn.store.models import Models
from alearn.store.records import BY_LABEL_ID, Outputs, Properties
from alearn.store.rounds import ReviewRequests, Rounds
from alearn.store.scores import Metrics, ScoreChunks
from alearn.store.tables import ChipRow, Label, LabelDecision, Model, Pick, Round, SceneRow


class Store:
    """An open database. `commit` also saves changes to the rows that were read from it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.scenes = SceneRows(session)
        self.chips = ChipRows(session)
        self.labels = Labels(session)
        self.rounds = Rounds(session)
        self.review_requests = ReviewRequests(session)
        self.models = Models(session)
        self.scores = ScoreChunks(session)
        self.metrics = Metrics(session)
        self.properties = Properties(session)
        self.outputs = Outputs(session)

    def commit(self) -> None:
        """Save all changes."""
        self._session.commit()

    def has_changes(self) -> bool:
        """Return whether anything was written after the last commit."""
        self._session.flush()  # each commit closes the connection, which resets SQLite's count
        return bool(self._session.exec(select(func.total_changes())).one())

    def refresh(self) -> None:
        """Reload rows when they are next used, because another command may have changed them."""
        self._session.expire_all()

    def forget_rounds(self) -> None:
        """Delete everything that rounds have added, so that a copy can be used for a simulation."""
        session = self._session
        region = select(ChipRow.id).join(SceneRow).where(~col(SceneRow.retain))
        labels = select(Label.id).where(col(Label.chip_id).in_(region))
        session.exec(delete(tables.ReviewRequest))
        unlabelled = {"label_id": None, "stack": None, "drawn": False, "stratum": None}
        session.exec(update(ChipRow).where(col(ChipRow.id).in_(region)).values(unlabelled))
        session.exec(update(SceneRow).values(cohort=None))
        session.exec(delete(LabelDecision).where(col(LabelDecision.label_id).in_(labels)))
        session.exec(delete(Label).where(col(Label.chip_id).in_(region)))
        first_trained = 0 if self.models.base_round() else 1
        session.exec(delete(Model).where(col(Model.round) >= first_trained))
        records = tables.TaskListing, tables.ModelChoice, tables.Metric, tables.Output
        for table in (*records, Pick, Round):
            session.exec(delete(table))
        # New labels will get the same ids.
        session.exec(delete(tables.Property).where(col(tables.Property.name).in_(BY_LABEL_ID)))


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """Open a database. Whatever has not been committed at the end is rolled back."""
    with (
        database.explained(path),
        Session(database.connect(path), expire_on_commit=False) as session,
    ):
        yield Store(session)
