"""Stores revisions, and keeps each chip pointing at the one that counts."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields as dataclass_fields
from datetime import datetime, timedelta
from typing import Any

import shapely
from shapely import Polygon

from alearn.digests import digest
from alearn.labels.history import Decision, History, Listing, RevisionInfo, Standings, decide
from alearn.labels.outlines import Outlines, polygons_of
from alearn.states import Action, LabelStatus, Split, Standing
from alearn.store import Label, Store
from alearn.store.tables import LabelDecision, timestamp


def new_label(
    chip_id: int, outlines: Outlines, status: LabelStatus = LabelStatus.LABELLED, **columns: Any
) -> Label:
    """Return a revision that is not stored yet. `columns` holds its other columns."""
    fields = shapely.GeometryCollection(outlines.fields).wkb
    unknown = shapely.GeometryCollection(outlines.unknown).wkb
    content = digest(status, fields.hex(), unknown.hex())
    whole = None if outlines.whole is None else shapely.GeometryCollection(outlines.whole).wkb
    return Label(
        chip_id=chip_id,
        status=status,
        fields=fields,
        unknown=unknown,
        whole_fields=whole,
        part=outlines.part,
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
    return Outlines(tuple(fields), tuple(unknown), label.presence_only, label.patch, label.part)


def whole_fields_of(label: Label) -> list[Polygon]:
    """Return a revision's fields as far as they are known, which may be beyond the chip."""
    stored = label.whole_fields or label.fields
    return polygons_of(shapely.get_parts(shapely.from_wkb(stored))) if stored else []


def unknown_of(label: Label) -> shapely.Geometry:
    """Return a revision's unknown areas as one geometry."""
    parts = shapely.get_parts(shapely.from_wkb(label.unknown)) if label.unknown else []
    return shapely.union_all(polygons_of(parts))


def is_survey(label: Label) -> bool:
    """Return whether a revision's fields are known to end where their outlines do."""
    return label.whole_fields is not None and label.handout is None


def histories_of(store: Store, chip_ids: Collection[int]) -> dict[int, History]:
    """Return the history of each chip, in the plain values that `decide` takes."""
    splits = store.chips.columns("id", "split", ids=chip_ids)
    histories = {id: History(is_held_out=split is not Split.TRAIN) for id, split in splits}
    names = {field.name for field in dataclass_fields(RevisionInfo)} & Label.model_fields.keys()
    others = "chip_id", "round_key", "task_id", "patch", "brought_from"
    history_of_label = {}
    for row in store.labels.columns([*names, *others], chip_ids):
        history = history_of_label[row["id"]] = histories[row["chip_id"]]
        revision = RevisionInfo(
            **{name: row[name] for name in names - {"part"}},
            task=f"{row['round_key']}/{row['task_id']}",  # a task's id is unique only in a project
            part=row["part"] or str(row["patch"] or ""),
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
    """Point each chip at the revisions that count, and return the chips where that changed."""
    rows = store.chips.columns("id", "label_id", "stack", ids=chip_ids)
    before = {id: (label_id, stack) for id, label_id, stack in rows}
    standings = standings_of(store, chip_ids)
    changed = []
    for chip_id, decided in standings.items():
        label_id = decided.counting.id if decided.counting else None
        stack = [revision.id for revision in decided.stack]
        now = label_id, None if stack in ([], [label_id]) else stack
        if before[chip_id] != now:
            chip = store.chips.get(chip_id)
            chip.label_id, chip.stack = now
            changed.append(chip_id)
    for pick in store.rounds.picks_for_map(chip_ids):
        answer = standings[pick.chip_id].best_of_round(pick.round)
        pick.answer_id = answer.id if answer else None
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
        same &= earlier.for_map == label.for_map
        if same and earlier.for_map:  # a new round's task needs an answer of its own
            if earlier.round == label.round and earlier in decided.stack:
                return True
        elif same and decided.standings[earlier.id].in_force:
            winner = decided.counting or earlier
            lost_to_newer_file = (
                winner != earlier
                and not winner.is_annotation
                and (winner.presence_only, bool(winner.part))
                == (earlier.presence_only, bool(earlier.part))
            )
            return not lost_to_newer_file
    return False


def _now_or_after(times: Iterable[str]) -> str:
    """Return now, or just after the latest of `times`, since a server's clock may be ahead."""
    later = [datetime.fromisoformat(time) + timedelta(microseconds=1) for time in times]
    return max([timestamp(), *map(timestamp, later)])
