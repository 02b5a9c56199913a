"""Ends a round without training."""

import logging

from alearn.errors import RoundError
from alearn.steps.pull import pull_first
from alearn.store.store import Store

log = logging.getLogger(__name__)


def cancel(store: Store, pull: bool) -> int:
    """Give the open round's unlabelled chips back to the pool, and count them."""
    round = store.open_round()
    if round is None:
        raise RoundError("No round is open. `alearn select` opens one.")
    if pull:
        pull_first(store)
    waiting = store.waiting(round.number)
    for pick in waiting:
        pick.released = True
    round.state = "cancelled"
    store.session.commit()
    if round.project_id is not None:
        log.info("The project stays in Label Studio. Tell the annotators to stop working on it.")
    return len(waiting)
