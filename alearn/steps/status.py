"""Where the workspace stands. It writes nothing, and loads nothing heavy."""

import logging
from statistics import mean

from sqlmodel import func, select

from alearn.results import RoundStatus, Status
from alearn.steps.watch import outstanding, task_states
from alearn.store.store import Store
from alearn.store.tables import ChipRow, Round
from connectors.errors import ConnectorError
from connectors.label_studio.address import project_link
from connectors.label_studio.tasks import TaskState

log = logging.getLogger(__name__)

PATIENCE = 5.0


def status(store: Store) -> Status:
    chips = store.session.exec(select(func.count()).select_from(ChipRow)).one()
    model = store.current_model()
    rounds = [_round(store, each, _live(store, each)) for each in store.rounds()]
    return Status(chips, rounds, store.root / model.path if model else None)


def _live(store: Store, round: Round) -> dict[str, TaskState] | None:
    if round.state != "open" or round.project_id is None:
        return None
    try:
        return task_states(store, round, PATIENCE)
    except ConnectorError as error:
        log.warning("Showing round %d as last pulled. %s", round.number, error)
        return None


def _round(store: Store, round: Round, live: dict[str, TaskState] | None) -> RoundStatus:
    picks, waiting = store.picks(round.number), store.waiting(round.number)
    own = [label for pick, label in picks if label and label.round == round.number]
    labelled = sum(label.status == "labelled" for label in own)
    seconds = [label.seconds for label in own if label.seconds and label.status == "labelled"]
    to_do, unpulled = sum(pick.annotators for pick in waiting), None
    if live is not None:
        seconds = [task.seconds for task in live.values() if task.seconds and task.annotations]
        tasks = (live.get(str(pick.chip_id)) for pick in waiting)
        unpulled = sum(bool(task and task.annotations + task.skips) for task in tasks)
        to_do = outstanding(store, round, live)
    minutes = mean(seconds) / 60 if seconds else None
    paths = {m.kind: store.root / m.path for m in store.models() if m.round == round.number}
    return RoundStatus(
        round=round.number,
        state=round.state,
        selected=len(picks),
        labelled=labelled,
        skipped=len(own) - labelled,
        waiting=len(waiting),
        unpulled=unpulled,
        minutes_per_chip=minutes,
        minutes_left=minutes and minutes * to_do,
        project_url=project_link(round.server, round.project_id)
        if round.server and round.project_id
        else None,
        checkpoints={kind: paths.get(kind) for kind in ("finetuned", "merged")},
    )
