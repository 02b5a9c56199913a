"""Brings annotations home as polygons on the ground."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shapely.errors import GEOSException

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.labelling import new_label, rulings, settle
from alearn.campaign.layers import update_label_files
from alearn.campaign.offer import offered_regions, offers_under, patch_of
from alearn.campaign.review import review_round
from alearn.campaign.server import connect, project_of
from alearn.campaign.sets import LabelledSets
from alearn.errors import LabelError, RoundError
from alearn.labels.editing import resolve
from alearn.labels.history import timestamp
from alearn.labels.outlines import Outlines
from alearn.progress import track
from alearn.results import Pulled
from alearn.states import LabelStatus, Origin, RoundState, Standing
from alearn.store.store import Store
from alearn.store.tables import Label, Pick, Recall, TaskListing
from alearn.words import counted
from connectors.errors import ConnectorError, LabelStudioError, ProjectGoneError
from connectors.label_studio.client import Client
from connectors.label_studio.tasks import Annotation, Task, read_export

log = logging.getLogger(__name__)


def pull(campaign: Campaign) -> Pulled:
    """Take new, edited and deleted annotations from the project of every round and review."""
    client = campaign.resources.enter_context(connect(campaign))
    rounds = [round for round in campaign.store.rounds.all() if round.project_id is not None]
    reviews = campaign.store.recalls.review_keys()
    if not rounds and not reviews:
        raise RoundError("No round has been sent to Label Studio. Send one with `alearn push`.")
    intake = _Intake(campaign)
    for round in rounds:
        try:
            project = project_of(client, round)
        except ProjectGoneError:
            if round.state is RoundState.OPEN:
                raise
            log.warning("The project of round %d is gone; its pulled labels stay.", round.number)
            continue
        round.server = client.url
        round.project_id = project
        intake.store_project(client, project, round.key)
    for key in reviews:
        if review := client.find_project(key, None):
            intake.store_project(client, review, key)
    is_open = {round.number for round in rounds if round.state is RoundState.OPEN}
    return intake.summary(intake.changed_rounds | is_open)


def pull_file(campaign: Campaign, path: Path) -> Pulled:
    """Take the annotations of an export made in Label Studio's own interface."""
    tasks = read_export(path)
    rounds = {round.key: round for round in campaign.store.rounds.all()}
    keys = [*rounds, *campaign.store.recalls.review_keys()]
    if stranger := next((task for task in tasks if task.meta.get("round_key") not in keys), None):
        origin = f"project {stranger.project}, which alearn did not make"
        if "workspace" in stranger.meta:
            part = f"round {number}" if (number := stranger.meta.get("round")) else "a review"
            origin = f"{part} of a workspace {stranger.meta['workspace']!r}"
        raise LabelError(
            f"{path} is an export of {origin}. It belongs to no round of this workspace, "
            f"{campaign.settings.name!r} in {campaign.root}. Export the one that `alearn status` "
            "names."
        )
    intake = _Intake(campaign)
    exported = {task.meta["round_key"] for task in tasks}
    for key in sorted(exported):
        intake.store_tasks(key, [task for task in tasks if task.meta["round_key"] == key])
    return intake.summary({rounds[key].number for key in exported if key in rounds})


def pull_first(campaign: Campaign) -> None:
    """Pull before a round ends, and insist on it only while annotations could be left behind."""
    rounds = campaign.store.rounds
    is_pushed = any(round.project_id is not None for round in rounds.all())
    if not is_pushed and not campaign.store.recalls.review_keys():
        return
    try:
        pulled = pull(campaign)
    except ConnectorError as error:
        current = rounds.open()
        picks = rounds.picks(current.number) if current and current.project_id is not None else []
        missing = [pick for pick, label in picks if label is None]
        if missing and (len(missing) == len(picks) or not isinstance(error, ProjectGoneError)):
            raise RoundError(f"{error} To go on with the labels at hand, add --no-pull.") from error
        log.warning("Going on with the labels at hand. %s", error)
    else:
        log.info("Pulled %s.", counted(pulled.new_revisions, "new or edited annotation"))
        if pulled.withdrawn:
            log.info("Withdrew %s.", counted(pulled.withdrawn, "deleted annotation"))
        if pulled.flags:
            log.warning("The report flags %s for review.", counted(len(pulled.flags), "label"))


