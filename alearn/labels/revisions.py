"""Stores revisions, and keeps each chip pointing at the one that counts."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields as dataclass_fields
from datetime import datetime, timedelta
from typing import Any

import shapely

from alearn.digests import digest
from alearn.labels.history import Decision, History, Listing, RevisionInfo, Standings, decide
from alearn.labels.outlines import Outlines, polygons_of
from alearn.states import Action, LabelStatus, Standing
from alearn.store import Label, Store
from alearn.store.tables import LabelDecision, timestamp


def new_label(
    chip_id: int, outlines: Outlines, status: LabelStatus = LabelStatus.LABELLED, **columns: Any
) -> Label:
    """Return a revision that is not stored yet. `columns` holds its other columns."""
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
        **columns,
    )


def outlines_of(label: Label) -> Outlines:
    """Return the outlines of a stored revision."""
    if label.fields is None:  # from an FTW folder
        return Outlines()
    # Where a hole touches its shell, rounding from pixels to map coordinates can make them cross.
    fields = polygons_of(shapely.from_wkb(label.fields).geoms)
    unknown = polygons_of(shapely.from_wkb(label.unknown).geoms)
    return Outlines(tuple(fields), tuple(unknown), label.presence_only, label.patch)


def histories_of(store: Store, chip_ids: Collection[int]) -> dict[int, History]:
    """Return the history of each chip, in the plain values that `decide` takes."""
    histories = {id: History() for id in chip_ids}
    names = {field.name for field in dataclass_fields(RevisionInfo)} & Label.model_fields.keys()
    others = "chip_id", "round_key", "task_id", "patch", "brought_from"
    history_of_label = {}
    for row in store.labels.columns([*names, *others], chip_ids):
        history = history_of_label[row["id"]] = histories[row["chip_id"]]
        revision = RevisionInfo(
            **{name: row[name] for name in names},
            task=f"{row['round_key']}/{row['task_id']}",  # a task's id is unique only in a project
            is_patch=bool(row["patch"]),
            team=next(iter(row["brought_from"]), ""),
        )
        history.revisions.append(revision)
    for listed in store.labels.listings(chip_ids):
        task = f"{listed.round_key}/{listed.task_id}"
        listing = Listing(task, listed.listed_at, frozenset(listed.annotations))
        histories[listed.chip_id].listings.append(listing)
    for made in store.labels.decisions(history_of_label):
        decision = Decision(made.label_id, made.action, made.made_at)
        history_of_label[made.label_id].decisions.append(decision)
    return histories


def standings_of(store: Store, chip_ids: Collection[int]) -> dict[int, Standings]:
    """Return the standings of each chip's revisions, by chip."""
    return {id: decide(history) for id, history in histories_of(store, chip_ids).items()}


def standing_of_each(store: Store, labels: Collection[Label]) -> dict[int, Standing]:
    """Return the standing of each revision, by its id."""
    by_chip = standings_of(store, {label.chip_id for label in labels})
    return {label.id: by_chip[label.chip_id].standings[label.id] for label in labels}


def update_counting_labels(store: Store, chip_ids: Collection[int]) -> list[int]:
    """Point each chip at the revision that counts, and return the chips where that changed."""
    before = dict(map(tuple, store.chips.columns("id", "label_id", ids=chip_ids)))
    changed = []
    for chip_id, decided in standings_of(store, chip_ids).items():
        label_id = decided.counting.id if decided.counting else None
        if before[chip_id] != label_id:
            store.chips.get(chip_id).label_id = label_id
            changed.append(chip_id)
    return changed


def store_from_file(store: Store, labels: Sequence[Label], one_by_one: bool) -> list[Label]:
    """Store and return the new revisions from a file, and update which ones count.

    Unless the file names its chips `one_by_one`, its revisions rank below any work on a chip that
    arrives later, such as an annotation that is not pulled yet, or another team's.
    """
    histories = histories_of(store, [label.chip_id for label in labels])
    added = []
    for label in labels:
        history = histories[label.chip_id]
        decided = decide(history)
        if _is_repeat(label, history, decided):
            continue
        has_known_work = any(
            decided.standings[revision.id].in_force
            for revision in history.revisions
            if revision.is_labelled and not revision.in_bulk
        )
        label.in_bulk |= not one_by_one and not has_known_work
        label.made_at = _now_or_after(revision.made_at for revision in history.revisions)
        added.append(label)
    store.labels.add(added)
    update_counting_labels(store, [label.chip_id for label in added])
    return added


def store_decisions(store: Store, labels: Sequence[Label], action: Action) -> list[int]:
    """Store the lead's action on revisions, and return the chips whose label changed."""
    made_at = _now_or_after(decision.made_at for decision in store.labels.decisions())
    store.labels.add(
        [LabelDecision(label_id=label.id, action=action, made_at=made_at) for label in labels]
    )
    return update_counting_labels(store, {label.chip_id for label in labels})


def _is_repeat(label: Label, history: History, decided: Standings) -> bool:
    """Return whether the file already gave this revision. A repeat overrules only a newer file."""
    for earlier in history.revisions:
        same = (earlier.reference, earlier.digest) == (label.reference, label.digest)
        if same and decided.standings[earlier.id].in_force:
            winner = decided.counting or earlier
            lost_to_newer_file = (
                winner != earlier
                and not winner.is_annotation
                and (winner.presence_only, winner.is_patch)
                == (earlier.presence_only, earlier.is_patch)
            )
            return not lost_to_newer_file
    return False


def _now_or_after(times: Iterable[str]) -> str:
    """Return now, or just after the latest of `times`, since a server's clock may be ahead."""
    later = [datetime.fromisoformat(time) + timedelta(microseconds=1) for time in times]
    return max([timestamp(), *map(timestamp, later)])
