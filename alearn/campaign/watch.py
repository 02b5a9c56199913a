"""Follows the annotators' progress on the server, without pulling."""

import logging
import time

from alearn.campaign.campaign import Campaign
from alearn.states import Origin
from alearn.store.tables import Round
from connectors.errors import LabelStudioError, ProjectGoneError
from connectors.label_studio.tasks import TaskState

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 10


def task_states(
    campaign: Campaign, round: Round, timeout: float | None = None
) -> dict[str, TaskState]:
    """The round's tasks, by chip id."""
    from alearn.campaign.server import connect, project_of  # the SDK is slow to import

    with connect(campaign, timeout) as client:
        return {task.chip_id: task for task in client.task_states(project_of(client, round))}


def outstanding(campaign: Campaign, round: Round, tasks: dict[str, TaskState]) -> int:
    """How many annotations the tasks still lack. A skip is an answer, and so is an import."""
    return sum(
        max(pick.annotators - task.annotations, 0)
        for pick, label in campaign.store.rounds.picks(round.number)
        if (task := tasks.get(str(pick.chip_id))) and not task.skips
        if label is None or label.origin is Origin.LABEL_STUDIO
    )


def wait_for_annotators(campaign: Campaign) -> None:
    """Return when the open round lacks no annotation. Once under way, it sits out outages."""
    round = campaign.store.rounds.open()
    if round is None or round.project_id is None:
        return
    left = outstanding(campaign, round, task_states(campaign, round))
    said = None
    while left:
        if left != said:
            log.info("Waiting for %d more annotations. Ctrl-C stops waiting.", left)
            said = left
        time.sleep(SECONDS_BETWEEN_LOOKS)
        campaign.store.refresh()
        try:
            left = outstanding(campaign, round, task_states(campaign, round))
        except ProjectGoneError:
            raise
        except LabelStudioError as error:
            log.warning("Still waiting. %s", error)
