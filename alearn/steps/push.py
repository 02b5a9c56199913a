"""Sends a round to Label Studio. A push that broke off is finished by running it again."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.delivery import Assignment, Delivery, create_project, own_instructions
from alearn.campaign.offer import offered_regions, offers, pre_annotations
from alearn.campaign.server import connect
from alearn.campaign.team import doubled, trusted_labels
from alearn.errors import RoundError
from alearn.labels.editing import to_regions
from alearn.labels.patches import Patch
from alearn.results import Pushed
from alearn.states import RoundState
from alearn.store.store import Store
from alearn.store.tables import Label, Pick, Recall, Round
from alearn.words import counted
from connectors.label_studio.address import project_link
from strategies import shuffled

log = logging.getLogger(__name__)


def push(campaign: Campaign) -> Pushed:
    """Push the open round; with none, the latest that has chips waiting."""
    store = campaign.store
    round = _round_to_push(store)
    instructions = own_instructions(campaign)
    client = campaign.resources.enter_context(connect(campaign))
    project = client.find_project(round.key, round.project_id)
    if project is None:
        if round.project_id is not None:
            log.warning("The project of round %d is gone. Making a new one.", round.number)
        project = create_project(campaign, client, f"round {round.number}", round.key)
    round.server = client.url
    round.project_id = project
    campaign.save()

    delivery = Delivery(Chips(campaign), client, project, round.key, round.number)
    waiting = store.rounds.waiting(round.number)
    _prepare(delivery.chips, round, waiting)
    assignments = _mixed(campaign, waiting, store.recalls.unanswered(round.key))
    absent = delivery.absent([chip.chip_id for chip in assignments])
    delivery.send([chip for chip in assignments if chip.chip_id in absent], instructions)
    annotators = {pick.chip_id: pick.annotators for pick, _ in store.rounds.picks(round.number)}
    delivery.settle({check.chip_id: 1 for check in store.recalls.of(round.key)} | annotators)
    return Pushed(round.number, len(absent), project_link(client.url, project))


def _round_to_push(store: Store) -> Round:
    waiting = {pick.round for pick in store.rounds.waiting()}
    for round in reversed(store.rounds.all()):
        if round.state is RoundState.OPEN or round.number in waiting:
            return round
    raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")


def _prepare(chips: Chips, round: Round, picks: Sequence[Pick]) -> None:
    """Fix, before anything is sent, what each chip is offered with and to how many people."""
    fresh = [pick for pick in picks if pick.offered is None]
    is_first_push = len(fresh) == len(picks) and not chips.store.recalls.of(round.key)
    trusted = _checks(chips, round.number, len(fresh)) if is_first_push else []
    checks = pre_annotations(chips, [label.chip_id for label in trusted], {})
    regions = {
        id: [asdict(region) for region in to_regions(fields, chips.size)]
        for id, fields in (offers(chips, fresh) | dict(checks)).items()
    }
    for pick in doubled(chips.campaign.settings, fresh):
        pick.annotators = 2
    for pick in fresh:
        pick.offered = regions[pick.chip_id]
    for label in trusted:
        offered = regions.get(label.chip_id, [])
        check = Recall(key=round.key, chip_id=label.chip_id, label_id=label.id, offered=offered)
        chips.store.recalls.add([check])
    chips.campaign.save()


def _checks(chips: Chips, number: int, picks: int) -> list[Label]:
    """The trusted labels against which this round's annotators are measured."""
    settings = chips.campaign.settings
    wanted = round(picks * settings.annotation.check_share)
    if not wanted:
        return []
    picked = {pick.chip_id for pick, _ in chips.store.rounds.picks(number)}
    trusted = [label for label in trusted_labels(chips.store) if label.chip_id not in picked]
    if len(trusted) < wanted:
        log.warning(
            "check_share asks for %s with a trusted label, and there are %d. Those are labels "
            "from `alearn import` or `alearn add --fields`, of other rounds than this.",
            counted(wanted, "chip"),
            len(trusted),
        )
    ids = np.array([label.chip_id for label in trusted], np.int64)
    return [trusted[index] for index in shuffled(ids, settings.seed + number)[:wanted]]


def _mixed(campaign: Campaign, picks: Sequence[Pick], checks: Sequence[Recall]) -> list[Assignment]:
    """The picks in their order, with each check at a random place among them."""
    rng = np.random.default_rng([campaign.settings.seed, *(check.chip_id for check in checks)])
    mixed = [
        Assignment(
            pick.chip_id, offered_regions(pick), pick.annotators, patch=Patch.stored(pick.patch)
        )
        for pick in picks
    ]
    for check in checks:
        mixed.insert(
            rng.integers(len(mixed) + 1), Assignment(check.chip_id, offered_regions(check))
        )
    return mixed
