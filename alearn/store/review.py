"""What a round's annotations say about the work: its cost, its agreement, and what to re-check."""

import math
from dataclasses import dataclass, field

from alearn.chips.chip import UNKNOWN
from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.labels.editing import Handling, handling
from alearn.results import Flag
from alearn.scoring.blocks import agriculture_share
from alearn.store.chips import Chips
from alearn.store.labels import annotations
from alearn.store.tables import Label, Pick, Round
from connectors.label_studio.address import project_link
from connectors.label_studio.tasks import Annotation, Region, parse_annotation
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


def offered_regions(pick: Pick) -> list[Region]:
    return [Region(**region) for region in pick.offered or ()]


def review(chips: Chips, round: Round) -> Review:
    result = Review(round.number)
    for pick, label in chips.store.picks(round.number):
        made = [
            a for a in annotations(chips.store.session, pick.chip_id) if a.round == round.number
        ]
        result.annotations += len(made)
        result.seconds += sum(each.seconds or 0 for each in made)
        if label is None or label.raw is None or label.round != round.number:
            continue
        if label.status != "labelled":
            continue
        annotation, offered = parse_annotation(label.raw), offered_regions(pick)
        handled = [handling(region, offered) for region in annotation.regions]
        result.offered += len(offered)
        result.kept += handled.count(Handling.UNTOUCHED)
        result.edited += handled.count(Handling.EDITED)
        unchanged = bool(offered) and handled == [Handling.UNTOUCHED] * len(offered)
        reasons = [_doubt(chips, label, annotation, unchanged)]
        if others := [a for a in made if a.status == "labelled" and a.annotator != label.annotator]:
            result.agreement.append(_agreement(chips, label, others[-1]))
            reasons.append(_disagreement(result.agreement[-1]))
        url = None
        if round.server and round.project_id:
            url = project_link(round.server, round.project_id, label.task_id)
        result.flags += [Flag(round.number, pick.chip_id, why, url) for why in reasons if why]
    return result


def _doubt(chips: Chips, label: Label, annotation: Annotation, unchanged: bool) -> str | None:
    has_fields = any(region.label == "field" for region in annotation.regions)
    if "no_fields" in annotation.statuses:
        return 'marked "no fields" with polygons left' if has_fields else None
    if not annotation.regions:
        share = agriculture_share(chips.read(label.chip_id, landcover=True))
        if math.isnan(share):
            return 'empty without "no fields"'
        return 'empty without "no fields" on farmland' if share >= MIN_AGRICULTURE else None
    if unchanged and label.seconds is not None and label.seconds < HASTY_SECONDS:
        return f"accepted unchanged in {label.seconds:.0f} s"
    return None


def _agreement(chips: Chips, one: Label, other: Label) -> Counts:
    first, second = chips.example(one), chips.example(other)
    first.truth[second.truth == UNKNOWN] = UNKNOWN
    return chips.protocol.count(first, second.truth)


def _disagreement(counts: Counts) -> str | None:
    metrics = estimate([counts])
    iou, f1 = metrics["pixel_iou"].value, metrics["object_f1"].value
    if iou < DISAGREEMENT or f1 < DISAGREEMENT:
        return f"two annotators disagree (pixel IoU {iou:.2f}, object F1 {f1:.2f})"
    return None