class _Intake:
    """Stores what is new in tasks, a project at a time, and keeps count of it."""

    def __init__(self, campaign: Campaign) -> None:
        self.changed_rounds: set[int] = set()
        self._chips = Chips(campaign)
        self._store = campaign.store
        self._new = 0
        self._withdrawn = 0

    def store_project(self, client: Client, project: int, key: str) -> None:
        tasks = client.tasks(project)
        _learn_emails(self._store, client, key, tasks)
        self.store_tasks(key, tasks)

    def store_tasks(self, key: str, tasks: Sequence[Task]) -> None:
        sent = {str(id): offer for id, offer in offers_under(self._store, key).items()}
        ours = [task for task in tasks if task.chip_id in sent]
        ids = [offer.chip_id for offer in sent.values()]
        newest = {
            label.reference: label.made_at
            for label in self._store.labels.revisions(ids)
            if label.round_key == key
        }
        deleted = self._deleted(ids)
        revisions = []
        for task in track(ours, "Reading annotations"):
            for annotation in task.annotations:
                reference = _reference(task, annotation)
                # An older copy, as a stale export holds, adds nothing that could count.
                if timestamp(annotation.updated_at) > newest.get(reference, ""):
                    newest[reference] = timestamp(annotation.updated_at)
                    revisions.append(self._label(key, sent[task.chip_id], task, annotation))
        self._store.labels.add(revisions)
        self._store.labels.add(self._new_listings(key, ours))
        changed = settle(self._store, ids)
        self._release_declined_rests(revisions)
        self._chips.campaign.save()
        self._new += len(revisions)
        self._withdrawn += len(self._deleted(ids) - deleted)
        if revisions or changed:
            self.changed_rounds |= {pick.round for pick in sent.values() if isinstance(pick, Pick)}

    def summary(self, numbers: set[int]) -> Pulled:
        """With the flags of these rounds."""
        update_label_files(self._chips, pulled=numbers)
        sets = LabelledSets(self._chips)
        reviews = [review_round(sets, self._store.rounds.get(number)) for number in sorted(numbers)]
        flags = [flag for review in reviews for flag in review.flags]
        return Pulled(self._new, len(self._store.rounds.waiting()), flags, self._withdrawn)

    def _release_declined_rests(self, revisions: list[Label]) -> None:
        """A chip whose rest is skipped or unusable keeps its patch, and goes back to the pool."""
        for label in revisions:
            if label.status in (LabelStatus.SKIPPED, LabelStatus.UNUSABLE) and not label.patch:
                counting = self._store.labels.counting(label.chip_id)
                pick = self._store.rounds.pick(label.round, label.chip_id)
                if pick and counting and counting.patch:
                    pick.released = True

    def _deleted(self, ids: list[int]) -> set[str]:
        return {
            self._store.labels.get(id).reference
            for ruling in rulings(self._store, ids).values()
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

    def _label(self, key: str, sent: Pick | Recall, task: Task, annotation: Annotation) -> Label:
        status = _status(annotation)
        problem = annotation.problem
        outlines = Outlines(patch=patch_of(self._store, sent))
        if status is LabelStatus.LABELLED:
            try:
                outlines = self._outlines(sent, annotation)
            except GEOSException:
                status = LabelStatus.INVALID
                problem = "its outlines are too tangled to be made into fields"
        return new_label(
            sent.chip_id,
            outlines,
            status,
            round=self._round_of(sent),
            round_key=key,
            is_check=isinstance(sent, Recall) and not sent.reason,
            is_review=isinstance(sent, Recall) and bool(sent.reason),
            origin=Origin.LABEL_STUDIO,
            reference=_reference(task, annotation),
            annotator=annotation.annotator,
            seconds=annotation.seconds,
            task_id=task.id,
            raw=annotation.raw,
            made_at=timestamp(annotation.updated_at),
            problem=problem,
        )

    def _round_of(self, sent: Pick | Recall) -> int | None:
        """An answer to a review stands in for the label that was sent back."""
        if isinstance(sent, Pick):
            return sent.round
        return self._store.labels.get(sent.label_id).round if sent.reason else None

    def _outlines(self, sent: Pick | Recall, annotation: Annotation) -> Outlines:
        grid = self._chips.grid(sent.chip_id)
        min_pixels = self._chips.campaign.settings.min_field_area / grid.pixel_area
        outlines = resolve(annotation.regions, offered_regions(sent), grid, min_pixels)
        if "no_fields" in annotation.statuses:
            outlines = Outlines(unknown=outlines.unknown)
        patch = patch_of(self._store, sent)
        return patch.label(outlines, grid) if patch else outlines


def _status(annotation: Annotation) -> LabelStatus:
    if annotation.problem:
        return LabelStatus.INVALID
    if annotation.skipped:
        return LabelStatus.SKIPPED
    return LabelStatus.UNUSABLE if "unusable" in annotation.statuses else LabelStatus.LABELLED


def _reference(task: Task, annotation: Annotation) -> str:
    return f"chip {task.chip_id}, task {task.id}, annotation {annotation.id}"


def _learn_emails(store: Store, client: Client, key: str, tasks: Sequence[Task]) -> None:
    """Annotations name their authors by id alone. A token that may not list users leaves it so."""
    by_round = store.properties.get("annotators", {})
    known = by_round.get(key, {})
    authors = {annotation.annotator for task in tasks for annotation in task.annotations}
    if authors - known.keys():
        with suppress(LabelStudioError):
            emails = {id: email for id, email in client.emails().items() if id in authors}
            store.properties.set("annotators", by_round | {key: known | emails})
