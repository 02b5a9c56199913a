"""Counts what an annotator did to the offered fields. All coordinates here are pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from alearn.gestures.drawing import Region
from alearn.gestures.editing import EditState, edit_state
from connectors.geometry import repaired

KEPT_IOU = 0.95
"""An outline counts as kept from this IoU on, so that a neighbour may overlap it slightly."""
MIN_SOLIDITY_RATIO = 0.8
"""What is left of an outline is suspect if its solidity fell below this share of the original."""


@dataclass(frozen=True)
class Corrections:
    """The counts of offered fields. A split or joined one is `edited`; the rest were deleted.

    `hollowed` counts the edited fields that became an L or a U when another was drawn over them.
    """

    offered: int
    kept: int
    edited: int
    hollowed: int = 0


def corrections(
    regions: Sequence[Region], offered: Sequence[Region], fields: Sequence[Polygon], size: int
) -> Corrections:
    """Count the corrections in an annotation, whose `regions` were resolved to `fields`."""
    ids = {region.id for region in offered if region.label == "field"}
    present = [region for region in regions if region.id in ids and region.label == "field"]
    changed = [
        region for region in regions if edit_state(region, offered) is not EditState.UNTOUCHED
    ]
    if not changed:
        return Corrections(len(ids), len(present), 0)
    shells = shapely.STRtree([Polygon(field.exterior) for field in fields])
    drawn = [_polygon(region, size) for region in changed if region.label == "field"]
    kept = 0
    hollowed = 0
    for outline in (_polygon(region, size) for region in present if region not in changed):
        near = shells.geometries[shells.query(outline)]
        if not outline.area or any(_iou(shell, outline) >= KEPT_IOU for shell in near):
            kept += 1
        else:
            hollowed += any(_is_hollow_remainder(shell, outline, drawn) for shell in near)
    return Corrections(len(ids), kept, len(present) - kept, hollowed)


def failed_cuts(regions: Sequence[Region], fields: Sequence[Polygon], size: int) -> list[Region]:
    """Return the cuts that divide nothing, since they lie inside fields and not along edges."""
    strokes = [region for region in regions if region.label == "cut" and len(region.points) > 1]
    if not strokes:
        return []
    inside = shapely.union_all([field.buffer(-0.1) for field in fields])
    all_fields = shapely.union_all(fields)
    lines = [LineString(np.array(stroke.points) / 100 * size) for stroke in strokes]
    return [
        stroke
        for stroke, line in zip(strokes, lines, strict=True)
        if (line & inside).length >= 0.9 * (line & all_fields).length
    ]


def _is_hollow_remainder(field: Polygon, outline: Geometry, drawn: list[Geometry]) -> bool:
    is_remainder = (field & outline).area >= KEPT_IOU * field.area
    is_overlapped = any(shape.intersects(outline) for shape in drawn)
    is_drawn = any(_iou(field, shape) > 0.5 for shape in drawn)
    is_hollow = _solidity(field) < MIN_SOLIDITY_RATIO * _solidity(outline)
    return is_remainder and is_overlapped and is_hollow and not is_drawn


def _polygon(region: Region, size: int) -> Geometry:
    ring = np.array(region.points) / 100 * size if len(region.points) >= 3 else None
    return repaired(Polygon(ring))


def _iou(one: Geometry, other: Geometry) -> float:
    shared = (one & other).area
    return float(shared / (one.area + other.area - shared))


def _solidity(shape: Geometry) -> float:
    return float(shape.area / shape.convex_hull.area)
