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


def merge_advice(in_use: str, comparisons: Iterable[Change], judged_on: str) -> list[str]:
    """Say so if the merge in use cost the new region, and nothing shows that it kept the old."""
    number, _, kind = in_use.partition(":")
    pair = f"{number}:finetuned", in_use
    unmerged = [change for change in comparisons if (change.model, change.against) == pair]
    gains = {change.metric: change for change in unmerged if change.set == judged_on}
    if kind != "merged" or direction(gains.values()) is not Direction.BETTER:
        return []
    for old_region in ("retain", "agreement"):
        kept = direction(change for change in unmerged if change.set == old_region)
        if kept in (Direction.WORSE, Direction.MIXED):
            return []
    figures = ", ".join(
        f"{name} {gains[metric].change:+.3f}"
        for metric, name in HEADLINE_METRICS.items()
        if metric in gains
    )
    return [
        f"Round {number}'s unmerged model is clearly better on {judged_on} ({figures}), and "
        "nothing shows that the merge kept more of the old region. To work with it: "
        f"`alearn use {number}:finetuned`."
    ]
