"""The scenes."""

from sqlmodel import col, delete, select

from alearn.store.queries import Queries
from alearn.store.tables import ChipRow, Metric, Source, TaskListing


class Sources(Queries):
    def all(self) -> list[Source]:
        return list(self._session.exec(select(Source).order_by(col(Source.id))))

    def get(self, id: int) -> Source:
        return self._session.get_one(Source, id)

    def add(self, source: Source) -> None:
        """Store a scene, which gives it its id."""
        self._session.add(source)
        self._session.flush()

    def remove(self, source: Source) -> None:
        """Delete a scene with its chips. No label or round may rest on them."""
        chips = select(ChipRow.id).where(ChipRow.source_id == source.id)
        for table in (Metric, TaskListing):
            self._session.exec(delete(table).where(col(table.chip_id).in_(chips)))
        self._session.exec(delete(ChipRow).filter_by(source_id=source.id))
        self._session.delete(source)
