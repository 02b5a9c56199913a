"""Finds signs of an annotator's mistakes, so that the label can be checked again."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from shapely import Polygon

from alearn.gestures.corrections import Corrections, count_failed_cuts
from alearn.gestures.drawing import Drawing, Region
from alearn.gestures.editing import EditState, edit_state, relabelled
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
        return 'marked "no fields" with polygons left' if has_fields else None
    if not drawing.regions:
        share = agriculture()
        if math.isnan(share):
            return 'empty without "no fields"'
        return 'empty without "no fields" on farmland' if share >= MIN_AGRICULTURE else None
    handled = [edit_state(region, offered) for region in drawing.regions]
    is_unchanged = handled == [EditState.UNTOUCHED] * len(offered)
    if is_unchanged and seconds is not None and seconds < HASTY_SECONDS:
        return f"accepted unchanged in {seconds:.0f} s"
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
        yield "an outline crosses itself hundreds of times, so all that it encloses is used"
    if corrected.hollowed:
        yield "a field drawn over an outline leaves an L-shaped part of it as a field"
    if count_failed_cuts(drawing.regions, fields, size):
        yield "a cut divides nothing, since it crosses no field from side to side"
    labels = {region.label for region in relabelled(drawing.regions, offered)}
    for stray in sorted(labels - {"unsure"}):
        yield f"an offered field was relabelled {stray}, perhaps by a stray key"
    for region in sorted(drawing.ignored):
        yield f"a region is left out, because its tool or its label cannot be used: {region}"
    if drawing.has_prompts:
        yield "a proposed outline was neither accepted nor refused, and is not saved"
