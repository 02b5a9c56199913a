"""Decides whether a model became better or worse by more than noise, for the report's headline."""

from collections.abc import Iterable
from enum import Enum, auto

from alearn.evaluation.results import Change

HEADLINE_METRICS = {"pixel_iou": "pixel IoU", "object_f1": "object F1"}
SIGNIFICANCE = 0.05


class Direction(Enum):
    """The way in which the headline metrics moved."""

    BETTER = auto()
    WORSE = auto()
    MIXED = auto()
    WITHIN_NOISE = auto()
    TOO_FEW_BLOCKS = auto()
    PERHAPS_BETTER = auto()
    PERHAPS_WORSE = auto()
    """One interval leaves out zero, but so narrowly that with two metrics it may be noise."""

    @property
    def is_harm(self) -> bool:
        """Whether the interval of a headline metric lies below zero."""
        return self in (Direction.WORSE, Direction.MIXED, Direction.PERHAPS_WORSE)


def direction(changes: Iterable[Change]) -> Direction:
    """Return which way the headline metrics moved between two models on one set.

    Hochberg's procedure tests them together, because two separate tests would pass noise too often.
    """
    headline = [change for change in changes if change.metric in HEADLINE_METRICS]
    tested = sorted((c.p_value, c.change > 0) for c in headline if c.p_value is not None)
    if not tested:
        return Direction.TOO_FEW_BLOCKS
    clear = 0
    for rank, (p_value, _) in enumerate(tested):
        if p_value < SIGNIFICANCE / (len(tested) - rank):
            clear = rank + 1
    gains = {is_gain for _, is_gain in tested[:clear]}
    if len(gains) == 1:
        return Direction.BETTER if gains.pop() else Direction.WORSE
    if gains:
        return Direction.MIXED
    p_value, is_gain = tested[0]
    if p_value >= SIGNIFICANCE:
        return Direction.WITHIN_NOISE
    return Direction.PERHAPS_BETTER if is_gain else Direction.PERHAPS_WORSE
