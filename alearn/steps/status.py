"""Where the workspace stands. It writes nothing, and loads nothing heavy."""

import logging
from statistics import mean

from alearn.campaign.campaign import Campaign
from alearn.campaign.watch import outstanding, task_states
from alearn.results import Forecast, Gain, RoundStatus, Status
from alearn.states import LabelStatus, ModelKind, RoundState
from alearn.store.store import Store
from alearn.store.tables import Round
from connectors.errors import ConnectorError
from connectors.label_studio.address import project_link
from connectors.label_studio.tasks import TaskState

log = logging.getLogger(__name__)

PATIENCE = 5.0


def status(campaign: Campaign) -> Status:
    store = campaign.store
    model = store.models.in_use()
    path = campaign.root / model.path if model else None
    if path and not path.exists():
        log.warning("The model in use, %s, is missing. See `alearn models`.", path)
    live = {round.number: _live(campaign, round) for round in store.rounds.all()}
    rounds = [_round(campaign, round, live[round.number]) for round in store.rounds.all()]
    spent = _minutes_spent(store, next(filter(None, live.values()), {}))
    left = sum(_minutes_left(store, round) for round in rounds)
    return Status(store.chips.count(), rounds, path, spent / 60, left / 60, _forecast(store))


def _minutes_spent(store: Store, live: dict[str, TaskState]) -> float:
    timed = store.labels.seconds_by_chip()
    estimated = {}
    for pick, label in store.rounds.picks():
        task = live.get(str(pick.chip_id))
        if task and task.seconds and task.annotations:
            timed.setdefault(pick.chip_id, task.seconds)
        if label and label.status is LabelStatus.LABELLED and pick.chip_id not in timed:
            estimated[pick.chip_id, bool(pick.patch)] = pick.minutes or 0
    return sum(timed.values()) / 60 + sum(estimated.values())


def _minutes_left(store: Store, round: RoundStatus) -> float:
    """At the round's own pace, once it has one."""
    if round.minutes_left is not None:
        return round.minutes_left
    return sum((pick.minutes or 0) * pick.annotators for pick in store.rounds.waiting(round.round))


def _forecast(store: Store) -> Forecast | None:
    stored = store.properties.get("forecast")
    return (
        Forecast(stored["verdict"], [Gain(**gain) for gain in stored["gains"]]) if stored else None
    )


def _live(campaign: Campaign, round: Round) -> dict[str, TaskState] | None:
    if round.state is not RoundState.OPEN or round.project_id is None:
        return None
    try:
        return task_states(campaign, round, PATIENCE)
    except ConnectorError as error:
        log.warning("Showing round %d as last pulled. %s", round.number, error)
        return None


def _round(campaign: Campaign, round: Round, live: dict[str, TaskState] | None) -> RoundStatus:
    store = campaign.store
    picks = store.rounds.picks(round.number)
    waiting = store.rounds.waiting(round.number)
    answers = [label for _, label in picks if label]
    tracings = [label for label in answers if label.status is LabelStatus.LABELLED]
    seconds = [label.seconds for label in tracings if label.seconds]
    to_do = sum(pick.annotators for pick in waiting)
    unusable = sum(label.status is LabelStatus.UNUSABLE for label in answers)
    unpulled = None
    drafts = None
    if live is not None:
        seconds = [task.seconds for task in live.values() if task.seconds and task.annotations]
        tasks = (live.get(str(pick.chip_id)) for pick in waiting)
        unpulled = sum(bool(task and task.annotations + task.skips) for task in tasks)
        drafts = sum(task.has_draft for task in live.values())
        to_do = outstanding(campaign, round, live)
    minutes = mean(seconds) / 60 if seconds else None
    paths = {
        model.kind: campaign.root / model.path for model in store.models.of_round(round.number)
    }
    return RoundStatus(
        round=round.number,
        state=round.state.value,
        selected=len(picks),
        labelled=len(tracings),
        skipped=len(answers) - len(tracings) - unusable,
        waiting=len(waiting),
        unpulled=unpulled,
        minutes_per_chip=minutes,
        minutes_left=minutes and minutes * to_do,
        project_url=project_link(round.server, round.project_id)
        if round.server and round.project_id
        else None,
        checkpoints={
            kind.value: paths.get(kind) for kind in (ModelKind.FINETUNED, ModelKind.MERGED)
        },
        unusable=unusable,
        drafts=drafts,
    )
