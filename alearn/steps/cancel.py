"""Ends a round without training."""

import logging

from alearn.campaign.campaign import Campaign
from alearn.errors import RoundError
from alearn.states import RoundState

log = logging.getLogger(__name__)


def cancel(campaign: Campaign) -> int:
    """Give the open round's unlabelled chips back to the pool, and count them.

    With no round open, give back those that earlier rounds left waiting.
    """
    round = campaign.store.rounds.open()
    waiting = campaign.store.rounds.waiting(round.number if round else None)
    if round is None and not waiting:
        raise RoundError("No round is open. `alearn select` opens one.")
    for pick in waiting:
        pick.released = True
    if round:
        round.state = RoundState.CANCELLED
    campaign.save()
    if round and round.project_id is not None:
        log.info("The project stays in Label Studio. Tell the annotators to stop working on it.")
    return len(waiting)
