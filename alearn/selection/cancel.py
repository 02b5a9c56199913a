"""Ends a round without training."""

import logging

from alearn.errors import RoundError
from alearn.states import RoundState
from alearn.store import OpenWorkspace

log = logging.getLogger(__name__)


def cancel(workspace: OpenWorkspace) -> int:
    """Put the open round's unlabelled chips back in the pool, and count them.

    If no round is open, put back those that earlier rounds left waiting.
    """
    round = workspace.store.rounds.open()
    waiting = workspace.store.rounds.waiting(round.number if round else None)
    if round is None and not waiting:
        raise RoundError("No round is open. `alearn select` opens one.")
    for pick in waiting:
        pick.released = True
    if round:
        round.state = RoundState.CANCELLED
    workspace.save()
    if round and round.project_id is not None:
        log.info("The project stays in Label Studio. Tell the annotators to stop working on it.")
    return len(waiting)
