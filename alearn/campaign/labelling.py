"""Adds to chips' histories, and keeps each chip's pointer to the label that counts."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

import shapely

from alearn.digests import digest
from alearn.labels.history import History, Ruling, decide, timestamp
from alearn.labels.outlines import Outlines, polygons_of
from alearn.states import Action, LabelStatus
from alearn.store.store import Store
from alearn.store.tables import Label, LabelDecision


def new_label(
    chip_id: int, outlines: Outlines, status: LabelStatus = LabelStatus.LABELLED, **about: Any
) -> Label:
    """A label that is not stored yet. `about` holds its other columns."""
    fields = shapely.GeometryCollection(outlines.fields).wkb
    unknown = shapely.GeometryCollection(outlines.unknown).wkb
    content = digest(status, fields.hex(), unknown.hex())
    return Label(
        chip_id=chip_id,
        status=status,
        fields=fields,
        unknown=unknown,
        presence_only=outlines.presence_only,
        patch=list(outlines.patch) if outlines.patch else None,
        digest=digest(content, "presence only") if outlines.presence_only else content,
        **about,
    )


def outlines_of(label: Label) -> Outlines:
    if label.fields is None:  # from an FTW folder
        return Outlines()
    # Where a hole touches its shell, the rounding from pixels to the ground can make them cross.
    fields = polygons_of(shapely.from_wkb(label.fields).geoms)
    unknown = polygons_of(shapely.from_wkb(label.unknown).geoms)
    return Outlines(tuple(fields), tuple(unknown), label.presence_only, label.patch)


def rulings(store: Store, chip_ids: Collection[int]) -> dict[int, Ruling]:
    return {id: decide(history) for id, history in store.labels.histories(chip_ids).items()}


def settle(store: Store, chip_ids: Collection[int]) -> list[int]:
    """Point each chip at the label that counts, and return those where that is another now."""
    before = dict(map(tuple, store.chips.columns("id", "label_id", ids=chip_ids)))
    changed = []
    for chip_id, ruling in rulings(store, chip_ids).items():
        label_id = ruling.counting.id if ruling.counting else None
        if before[chip_id] != label_id:
            store.chips.get(chip_id).label_id = label_id
            changed.append(chip_id)
    return changed


def store_from_file(store: Store, labels: Sequence[Label], one_by_one: bool) -> list[Label]:
    """Store those of a file's labels that say something new, settle their chips, and return them.

    Unless the file speaks of its chips `one_by_one`, its labels yield to any work on a chip that
    is not known here yet: an annotation still to be pulled, or another team's.
    """
    histories = store.labels.histories([label.chip_id for label in labels])
    news = []
    for label in labels:
        history = histories[label.chip_id]
        ruling = decide(history)
        if _repeats(label, history, ruling):
            continue
        has_known_work = any(
            ruling.standings[statement.id].in_force
            for statement in history.statements
            if statement.is_tracing and not statement.in_bulk
        )
        label.in_bulk |= not one_by_one and not has_known_work
        label.made_at = _after(statement.made_at for statement in history.statements)
        news.append(label)
    store.labels.add(news)
    settle(store, [label.chip_id for label in news])
    return news


def store_decisions(store: Store, labels: Sequence[Label], action: Action) -> list[int]:
    """Withdraw or restore revisions, and return the chips where another label counts now."""
    made_at = _after(decision.made_at for decision in store.labels.decisions())
    store.labels.add(
        [LabelDecision(label_id=label.id, action=action, made_at=made_at) for label in labels]
    )
    return settle(store, {label.chip_id for label in labels})


def _repeats(label: Label, history: History, ruling: Ruling) -> bool:
    """Whether the file has said this already. To say it again overrules only another file."""
    for said in history.statements:
        same = (said.reference, said.digest) == (label.reference, label.digest)
        if same and ruling.standings[said.id].in_force:
            winner = ruling.counting or said
            lost_to_newer_file = (
                winner != said
                and not winner.is_annotation
                and (winner.presence_only, winner.is_patch) == (said.presence_only, said.is_patch)
            )
            return not lost_to_newer_file
    return False


def _after(times: Iterable[str]) -> str:
    """Now, or just after the latest of some times: a server's clock may run ahead of ours."""
    later = [datetime.fromisoformat(time) + timedelta(microseconds=1) for time in times]
    return max([timestamp(), *map(timestamp, later)])
