"""What became of the fields that an annotator was offered. All coordinates here are pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from alearn.labels.editing import Handling, handling
from connectors.geometry import repaired
from connectors.label_studio.tasks import Region

SAME = 0.95
"""An outline is kept if a field has this IoU with it, so that a neighbour may graze it."""

HOLLOWED = 0.8
"""A remainder is suspect if it fills its convex hull less than this share as well as it did."""


@dataclass(frozen=True)
class Corrections:
    """Counts of offered fields. One that was split or joined is `edited`; the rest were deleted.

    `hollowed` are those of the edited that a field drawn over them left as an L or a U.
    """

    offered: int
    kept: int
    edited: int
    hollowed: int = 0


def corrections(
    regions: Sequence[Region], offered: Sequence[Region], fields: Sequence[Polygon], size: int
) -> Corrections:
    """`fields` are what the annotation's `regions` were resolved to."""
    ids = {region.id for region in offered if region.label == "field"}
    present = [region for region in regions if region.id in ids and region.label == "field"]
    worked = [region for region in regions if handling(region, offered) is not Handling.UNTOUCHED]
    if not worked:
        return Corrections(len(ids), len(present), 0)
    shells = shapely.STRtree([Polygon(field.exterior) for field in fields])
    drawn = [_shape(region, size) for region in worked if region.label == "field"]
    kept = 0
    hollowed = 0
    for outline in (_shape(region, size) for region in present if region not in worked):
        near = shells.geometries[shells.query(outline)]
        if any(_iou(shell, outline) >= SAME for shell in near):
            kept += 1
        else:
            hollowed += any(_is_hollow_remainder(shell, outline, drawn) for shell in near)
    return Corrections(len(ids), kept, len(present) - kept, hollowed)


def idle_cuts(regions: Sequence[Region], fields: Sequence[Polygon], size: int) -> int:
    """How many cuts divide nothing: they lie mostly inside fields, and not along their edges."""
    strokes = [region.points for region in regions if region.label == "cut"]
    if not strokes:
        return 0
    inside = shapely.union_all([field.buffer(-0.1) for field in fields])
    farmed = shapely.union_all(fields)
    lines = [LineString(np.array(points) / 100 * size) for points in strokes if len(points) > 1]
    return sum((line & inside).length >= 0.9 * (line & farmed).length for line in lines)


def _is_hollow_remainder(field: Polygon, outline: Geometry, drawn: list[Geometry]) -> bool:
    is_remainder = (field & outline).area >= SAME * field.area
    is_carved = any(shape.intersects(outline) for shape in drawn)
    is_drawn = any(_iou(field, shape) > 0.5 for shape in drawn)
    is_hollow = _solidity(field) < HOLLOWED * _solidity(outline)
    return is_remainder and is_carved and is_hollow and not is_drawn


def _shape(region: Region, size: int) -> Geometry:
    ring = np.array(region.points) / 100 * size if len(region.points) >= 3 else None
    return repaired(Polygon(ring))


def _iou(one: Geometry, other: Geometry) -> float:
    shared = (one & other).area
    return float(shared / (one.area + other.area - shared))


def _solidity(shape: Geometry) -> float:
    return float(shape.area / shape.convex_hull.area)
