"""Every revision of every label, and what else a chip's history holds."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from sqlmodel import col, func, select

from alearn.labels.history import Decision, History, Listing, Statement
from alearn.states import Action, LabelStatus, Split
from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Label, LabelDecision, Source, TaskListing

STATED = (
    "id",
    "status",
    "origin",
    "reference",
    "digest",
    "made_at",
    "annotator",
    "presence_only",
    "in_bulk",
    "is_check",
    "is_review",
)


class Labels(Queries):
    def add(self, rows: Iterable[Label | TaskListing | LabelDecision]) -> None:
        """Store rows, which gives them their ids. Their chips must be settled afterwards."""
        self._session.add_all(rows)
        self._session.flush()

    def get(self, id: int) -> Label:
        return self._session.get_one(Label, id)

    def revisions(self, chip_ids: Iterable[int] | None = None) -> list[Label]:
        """Those of some chips, or of all, by chip and then oldest first."""
        query = select(Label).order_by(col(Label.chip_id), col(Label.made_at), col(Label.id))
        if chip_ids is not None:
            query = query.where(among(Label.chip_id, chip_ids))
        return list(self._session.exec(query))

    def listings(self) -> list[TaskListing]:
        return list(self._session.exec(select(TaskListing).order_by(col(TaskListing.id))))

    def decisions(self) -> list[LabelDecision]:
        return list(self._session.exec(select(LabelDecision).order_by(col(LabelDecision.id))))

    def confirmed(self) -> set[int]:
        """Return the ids of the revisions that a lead has found right in spite of a flag."""
        query = select(LabelDecision.label_id).where(LabelDecision.action == Action.CONFIRM)
        return set(self._session.exec(query))

    def last_id(self) -> int:
        return self._session.exec(select(func.max(Label.id))).one() or 0

    def chips(self) -> set[int]:
        """The chips that have ever had a label."""
        return set(self._session.exec(select(Label.chip_id)))

    def brought_chips(self) -> list[int]:
        """The chips that have a label from another workspace."""
        query = select(Label.chip_id).where(func.json_array_length(Label.brought_from) > 0)
        return sorted(set(self._session.exec(query)))

    def counting(self, chip_id: int) -> Label | None:
        query = select(Label).join(ChipRow, col(ChipRow.label_id) == Label.id)
        return self._session.exec(query.where(ChipRow.id == chip_id)).first()

    def counting_references(self) -> set[str]:
        """Return the files and annotations of which some label counts."""
        query = select(Label.reference).join(ChipRow, col(ChipRow.label_id) == Label.id)
        return set(self._session.exec(query.distinct()))

    def traced(self, split: Split, retain: bool) -> list[Label]:
        """The tracings that count on the usable chips of a split, in order of chip."""
        query = (
            select(Label)
            .join(ChipRow, col(ChipRow.label_id) == Label.id)
            .join(Source)
            .where(ChipRow.split == split, Source.retain == retain, col(ChipRow.aside).is_(None))
            .where(Label.status == LabelStatus.LABELLED)
            .order_by(col(ChipRow.id))
        )
        return list(self._session.exec(query))

    def newest_outlined(self, most: int) -> list[Label]:
        """The newest complete tracings that count in the new region, and have outlines."""
        query = (
            select(Label)
            .join(ChipRow, col(ChipRow.id) == Label.chip_id)
            .join(Source)
            .where(ChipRow.label_id == Label.id, Label.status == LabelStatus.LABELLED)
            .where(~col(Source.retain), ~col(Label.presence_only), col(Label.fields).is_not(None))
            .order_by(col(Label.id).desc())
        )
        return list(self._session.exec(query.limit(most)))

    def seconds_by_chip(self) -> dict[int, float]:
        """Of all who worked on it. Each revision of an annotation holds its time so far."""
        query = select(Label.chip_id, func.max(Label.seconds)).where(col(Label.seconds) > 0)
        query = query.group_by(col(Label.chip_id), col(Label.round_key), col(Label.reference))
        totals = defaultdict[int, float](float)
        for chip_id, seconds in self._session.exec(query):
            totals[chip_id] += seconds or 0
        return dict(totals)

    def histories(self, chip_ids: Collection[int]) -> dict[int, History]:
        histories = {id: History() for id in chip_ids}
        names = ("chip_id", "round_key", "task_id", "patch", "brought_from", *STATED)
        stated: Any = select(*(getattr(Label, name) for name in names))
        stated = stated.where(among(Label.chip_id, chip_ids))
        for chip_id, round_key, task_id, patch, through, *values in self._session.exec(stated):
            task = _task(round_key, task_id)
            about = dict(zip(STATED, values, strict=True))
            team = through[0] if through else ""
            statement = Statement(**about, task=task, is_patch=bool(patch), team=team)
            histories[chip_id].statements.append(statement)
        listed = select(TaskListing).where(among(TaskListing.chip_id, chip_ids))
        for row in self._session.exec(listed):
            task = _task(row.round_key, row.task_id)
            listing = Listing(task, row.listed_at, frozenset(row.annotations))
            histories[row.chip_id].listings.append(listing)
        decided = select(Label.chip_id, LabelDecision).join(LabelDecision)
        for chip_id, made in self._session.exec(decided.where(among(Label.chip_id, chip_ids))):
            histories[chip_id].decisions.append(Decision(made.label_id, made.action, made.made_at))
        return histories


def _task(round_key: str | None, task_id: int | None) -> str:
    """A task's id is its own only within a round's project."""
    return f"{round_key}/{task_id}"
