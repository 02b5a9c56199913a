"""What annotations say about the work: its cost, its agreement, and what to look at again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.results import Flag
from connectors.label_studio.tasks import Annotation
from strategies.table import MIN_AGRICULTURE

HASTY_SECONDS = 10
DISAGREEMENT = 0.5
"""Two annotators disagree strongly if their pixel IoU or object F1 on a chip is below this."""


@dataclass
class Review:
    """`agreement` has counts for each chip with two annotators, taking one of them as the truth."""

    round: int
    seconds: float = 0.0
    annotations: int = 0
    offered: int = 0
    kept: int = 0
    edited: int = 0
    agreement: list[Counts] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)


def doubt(annotation: Annotation, unchanged: bool, agriculture: Callable[[], float]) -> str | None:
    """Why an annotation may be a slip, if it may. `agriculture` reads its chip's share of that."""
    has_fields = any(region.label == "field" for region in annotation.regions)
    if "no_fields" in annotation.statuses:
        return 'marked "no fields" with polygons left' if has_fields else None
    if not annotation.regions:
        share = agriculture()
        if math.isnan(share):
            return 'empty without "no fields"'
        return 'empty without "no fields" on farmland' if share >= MIN_AGRICULTURE else None
    if unchanged and annotation.seconds is not None and annotation.seconds < HASTY_SECONDS:
        return f"accepted unchanged in {annotation.seconds:.0f} s"
    return None


def disagreement(counts: Counts) -> str | None:
    """How two annotators differ on a chip, if it is by much."""
    metrics = estimate([counts])
    iou = metrics["pixel_iou"].value
    f1 = metrics["object_f1"].value
    if iou < DISAGREEMENT or f1 < DISAGREEMENT:
        return f"two annotators disagree (pixel IoU {iou:.2f}, object F1 {f1:.2f})"
    return None
