"""Reports the state of a workspace, without writing to it or importing anything heavy."""

import logging
from contextlib import suppress
from statistics import mean

from alearn.annotation.watch import count_drafts, missing_annotations, open_reviews, task_states
from alearn.evaluation.results import Forecast
from alearn.states import LabelStatus, ModelKind, RoundState
from alearn.store import OpenWorkspace, Round, Store
from alearn.workspace.results import RoundStatus, Status
from connectors.errors import ConnectorError
from connectors.label_studio.address import project_link
from connectors.label_studio.tasks import TaskState

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5.0


def status(workspace: OpenWorkspace) -> Status:
    """Return the chips, the rounds, the hours of labelling and the forecast."""
    store = workspace.store
    model = store.models.in_use()
    path = workspace.root / model.path if model else None
    if path and not path.exists():
        log.warning("The model in use, %s, is missing. See `alearn models`.", path)
    live = {round.number: _live_tasks(workspace, round) for round in store.rounds.all()}
    rounds = [_round_status(workspace, round, live[round.number]) for round in store.rounds.all()]
    spent = _minutes_spent(store, next(filter(None, live.values()), {}))
    left = sum(_minutes_left(store, round) for round in rounds)
    forecast = None
    if stored := store.properties.get("forecast"):
        forecast = Forecast.from_json(stored)
    farms = []
    if store.properties.get("farms"):
        from alearn.farms.stored import statuses

        farms = statuses(workspace)
    return Status(
        store.chips.count(),
        rounds,
        path,
        spent / 60,
        left / 60,
        forecast,
        farms,
        open_reviews(store),
    )


def _minutes_spent(store: Store, live: dict[str, TaskState]) -> float:
    timed = store.labels.seconds_by_chip()
    estimated = {}
    for pick, label in store.rounds.picks():
        task = live.get(str(pick.chip_id))
        if task and task.seconds and task.annotations:
            timed.setdefault(pick.chip_id, task.seconds)
        if label and label.status is LabelStatus.LABELLED and pick.chip_id not in timed:
            estimated[pick.chip_id, bool(pick.patch), pick.for_map and pick.round] = (
                pick.minutes or 0
            )
    return sum(timed.values()) / 60 + sum(estimated.values())


def _minutes_left(store: Store, round: RoundStatus) -> float:
    """Return the time left at the round's measured pace, or else as `select` estimated it."""
    if round.minutes_left is not None:
        return round.minutes_left
    return sum((pick.minutes or 0) * pick.annotators for pick in store.rounds.waiting(round.round))


def _live_tasks(workspace: OpenWorkspace, round: Round) -> dict[str, TaskState] | None:
    if round.state is not RoundState.OPEN or round.project_id is None:
        return None
    try:
        return task_states(workspace, round, TIMEOUT_SECONDS)
    except ConnectorError as error:
        log.warning("Round %d is shown as last pulled. %s", round.number, error)
        return None


def _round_status(
    workspace: OpenWorkspace, round: Round, live: dict[str, TaskState] | None
) -> RoundStatus:
    store = workspace.store
    picks = store.rounds.picks(round.number)
    waiting = store.rounds.waiting(round.number)
    answers = [label for _, label in picks if label]
    labelled = [label for label in answers if label.status is LabelStatus.LABELLED]
    seconds = [label.seconds for label in labelled if label.seconds]
    to_do = sum(pick.annotators for pick in waiting)
    unusable = sum(label.status is LabelStatus.UNUSABLE for label in answers)
    unpulled = None
    drafts = None
    if live is not None:
        seconds = [task.seconds for task in live.values() if task.seconds and task.annotations]
        tasks = (live.get(str(pick.chip_id)) for pick in waiting)
        unpulled = sum(bool(task and task.annotations + task.skips) for task in tasks)
        with suppress(ConnectorError):
            drafts = count_drafts(workspace, live.values(), TIMEOUT_SECONDS)
        to_do = missing_annotations(store, round, live)
    minutes = mean(seconds) / 60 if seconds else None
    paths = {each.kind: workspace.root / each.path for each in store.models.of_round(round.number)}
    server, project = round.server, round.project_id
    return RoundStatus(
        round=round.number,
        state=round.state.value,
        selected=len(picks),
        labelled=len(labelled),
        skipped=len(answers) - len(labelled) - unusable,
        waiting=len(waiting),
        unpulled=unpulled,
        minutes_per_chip=minutes,
        minutes_left=minutes and minutes * to_do,
        project_url=project_link(server, project) if server and project else None,
        checkpoints={k.value: paths.get(k) for k in (ModelKind.FINETUNED, ModelKind.MERGED)},
        unusable=unusable,
        drafts=drafts,
    )
