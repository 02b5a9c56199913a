"""Queries on labels: their revisions, the decisions about them, and Label Studio's listings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlmodel import col, func, select

from alearn.states import Action, LabelStatus, Origin, Split
from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Label, LabelDecision, SceneRow, TaskListing

COUNTING = select(Label).join(ChipRow, col(ChipRow.label_id) == Label.id)


class Labels(Queries):
    """The stored history of every chip's label."""

    def add(self, rows: Iterable[Label | TaskListing | LabelDecision]) -> None:
        """Store rows, which gives them their ids. The caller then decides which labels count."""
        self._session.add_all(rows)
        self._session.flush()

    def get(self, id: int) -> Label:
        """Return a revision that is known to exist."""
        return self._session.get_one(Label, id)

    def revisions(self, chip_ids: Iterable[int] | None = None) -> list[Label]:
        """Return the revisions of some chips or of all, by chip and then oldest first."""
        query = select(Label).order_by(col(Label.chip_id), col(Label.made_at), col(Label.id))
        return list(self._session.exec(query.where(among(Label.chip_id, chip_ids))))

    def listings(self, chip_ids: Iterable[int] | None = None) -> list[TaskListing]:
        """Return the task listings of some chips or of all, in the order of storing."""
        query = select(TaskListing).order_by(col(TaskListing.id))
        return list(self._session.exec(query.where(among(TaskListing.chip_id, chip_ids))))

    def decisions(self, label_ids: Iterable[int] | None = None) -> list[LabelDecision]:
        """Return the decisions about some revisions or about all, in the order of storing."""
        query = select(LabelDecision).order_by(col(LabelDecision.id))
        return list(self._session.exec(query.where(among(LabelDecision.label_id, label_ids))))

    def confirmed(self) -> set[int]:
        """Return the ids of the revisions that a lead has found right in spite of a flag."""
        query = select(LabelDecision.label_id).where(LabelDecision.action == Action.CONFIRM)
        return set(self._session.exec(query))

    def last_id(self) -> int:
        """Return the highest revision id, or 0 if there are no labels."""
        return self._session.exec(select(func.max(Label.id))).one() or 0

    def chips(self) -> set[int]:
        """Return the ids of the chips that have ever had a label."""
        return set(self._session.exec(select(Label.chip_id)))

    def annotators(self, round_key: str) -> set[str | None]:
        """Return the ids of those who have worked in the project of a round or a review."""
        query = select(Label.annotator).where(Label.round_key == round_key)
        return set(self._session.exec(query.where(Label.origin == Origin.LABEL_STUDIO)))

    def brought_chips(self) -> list[int]:
        """Return the ids of the chips that have a label from another workspace."""
        query = select(Label.chip_id).where(func.json_array_length(Label.brought_from) > 0)
        return sorted(set(self._session.exec(query)))

    def counting(self, chip_id: int) -> Label | None:
        """Return the label that counts for a chip, if there is one."""
        return self._session.exec(COUNTING.where(ChipRow.id == chip_id)).first()

    def stack(self, chip_id: int) -> list[Label]:
        """Return the labels that the map shows on a chip, bottom first."""
        chip = self._get(ChipRow, chip_id)
        labels = map(self.get, chip.stack or filter(None, [chip.label_id]))
        return [label for label in labels if label.status is LabelStatus.LABELLED]

    def on_the_map(self, scene_ids: Iterable[int]) -> list[Label]:
        """Return the labels that the map shows in some scenes, as `stack` does for each chip."""
        query = select(ChipRow.label_id, ChipRow.stack).where(among(ChipRow.scene_id, scene_ids))
        query = query.where(col(ChipRow.label_id).is_not(None) | col(ChipRow.stack).is_not(None))
        ids = [id for only, stack in self._session.exec(query) for id in stack or [only or 0]]
        labels = select(Label).where(among(Label.id, ids), Label.status == LabelStatus.LABELLED)
        return list(self._session.exec(labels.order_by(col(Label.id))))

    def counting_references(self) -> set[str]:
        """Return the names of the files and annotations that gave a label that counts."""
        query = select(Label.reference).join(ChipRow, col(ChipRow.label_id) == Label.id)
        return set(self._session.exec(query.distinct()))

    def traced(self, split: Split, retain: bool) -> list[Label]:
        """Return the counting labels of a split's usable, labelled chips, in order of chip."""
        query = COUNTING.join(SceneRow).where(ChipRow.split == split, SceneRow.retain == retain)
        query = query.where(col(ChipRow.exclusion).is_(None), Label.status == LabelStatus.LABELLED)
        return list(self._session.exec(query.order_by(col(ChipRow.id))))

    def newest_outlined(self, most: int) -> list[Label]:
        """Return the newest counting labels that outline every field, except on retained chips."""
        query = (
            select(Label)
            .join(ChipRow, col(ChipRow.id) == Label.chip_id)
            .join(SceneRow)
            .where(ChipRow.label_id == Label.id, Label.status == LabelStatus.LABELLED)
            .where(~col(SceneRow.retain), ~col(Label.presence_only), col(Label.fields).is_not(None))
            .order_by(col(Label.id).desc())
        )
        return list(self._session.exec(query.limit(most)))

    def seconds_by_chip(self) -> dict[int, float]:
        """Return the total time that all annotators spent on each chip."""
        # Each revision of an annotation has its time so far, so the largest is its total.
        query = select(Label.chip_id, func.max(Label.seconds)).where(col(Label.seconds) > 0)
        query = query.group_by(col(Label.chip_id), col(Label.round_key), col(Label.reference))
        totals = defaultdict[int, float](float)
        for chip_id, seconds in self._session.exec(query):
            totals[chip_id] += seconds or 0
        return dict(totals)

    def columns(self, names: Iterable[str], chip_ids: Iterable[int]) -> list[dict[str, Any]]:
        """Return some columns of every revision of some chips, without loading their shapes."""
        query: Any = select(*(getattr(Label, name) for name in names))
        rows = self._session.exec(query.where(among(Label.chip_id, chip_ids)))
        return [row._asdict() for row in rows]
