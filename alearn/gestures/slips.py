"""Finds signs of an annotator's mistakes, so that the label can be checked again."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from shapely import Polygon

from alearn.gestures.corrections import Corrections, failed_cuts
from alearn.gestures.drawing import Drawing, Region
from alearn.gestures.editing import EditState, edit_state, relabelled
from alearn.gestures.messages import Reason
from connectors.geometry import tangled_indexes
from strategies.table import MIN_AGRICULTURE

HASTY_SECONDS = 10


def careless_submission(
    drawing: Drawing,
    offered: Sequence[Region],
    seconds: float | None,
    agriculture: Callable[[], float],
) -> str | None:
    """Return why a task seems to have been submitted without work, if it does.

    `agriculture` reads the chip's share of agriculture, which is needed only for an empty task.
    """
    if "no_fields" in drawing.statuses:
        has_fields = any(region.label == "field" for region in drawing.regions)
        return Reason.POLYGONS_LEFT() if has_fields else None
    if not drawing.regions:
        share = agriculture()
        if math.isnan(share):
            return Reason.EMPTY()
        return Reason.EMPTY_FARMLAND() if share >= MIN_AGRICULTURE else None
    handled = [edit_state(region, offered) for region in drawing.regions]
    is_unchanged = handled == [EditState.UNTOUCHED] * len(offered)
    if is_unchanged and seconds is not None and seconds < HASTY_SECONDS:
        return Reason.HASTY(round(seconds))
    return None


def failed_gestures(
    drawing: Drawing,
    offered: Sequence[Region],
    corrected: Corrections,
    fields: Sequence[Polygon],
    size: int,
) -> Iterator[str]:
    """Yield a reason for each gesture that probably did not do what the annotator intended."""
    rings = [Polygon(region.points) for region in drawing.regions if len(region.points) > 3]
    if tangled_indexes(np.array(rings, object)):
        yield Reason.TANGLED()
    if corrected.hollowed:
        yield Reason.REMNANT()
    if failed_cuts(drawing.regions, fields, size):
        yield Reason.FAILED_CUT()
    labels = {region.label for region in relabelled(drawing.regions, offered)}
    for stray in sorted(labels - {"unsure"}):
        yield Reason.RELABELLED(stray)
    for region in sorted(drawing.ignored):
        yield Reason.IGNORED(region)
    if drawing.has_prompts:
        yield Reason.UNANSWERED_PROPOSAL()
