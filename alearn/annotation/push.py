"""Sends a round to Label Studio. Running it again finishes an interrupted push."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from alearn.annotation.delivery import Assignment, Delivery, create_project, own_instructions
from alearn.annotation.pre_annotations import predicted_fields, starting_outlines
from alearn.annotation.quality_control import labels_for_checks, picks_to_label_twice
from alearn.annotation.results import Pushed
from alearn.annotation.server import connect
from alearn.errors import RoundError
from alearn.gestures.editing import to_regions
from alearn.gestures.sent import offered_regions
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.settings import Settings
from alearn.states import RoundState, Split
from alearn.store import OpenWorkspace, Pick, ReviewRequest, Round, Store
from connectors.label_studio.address import project_link

log = logging.getLogger(__name__)


def push(workspace: OpenWorkspace) -> Pushed:
    """Push the open round, or else the latest one that has chips waiting."""
    store = workspace.store
    round = _round_to_push(store)
    instructions = own_instructions(workspace)
    client = workspace.resources.enter_context(connect(workspace))
    project = client.find_project(round.key, round.project_id)
    if project is None:
        if round.project_id is not None:
            log.warning("Round %d's project is gone, so a new one is made.", round.number)
        project = create_project(workspace.settings, client, f"round {round.number}", round.key)
    round.server = client.url
    round.project_id = project
    workspace.save()

    delivery = Delivery(workspace, Chips(workspace), client, project, round.key, round.number)
    waiting = store.rounds.waiting(round.number)
    _prepare(workspace, delivery.chips, round, waiting)
    assignments = _queue(workspace.settings, waiting, store.review_requests.unanswered(round.key))
    new_tasks = delivery.send(assignments, instructions)
    checks = {check.chip_id: 1 for check in store.review_requests.of(round.key)}
    annotators = {pick.chip_id: pick.annotators for pick, _ in store.rounds.picks(round.number)}
    delivery.finish(checks | annotators)
    return Pushed(round.number, new_tasks, project_link(client.url, project))


def _round_to_push(store: Store) -> Round:
    waiting = {pick.round for pick in store.rounds.waiting()}
    for round in reversed(store.rounds.all()):
        if round.state is RoundState.OPEN or round.number in waiting:
            return round
    raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")


def _prepare(workspace: OpenWorkspace, chips: Chips, round: Round, picks: Sequence[Pick]) -> None:
    """Store each chip's starting outlines and number of annotators, before anything is sent."""
    fresh = [pick for pick in picks if pick.offered is None]
    is_first_push = len(fresh) == len(picks) and not workspace.store.review_requests.of(round.key)
    trusted = labels_for_checks(workspace, round.number, len(fresh)) if is_first_push else []
    ids = [label.chip_id for label in trusted if chips.split(label.chip_id) is Split.TRAIN]
    checks = predicted_fields(workspace, chips, ids, {})
    regions = {
        id: [asdict(region) for region in to_regions(fields, chips.size)]
        for id, fields in (starting_outlines(workspace, chips, fresh) | dict(checks)).items()
    }
    for pick in picks_to_label_twice(workspace.settings, fresh):
        pick.annotators = 2
    for pick in fresh:
        pick.offered = regions[pick.chip_id]
    for label in trusted:
        offered = regions.get(label.chip_id, [])
        check = ReviewRequest(
            key=round.key, chip_id=label.chip_id, label_id=label.id, offered=offered
        )
        workspace.store.review_requests.add([check])
    workspace.save()


def _queue(settings: Settings, picks: list[Pick], checks: list[ReviewRequest]) -> list[Assignment]:
    """Return the picks in their order, with each check at a random place among them."""
    rng = np.random.default_rng([settings.seed, *(check.chip_id for check in checks)])
    queue = [
        Assignment(p.chip_id, offered_regions(p), patch=Patch.from_column(p.patch)) for p in picks
    ]
    for check in checks:
        position = rng.integers(len(queue) + 1)
        queue.insert(position, Assignment(check.chip_id, offered_regions(check)))
    return queue
