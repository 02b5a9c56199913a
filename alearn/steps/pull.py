"""Brings annotations home as polygons on the ground."""

import logging
from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

from sqlmodel import select

from alearn.errors import LabelError, RoundError
from alearn.labels.editing import resolve
from alearn.labels.outlines import Outlines
from alearn.progress import track
from alearn.results import Pulled
from alearn.steps.server import connect, project_of
from alearn.store import layers
from alearn.store.chips import Chips
from alearn.store.labels import new_label, record_annotations
from alearn.store.review import offered_regions, review
from alearn.store.store import Store
from alearn.store.tables import Label, Pick, Round
from alearn.words import counted
from connectors.errors import ConnectorError, ProjectGoneError
from connectors.label_studio.tasks import Annotation, Task, read_export

log = logging.getLogger(__name__)

MAX_VERTICES = 20_000
"""In one annotation. The editor is already slow at half of that."""


def pull(store: Store) -> Pulled:
    """Take new and edited annotations from the project of every round."""
    client, chips = store.resources.enter_context(connect(store)), Chips(store)
    rounds = [each for each in store.rounds() if each.project_id is not None]
    if not rounds:
        raise RoundError("No round has been sent to Label Studio. Send one with `alearn push`.")
    new = {}
    for round in rounds:
        try:
            project = project_of(client, round)
        except ProjectGoneError:
            if round.state == "open":
                raise
            log.warning("The project of round %d is gone; its pulled labels stay.", round.number)
            continue
        round.server, round.project_id = client.url, project
        new[round.number] = _take(chips, round, client.tasks(project))
    return _summary(chips, [r for r in rounds if new.get(r.number) or r.state == "open"], new)


def pull_file(store: Store, path: Path) -> Pulled:
    """Take the annotations of an export made in Label Studio's own interface."""
    chips, tasks = Chips(store), read_export(path)
    rounds = {each.key: each for each in store.rounds()}
    if stranger := next((task for task in tasks if task.meta.get("round_key") not in rounds), None):
        origin = f"project {stranger.project}, which alearn did not make"
        if "workspace" in stranger.meta:
            origin = (
                f"round {stranger.meta.get('round')} of a workspace {stranger.meta['workspace']!r}"
            )
        raise LabelError(
            f"{path} is an export of {origin}. It belongs to no round of this workspace, "
            f"{store.settings.name!r} in {store.root}. Export the one that `alearn status` names."
        )
    by_key = {key: [task for task in tasks if task.meta["round_key"] == key] for key in rounds}
    new = {rounds[key].number: _take(chips, rounds[key], own) for key, own in by_key.items() if own}
    return _summary(chips, [each for each in rounds.values() if each.number in new], new)


def pull_first(store: Store) -> None:
    """Pull before a round ends, and insist on it only while annotations could be left behind."""
    pushed = {each.number for each in store.rounds() if each.project_id is not None}
    if not pushed:
        return
    try:
        pulled = pull(store)
    except ConnectorError as error:
        current = store.open_round()
        picks = store.picks(current.number) if current and current.number in pushed else []
        missing = [pick for pick, label in picks if label is None]
        if missing and (len(missing) == len(picks) or not isinstance(error, ProjectGoneError)):
            raise type(error)(
                f"{error} To go on with the labels at hand, add --no-pull."
            ) from error
        log.warning("Going on with the labels at hand. %s", error)
    else:
        log.info("Pulled %s.", counted(pulled.new_revisions, "new or edited annotation"))
        if pulled.flags:
            log.warning("The report flags %s for review.", counted(len(pulled.flags), "label"))


def _take(chips: Chips, round: Round, tasks: Sequence[Task]) -> int:
    """Store what is new in a round's tasks, and count it."""
    store = chips.store
    picks = {str(pick.chip_id): pick for pick, _ in store.picks(round.number)}
    query = select(Label.reference, Label.made_at).where(Label.round == round.number)
    newest = dict(sorted(store.session.exec(query)))
    new = 0
    for task in track([task for task in tasks if task.chip_id in picks], "Reading annotations"):
        revisions = [
            _label(chips, picks[task.chip_id], task, annotation)
            for annotation in task.annotations
            # An older copy, as a stale export holds, must not undo a later edit.
            if _time(annotation) > newest.get(_reference(task, annotation), "")
        ]
        if revisions:
            record_annotations(store.session, revisions)
            new += len(revisions)
    if new or not (store.round_folder(round.number) / "labels.gpkg").exists():
        layers.write_labels(chips, round.number)
    store.session.commit()
    return new


def _label(chips: Chips, pick: Pick, task: Task, annotation: Annotation) -> Label:
    status, outlines = "labelled", Outlines()
    if annotation.skipped or "unusable" in annotation.statuses:
        status = "skipped" if annotation.skipped else "unusable"
    elif (vertices := sum(len(each.points) for each in annotation.regions)) > MAX_VERTICES:
        raise LabelError(
            f"The annotation of task {task.id} (chip {pick.chip_id}) has {vertices:,} vertices, "
            f"and the limit is {MAX_VERTICES:,}. Simplify or delete it, and pull again."
        )
    else:
        grid = chips.grid(pick.chip_id)
        min_pixels = chips.store.settings.min_field_area / grid.pixel_area
        outlines = resolve(annotation.regions, offered_regions(pick), grid, min_pixels)
        if "no_fields" in annotation.statuses:
            outlines = Outlines(unknown=outlines.unknown)
    return new_label(
        pick.chip_id,
        outlines,
        status,
        round=pick.round,
        origin="label-studio",
        reference=_reference(task, annotation),
        annotator=annotation.annotator,
        seconds=annotation.seconds,
        task_id=task.id,
        raw=annotation.raw,
        made_at=_time(annotation),
    )


def _reference(task: Task, annotation: Annotation) -> str:
    return f"chip {task.chip_id}, task {task.id}, annotation {annotation.id}"


def _time(annotation: Annotation) -> str:
    """In a form that sorts as text."""
    return annotation.updated_at.astimezone(UTC).isoformat(timespec="microseconds")


def _summary(chips: Chips, rounds: Sequence[Round], new: dict[int, int]) -> Pulled:
    flags = [flag for round in rounds for flag in review(chips, round).flags]
    return Pulled(sum(new.values()), len(chips.store.waiting()), flags)
