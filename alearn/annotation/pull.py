"""Stores Label Studio's annotations as labels in map coordinates."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shapely.errors import GEOSException

from alearn.annotation.results import Pulled
from alearn.annotation.server import connect, project_of
from alearn.annotation.watch import open_reviews
from alearn.errors import LabelError, RoundError
from alearn.evaluation.flags import summarise_rounds
from alearn.evaluation.sets import LabelledSets
from alearn.gestures.drawing import Drawing, read_drawing
from alearn.gestures.editing import resolve
from alearn.gestures.messages import Reason
from alearn.gestures.sent import is_for_map, offered_regions, patch_of, sent_in_project
from alearn.imagery.workspace_chips import Chips
from alearn.labels.label_files import update_label_files
from alearn.labels.outlines import Outlines
from alearn.labels.revisions import new_label, standings_of, update_counting_labels
from alearn.progress import track
from alearn.states import LabelStatus, Origin, RoundState, Standing
from alearn.store import Label, OpenWorkspace, Pick, ReviewRequest, Store
from alearn.store.tables import TaskListing, timestamp
from alearn.words import counted, listed
from connectors.errors import ConnectorError, LabelStudioError, ProjectGoneError
from connectors.label_studio.client import Client
from connectors.label_studio.tasks import Annotation, Task, read_export

log = logging.getLogger(__name__)


def pull(workspace: OpenWorkspace) -> Pulled:
    """Store new, edited and deleted annotations from the project of every round and review."""
    client = workspace.resources.enter_context(connect(workspace))
    rounds = [round for round in workspace.store.rounds.all() if round.project_id is not None]
    reviews = workspace.store.review_requests.review_keys()
    if not rounds and not reviews:
        raise RoundError("No round has been sent to Label Studio. Send one with `alearn push`.")
    importer = _Importer(workspace)
    for round in rounds:
        try:
            project = project_of(client, round)
        except ProjectGoneError:
            if round.state is RoundState.OPEN:
                raise
            log.warning("Round %d's project is gone. Its pulled labels are kept.", round.number)
            continue
        round.server = client.url
        round.project_id = project
        importer.store_project(client, project, round.key)
    for key in reviews:
        if review := client.find_project(key, None):
            importer.store_project(client, review, key)
    workspace.save()  # A project may have moved although its tasks have not changed.
    open_rounds = {round.number for round in rounds if round.state is RoundState.OPEN}
    return importer.summary(importer.changed_rounds | open_rounds)


def pull_file(workspace: OpenWorkspace, path: Path) -> Pulled:
    """Store the annotations of an export made in Label Studio's own interface."""
    tasks = read_export(path)
    rounds = {round.key: round for round in workspace.store.rounds.all()}
    keys = [*rounds, *workspace.store.review_requests.review_keys()]
    if foreign := next((task for task in tasks if task.meta.get("round_key") not in keys), None):
        origin = f"project {foreign.project}, which alearn did not make"
        if "workspace" in foreign.meta:
            part = f"round {number}" if (number := foreign.meta.get("round")) else "a review"
            origin = f"{part} of a workspace {foreign.meta['workspace']!r}"
        raise LabelError(
            f"{path} is an export of {origin}. It belongs to no round of this workspace, "
            f"{workspace.settings.name!r} in {workspace.root}. Export the one that `alearn status` "
            "names."
        )
    importer = _Importer(workspace)
    exported = {task.meta["round_key"] for task in tasks}
    for key in sorted(exported):
        importer.store_tasks(key, [task for task in tasks if task.meta["round_key"] == key])
    return importer.summary({rounds[key].number for key in exported if key in rounds})


def pull_first(workspace: OpenWorkspace) -> None:
    """Pull before a round ends. A failure is an error only if annotations could be missed."""
    rounds = workspace.store.rounds
    is_pushed = any(round.project_id is not None for round in rounds.all())
    if not is_pushed and not workspace.store.review_requests.review_keys():
        return
    try:
        pulled = pull(workspace)
    except ConnectorError as error:
        current = rounds.open()
        picks = rounds.picks(current.number) if current and current.project_id is not None else []
        missing = [pick for pick, label in picks if label is None]
        if missing and (len(missing) == len(picks) or not isinstance(error, ProjectGoneError)):
            raise RoundError(f"{error} To use only the stored labels, add --no-pull.") from error
        log.warning("Only the labels that are already stored will be used. %s", error)
    else:
        log.info("Pulled %s.", counted(pulled.new_revisions, "new or edited annotation"))
        if pulled.withdrawn:
            log.info("Withdrew %s.", counted(pulled.withdrawn, "deleted or rejected annotation"))
        if pulled.flags:
            log.warning("The report flags %s for review.", counted(len(pulled.flags), "label"))


