"""Queries on what was computed with a model: the pool's scores, and counts on held-out chips."""

from collections.abc import Iterable
from typing import Literal

from sqlmodel import col, delete, select

from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Metric, ScoreChunk, Scoring


class ScoreChunks(Queries):
    """The stored scores of the pool, in chunks of many chips."""

    def scoring(self, id: int) -> Scoring:
        """Return a scoring that is known to exist."""
        return self._session.get_one(Scoring, id)

    def scoring_like(self, wanted: Scoring) -> Scoring:
        """Return the stored scoring that equals `wanted`, after storing it if there is none."""
        query = select(Scoring).filter_by(**wanted.model_dump(exclude={"id"}))
        scoring = self._session.exec(query).first() or wanted
        self._session.add(scoring)
        self._session.flush()
        return scoring

    def add(self, chunk: ScoreChunk) -> None:
        """Store the scores of one chunk of chips."""
        self._session.add(chunk)

    def joined(self, scoring: Scoring, column: Literal["chips", "measures", "features"]) -> bytes:
        """Return one column of all of a scoring's chunks, concatenated."""
        query = select(getattr(ScoreChunk, column)).where(ScoreChunk.scoring_id == scoring.id)
        return b"".join(self._session.exec(query.order_by("id")))

    def forget(self, chip_ids: Iterable[int]) -> None:
        """Delete every chunk that contains one of these chips, so that it is scored again."""
        stale = set(chip_ids)
        chunks = self._session.exec(select(ScoreChunk.id, ScoreChunk.chips))
        ids = [id for id, chips in chunks if not stale.isdisjoint(memoryview(chips).cast("q"))]
        self._session.exec(delete(ScoreChunk).where(among(ScoreChunk.id, ids)))


class Metrics(Queries):
    """The stored counts of right and wrong predictions on held-out chips."""

    def of_model(self, digest: str) -> list[Metric]:
        """Return the counts of the model with this digest."""
        return list(self._session.exec(select(Metric).where(Metric.model_digest == digest)))

    def put(self, metrics: Iterable[Metric]) -> None:
        """Store counts, in place of any earlier ones for the same model and chip."""
        for metric in metrics:
            self._session.merge(metric)

    def forget(self, scene_id: int) -> None:
        """Delete every model's counts on a scene's chips, so that they are measured again."""
        chips = select(ChipRow.id).where(ChipRow.scene_id == scene_id)
        self._session.exec(delete(Metric).where(col(Metric.chip_id).in_(chips)))
