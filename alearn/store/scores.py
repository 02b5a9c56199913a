"""What was measured with a model: the pool's scores in blocks, and counts on held-out chips."""

from collections.abc import Iterable
from typing import Literal

from sqlmodel import col, delete, select

from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Metric, ScoreBlock, Scoring


class ScoreBlocks(Queries):
    def scoring(self, id: int) -> Scoring:
        return self._session.get_one(Scoring, id)

    def scoring_like(self, wanted: Scoring) -> Scoring:
        """The stored scoring with these terms, which is made if there is none."""
        query = select(Scoring).filter_by(**wanted.model_dump(exclude={"id"}))
        scoring = self._session.exec(query).first() or wanted
        self._session.add(scoring)
        self._session.flush()
        return scoring

    def add(self, block: ScoreBlock) -> None:
        self._session.add(block)

    def joined(self, scoring: Scoring, column: Literal["chips", "measures", "features"]) -> bytes:
        """One column of all a scoring's blocks, end to end."""
        query = select(getattr(ScoreBlock, column)).where(ScoreBlock.scoring_id == scoring.id)
        return b"".join(self._session.exec(query.order_by("id")))

    def chips_by_block(self) -> dict[int, bytes]:
        return dict(self._session.exec(select(ScoreBlock.id, ScoreBlock.chips)).all())

    def remove(self, block_ids: Iterable[int]) -> None:
        self._session.exec(delete(ScoreBlock).where(among(ScoreBlock.id, block_ids)))


class Metrics(Queries):
    def of_model(self, digest: str) -> list[Metric]:
        return list(self._session.exec(select(Metric).where(Metric.model_digest == digest)))

    def put(self, metrics: Iterable[Metric]) -> None:
        for metric in metrics:
            self._session.merge(metric)

    def forget(self, source_id: int) -> None:
        chips = select(ChipRow.id).where(ChipRow.source_id == source_id)
        self._session.exec(delete(Metric).where(col(Metric.chip_id).in_(chips)))