class _Importer:
    """One pull, which stores and counts what is new in each project's tasks."""

    def __init__(self, workspace: OpenWorkspace) -> None:
        self.changed_rounds: set[int] = set()
        self._workspace = workspace
        self._chips = Chips(workspace)
        self._store = workspace.store
        self._new = 0
        self._withdrawn = 0

    def store_project(self, client: Client, project: int, key: str) -> None:
        if not self._is_stored(client, project, key):
            self.store_tasks(key, client.tasks(project))
        _store_emails(self._store, client, key)

    def store_tasks(self, key: str, tasks: Sequence[Task]) -> None:
        sent = {str(id): offer for id, offer in sent_in_project(self._store, key).items()}
        ours = [task for task in tasks if task.chip_id in sent]
        if foreign := [task.id for task in tasks if task.annotations and task.chip_id not in sent]:
            log.warning(
                "The annotations of %s (%s) are left out, because their `chip_id` names no chip "
                "that was sent in that project. Correct it in the tasks' data, and pull again.",
                counted(len(foreign), "task"),
                listed(foreign),
            )
        ids = [offer.chip_id for offer in sent.values()]
        deleted = self._deleted(ids)
        revisions = [
            self._label(key, sent[task.chip_id], task, annotation)
            for task, annotation in self._changed(key, ids, ours)
        ]
        self._store.labels.add(revisions)
        self._store.labels.add(self._new_listings(key, ours))
        changed = update_counting_labels(self._store, ids)
        self._release_declined_remainders(revisions)
        self._workspace.save()
        self._new += len(revisions)
        self._withdrawn += len(self._deleted(ids) - deleted)
        if revisions or changed:
            self.changed_rounds |= {pick.round for pick in sent.values() if isinstance(pick, Pick)}

    def summary(self, numbers: set[int]) -> Pulled:
        """Return the counts of this pull, with the flags of these rounds."""
        update_label_files(self._workspace, self._chips, pulled=numbers)
        sets = LabelledSets(self._workspace, self._chips)
        rounds = map(self._store.rounds.get, sorted(numbers))
        reviews = summarise_rounds(self._workspace, sets, rounds)
        flags = [flag for review in reviews for flag in review.flags]
        waiting = len(self._store.rounds.waiting())
        return Pulled(self._new, waiting, flags, self._withdrawn, open_reviews(self._store))

    def _changed(
        self, key: str, ids: list[int], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Annotation]]:
        """Yield the annotations that are new, or that differ from their newest stored revision.

        One that was only saved again is no new label, and so cannot displace a later review.
        """
        stored = sorted(self._store.labels.revisions(ids), key=lambda label: label.made_at)
        newest = {label.reference: label for label in stored if label.round_key == key}
        listings = sorted(self._store.labels.listings(), key=lambda row: row.listed_at)
        last_seen = {row.task_id: row.listed_at for row in listings if row.round_key == key}
        versions = {
            _reference(task, annotation): (task, annotation)
            for task in tasks
            for annotation in task.annotations
        }
        for reference, (task, annotation) in track(versions.items(), "Reading annotations"):
            known = newest.get(reference)
            is_stale = task.listed_at and timestamp(task.listed_at) < last_seen.get(task.id, "")
            if known is None or (not is_stale and _differs(annotation, known)):
                yield task, annotation

    def _is_stored(self, client: Client, project: int, key: str) -> bool:
        """Return whether every task was pulled after its last change, as in most older rounds."""
        pulled = {
            (row.task_id, row.listed_at, len(row.annotations))
            for row in self._store.labels.listings()
            if row.round_key == key
        }
        return bool(pulled) and all(
            (last.task_id, last.time and timestamp(last.time), last.annotations) in pulled
            for last in client.last_changes(project)
        )

    def _release_declined_remainders(self, revisions: list[Label]) -> None:
        """If the rest of a chip is skipped or unusable, keep its patch and release the chip."""
        for label in revisions:
            if label.status in (LabelStatus.SKIPPED, LabelStatus.UNUSABLE) and not label.patch:
                counting = self._store.labels.counting(label.chip_id)
                pick = self._store.rounds.pick(label.round, label.chip_id)
                if pick and not pick.for_map and counting and (counting.patch or counting.part):
                    pick.released = True

    def _deleted(self, ids: list[int]) -> set[str]:
        return {
            self._store.labels.get(id).reference
            for ruling in standings_of(self._store, ids).values()
            for id, standing in ruling.standings.items()
            if standing is Standing.DELETED
        }

    def _new_listings(self, key: str, tasks: Sequence[Task]) -> list[TaskListing]:
        known = {
            (row.task_id, row.listed_at, *row.annotations)
            for row in self._store.labels.listings()
            if row.round_key == key
        }
        listings = [
            TaskListing(
                chip_id=int(task.chip_id),
                round_key=key,
                task_id=task.id,
                listed_at=timestamp(task.listed_at),
                annotations=sorted(_reference(task, annotation) for annotation in task.annotations),
            )
            for task in tasks
            if task.listed_at
        ]
        return [
            row for row in listings if (row.task_id, row.listed_at, *row.annotations) not in known
        ]

    def _label(
        self, key: str, sent: Pick | ReviewRequest, task: Task, annotation: Annotation
    ) -> Label:
        drawing = read_drawing(annotation.raw)
        status = _status(annotation, drawing)
        problem = drawing.problem
        outlines = Outlines(patch=patch_of(self._store, sent))
        if status is LabelStatus.LABELLED:
            try:
                outlines = self._outlines(sent, drawing)
            except GEOSException:
                status = LabelStatus.INVALID
                problem = Reason.TOO_TANGLED()
        return new_label(
            sent.chip_id,
            outlines,
            status,
            round=self._round_of(sent),
            round_key=key,
            is_check=isinstance(sent, ReviewRequest) and not sent.reason,
            for_map=is_for_map(self._store, sent),
            is_review=isinstance(sent, ReviewRequest) and bool(sent.reason),
            origin=Origin.LABEL_STUDIO,
            reference=_reference(task, annotation),
            annotator=annotation.annotator,
            seconds=annotation.seconds,
            task_id=task.id,
            raw=annotation.raw,
            made_at=timestamp(annotation.updated_at),
            problem=problem,
        )

    def _round_of(self, sent: Pick | ReviewRequest) -> int | None:
        """An answer to a review belongs to the round of the label that was sent back."""
        if isinstance(sent, Pick):
            return sent.round
        return self._store.labels.get(sent.label_id).round if sent.reason else None

    def _outlines(self, sent: Pick | ReviewRequest, drawing: Drawing) -> Outlines:
        grid = self._chips.grid(sent.chip_id)
        min_pixels = self._workspace.settings.min_field_area / grid.pixel_area
        patch = patch_of(self._store, sent)
        outlines = resolve(drawing.regions, offered_regions(sent), grid, min_pixels, patch)
        if "no_fields" in drawing.statuses:
            outlines = Outlines(unknown=outlines.unknown)
        outlines = patch.limit(outlines, grid) if patch else outlines
        reviewed = None if isinstance(sent, Pick) else self._store.labels.get(sent.label_id)
        return replace(outlines, part=reviewed.part) if reviewed else outlines


