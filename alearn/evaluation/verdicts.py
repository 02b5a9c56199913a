"""From the changes in several metrics to one verdict, which noise must not decide."""

from collections.abc import Iterable
from enum import Enum, auto

from alearn.results import Change

HEADLINE_METRICS = {"pixel_iou": "pixel IoU", "object_f1": "object F1"}
LEVEL = 0.05


class Direction(Enum):
    BETTER = auto()
    WORSE = auto()
    MIXED = auto()
    WITHIN_NOISE = auto()
    TOO_FEW_BLOCKS = auto()


def direction(changes: Iterable[Change]) -> Direction:
    """Which way the headline metrics moved between two models on one set.

    Two metrics give noise two chances, so they are tested together, by Hochberg's procedure.
    """
    headline = [change for change in changes if change.metric in HEADLINE_METRICS]
    tested = sorted((c.p_value, c.change > 0) for c in headline if c.p_value is not None)
    if not tested:
        return Direction.TOO_FEW_BLOCKS
    clear = 0
    for rank, (p_value, _) in enumerate(tested):
        if p_value < LEVEL / (len(tested) - rank):
            clear = rank + 1
    gains = {is_gain for _, is_gain in tested[:clear]}
    if len(gains) == 1:
        return Direction.BETTER if gains.pop() else Direction.WORSE
    return Direction.MIXED if gains else Direction.WITHIN_NOISE
