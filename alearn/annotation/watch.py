"""Follows the annotators' progress on the server, without pulling."""

import logging
import time
from collections.abc import Iterable

from alearn.annotation.results import OpenReview
from alearn.states import Origin
from alearn.store import OpenWorkspace, Round, Store
from connectors.errors import LabelStudioError, ProjectGoneError
from connectors.label_studio.tasks import TaskState

log = logging.getLogger(__name__)

POLL_SECONDS = 10


def task_states(
    workspace: OpenWorkspace, round: Round, timeout: float | None = None
) -> dict[str, TaskState]:
    """Return the states of a round's tasks, by chip id."""
    from alearn.annotation.server import connect, project_of  # the SDK is slow to import

    with connect(workspace, timeout) as client:
        return {task.chip_id: task for task in client.task_states(project_of(client, round))}


def missing_annotations(store: Store, round: Round, tasks: dict[str, TaskState]) -> int:
    """Count the annotations that tasks still lack. A skipped or imported chip lacks none."""
    return sum(
        max(pick.annotators - task.annotations, 0)
        for pick, label in store.rounds.picks(round.number)
        if (task := tasks.get(str(pick.chip_id))) and not task.skips
        if label is None or label.origin is Origin.LABEL_STUDIO
    )


def count_drafts(workspace: OpenWorkspace, tasks: Iterable[TaskState], timeout: float) -> int:
    """Count the tasks with unsubmitted work. The editor also saves drafts that change nothing."""
    from alearn.annotation.server import connect
    from alearn.gestures.drawing import read_drawing

    with connect(workspace, timeout) as client:
        edits = [client.unsubmitted(task.id) for task in tasks if task.has_draft]
    return sum(
        any(not read_drawing(draft).is_same_as(read_drawing(start)) for draft, start in pairs)
        for pairs in edits
    )


def open_reviews(store: Store) -> list[OpenReview]:
    """Return the reviews that still have chips waiting."""
    links = store.properties.get("review_links", {})
    return [
        OpenReview(number, len(waiting), links.get(key))
        for number, key in enumerate(store.review_requests.review_keys(), 1)
        if (waiting := store.review_requests.waiting(key))
    ]


def wait_for_annotators(workspace: OpenWorkspace) -> None:
    """Wait until the open round has all its annotations.

    The server must answer at first. If it stops answering during the wait, keep trying.
    """
    round = workspace.store.rounds.open()
    if round is None or round.project_id is None:
        return
    left = missing_annotations(workspace.store, round, task_states(workspace, round))
    reported = None
    while left:
        if left != reported:
            log.info("Waiting for %d more annotations. Ctrl-C stops waiting.", left)
            reported = left
        time.sleep(POLL_SECONDS)
        workspace.store.refresh()
        try:
            left = missing_annotations(workspace.store, round, task_states(workspace, round))
        except ProjectGoneError:
            raise
        except LabelStudioError as error:
            log.warning("The progress could not be read, so alearn will try again. %s", error)