def _differs(annotation: Annotation, known: Label) -> bool:
    """Return whether an annotation is a later version of a stored one, with other content."""
    if timestamp(annotation.updated_at) <= known.made_at:
        return False
    is_same_answer = annotation.skipped == (known.status is LabelStatus.SKIPPED)
    drawing = read_drawing(annotation.raw)
    return not (is_same_answer and drawing.is_same_as(read_drawing(known.annotation())))


def _status(annotation: Annotation, drawing: Drawing) -> LabelStatus:
    if drawing.problem:
        return LabelStatus.INVALID
    if annotation.skipped:
        return LabelStatus.SKIPPED
    return LabelStatus.UNUSABLE if "unusable" in drawing.statuses else LabelStatus.LABELLED


def _reference(task: Task, annotation: Annotation) -> str:
    return f"chip {task.chip_id}, task {task.id}, annotation {annotation.id}"


def _store_emails(store: Store, client: Client, key: str) -> None:
    """Store the authors' emails, if the token may list users. Annotations give only their ids."""
    by_round = store.properties.get("annotators", {})
    known = by_round.get(key, {})
    authors = store.labels.annotators(key)
    if authors - known.keys():
        with suppress(LabelStudioError):
            emails = {id: email for id, email in client.emails().items() if id in authors}
            store.properties.set("annotators", by_round | {key: known | emails})
