"""The labelled chips that were sent again, for review or as checks."""

from collections.abc import Iterable

from sqlalchemy import literal_column
from sqlmodel import select

from alearn.store.queries import Queries
from alearn.store.tables import Label, Recall


class Recalls(Queries):
    def add(self, recalls: Iterable[Recall]) -> None:
        self._session.add_all(recalls)
        self._session.flush()

    def of(self, key: str) -> list[Recall]:
        return [recall for recall in self._all() if recall.key == key]

    def unanswered(self, key: str) -> list[Recall]:
        answered = set(self._session.exec(select(Label.chip_id).where(Label.round_key == key)))
        return [recall for recall in self.of(key) if recall.chip_id not in answered]

    def answered_by(self, label: Label) -> Recall | None:
        """None also for an answer that came from another workspace."""
        return self._session.get(Recall, (label.round_key or "", label.chip_id))

    def for_review(self) -> list[Recall]:
        return [recall for recall in self._all() if recall.reason]

    def review_keys(self) -> list[str]:
        """Oldest first."""
        return list(dict.fromkeys(recall.key for recall in self.for_review()))

    def _all(self) -> list[Recall]:
        return list(self._session.exec(select(Recall).order_by(literal_column("rowid"))))
