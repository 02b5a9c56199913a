"""Turns regions into outlines. Label Studio has only single rings, so gestures do the rest.

- A `field` drawn over another is subtracted from it.
- A `not_field` cuts a hole, and keeps any field that lies within it.
- A `cut` splits the fields that it crosses. Its closing segment is ignored.
- A `join` merges the fields, or the pieces of cut fields, that it touches.
- `unsure` marks an unknown area.

They are applied in that order. The order in which they were drawn has no effect, because the
annotator cannot see it and undoing changes it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import combinations

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from alearn.gestures.cutting import cut
from alearn.gestures.drawing import Region
from alearn.gestures.shapes import PRECISION, SLIVER, gaps_between, grown, rounded, without_holes
from alearn.gestures.snapping import snapped, without_slivers
from alearn.imagery.chip import Grid
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.patches import Patch

MAX_JOIN_GAP = 3
"""A join closes the whole length of a gap that it crosses, up to this width in pixels."""


class EditState(IntEnum):
    """How much an annotator changed a region. Where fields overlap, the higher value wins."""

    UNTOUCHED = 0
    EDITED = 1
    DRAWN = 2


@dataclass(frozen=True)
class _Gesture:
    label: str
    edit_state: EditState
    geometry: Geometry


def to_regions(
    fields: Sequence[Polygon], size: int, unknown: Sequence[Polygon] = ()
) -> list[Region]:
    """Convert polygons in pixels to regions. A hole that no field fills becomes a `not_field`."""
    rings = [("field", field.exterior) for field in fields]
    rings += [("unsure", part.exterior) for area in unknown for part in without_holes(area)]
    holes = [Polygon(ring) for field in fields for ring in field.interiors]
    all_fields = shapely.union_all(fields) if holes else None
    rings += [("not_field", hole.exterior) for hole in holes if (hole - all_fields).area > 0.5]
    return [
        Region(f"p{number}", label, (np.array(ring.coords[:-1]) / size * 100).round(4).tolist())
        for number, (label, ring) in enumerate(rings)
    ]


def is_offered(region: Region) -> bool:
    """Return whether a region has an id that `to_regions` gives, and was not drawn in the task."""
    return re.fullmatch(r"p\d+", region.id) is not None


def edit_state(region: Region, offered: Sequence[Region]) -> EditState:
    """Compare a region with its offer, since Label Studio's `origin` ignores moved vertices."""
    original = next((offer for offer in offered if offer.id == region.id), None)
    if original is None:
        return EditState.DRAWN
    same = original == region or (
        original.label == region.label
        and len(original.points) == len(region.points)
        and np.allclose(original.points, region.points, rtol=0, atol=1e-3)
    )
    return EditState.UNTOUCHED if same else EditState.EDITED


def relabelled(regions: Sequence[Region], offered: Sequence[Region]) -> list[Region]:
    """Return the offered fields that now have another label, as after a stray hotkey."""
    fields = {offer.id for offer in offered if offer.label == "field"}
    return [region for region in regions if region.id in fields and region.label != "field"]


def resolve(
    regions: Sequence[Region],
    offered: Sequence[Region],
    grid: Grid,
    min_pixels: float,
    patch: Patch | None = None,
) -> Outlines:
    """Apply an annotation's gestures, and return the fields and unknown areas in the chip."""
    gestures = _gestures(regions, offered, grid.size)

    def shapes(label: str) -> list[Geometry]:
        return [gesture.geometry for gesture in gestures if gesture.label == label]

    frame = (patch or Patch(0, 0, grid.size)).square
    fields = cut(_fix_overlaps(gestures, min_pixels, grid.size), shapes("cut"), frame)
    for join in shapes("join"):
        fields = _join(fields, join)
    return Outlines(
        tuple(polygons_of(map(grid.to_crs, fields))),
        tuple(polygons_of(map(grid.to_crs, polygons_of(shapes("unsure"))))),
    )


def _gestures(regions: Sequence[Region], offered: Sequence[Region], size: int) -> list[_Gesture]:
    """Return the repaired regions in pixels. A placed vertex snaps to fields that sort first."""
    stray = [region for region in relabelled(regions, offered) if region.label in ("cut", "join")]
    fixed = [replace(region, label="field") if region in stray else region for region in regions]
    handled = [(edit_state(region, offered), region) for region in fixed if len(region.points) >= 3]
    is_changed = any(how is not EditState.UNTOUCHED for how, _ in handled)
    offered_vertices = {vertex for region in offered if is_changed for vertex in _vertices(region)}
    frame = shapely.box(0, 0, size, size)
    gestures: list[_Gesture] = []
    for how, region in sorted(handled, key=lambda pair: _sort_key(*pair)):
        ring = np.array(region.points) / 100 * size
        if region.label == "cut":
            stroke = shapely.remove_repeated_points(LineString(ring), 0.01)
            if stroke.length > 0.01:
                gestures.append(_Gesture("cut", how, stroke))
            continue
        if how is EditState.UNTOUCHED:
            geometry = rounded(Polygon(ring))
        else:
            placed = np.array([vertex not in offered_vertices for vertex in _vertices(region)])
            fields = [gesture.geometry for gesture in gestures if gesture.label == "field"]
            ring = snapped(ring, placed, fields if region.label == "field" else [], size)
            geometry = rounded(shapely.MultiPolygon(polygons_of([rounded(Polygon(ring)) & frame])))
        if geometry.area > 0:
            gestures.append(_Gesture(region.label, how, geometry))
    return gestures


def _sort_key(how: EditState, region: Region) -> tuple[object, ...]:
    """Return an order that depends on the shapes alone: the least changed, then the largest."""
    ring = Polygon(region.points).normalize()
    return how, -round(ring.area, 6), region.label, list(ring.exterior.coords), region.points


def _vertices(region: Region) -> list[tuple[float, ...]]:
    """Return the vertices rounded, so that they compare equal after the editor has saved them."""
    return [tuple(point) for point in np.round(region.points, 3).tolist()]


def _fix_overlaps(gestures: list[_Gesture], min_pixels: float, size: int) -> list[Polygon]:
    """Return what is left of the fields after overlaps, holes and slivers."""
    fields = {index: gesture for index, gesture in enumerate(gestures) if gesture.label == "field"}
    holes = [gesture for gesture in gestures if gesture.label == "not_field"]
    tree = shapely.STRtree([gesture.geometry for gesture in gestures])
    remaining = {}
    for index, field in fields.items():
        near = tree.query(field.geometry, predicate="intersects")
        near = near[near != index]
        near = near[~shapely.touches(field.geometry, tree.geometries[near])]  # as most only do
        covering = [fields[i] for i in near if i in fields and _wins(fields[i], field, i > index)]
        covering += [hole for hole in holes if _cuts_hole(hole, field)]
        remaining[index] = _remainder(field.geometry, covering, min_pixels)
    all_holes = shapely.union_all([hole.geometry for hole in holes])
    for index in (index for index in fields if fields[index].edit_state is not EditState.UNTOUCHED):
        for position, part in enumerate(remaining[index]):
            others = [other for parts in remaining.values() for other in parts if other is not part]
            remaining[index][position] = without_slivers(part, others, all_holes, size)
    return [part for parts in remaining.values() for part in parts]


def _remainder(field: Geometry, covering: list[_Gesture], min_pixels: float) -> list[Polygon]:
    """Subtract regions from a field, and drop the thin rim that inexact drawing leaves."""
    covering = [other for other in covering if (other.geometry & field).area > 0.05]
    if not covering:
        return [field] if isinstance(field, Polygon) else polygons_of([field])
    taken = shapely.union_all([other.geometry for other in covering])
    rest = field - taken
    if all(other.label == "not_field" and field.contains(other.geometry) for other in covering):
        return polygons_of([rest])
    body = grown(rest, -SLIVER / 2, SLIVER / 2)
    thin = polygons_of([rest - grown(body, 2 * PRECISION)])
    rims = shapely.MultiPolygon([part for part in thin if part.dwithin(taken, 0.1)])
    parts = polygons_of([rest - grown(rims, 2 * PRECISION)])
    floor = min(min_pixels, field.area / 2)
    return [part for part in parts if part.area >= floor and (part & body).area > 0]


def _wins(other: _Gesture, field: _Gesture, is_later: bool) -> bool:
    """Return whether `other` keeps the area that it shares with `field`."""
    offered = EditState.DRAWN not in (other.edit_state, field.edit_state)
    is_nested = offered and (_within(other, field) or _within(field, other))
    if other.edit_state != field.edit_state and not is_nested:
        return other.edit_state > field.edit_state
    if other.geometry.area == field.geometry.area:
        return is_later
    return bool(other.geometry.area < field.geometry.area)


def _cuts_hole(hole: _Gesture, field: _Gesture) -> bool:
    """Return whether a hole cuts a field. Islands stay, as do fields drawn in an offered hole."""
    if not hole.geometry.intersects(field.geometry):
        return False
    if hole.edit_state == EditState.UNTOUCHED and field.edit_state == EditState.DRAWN:
        return bool((hole.geometry & field.geometry).area < field.geometry.area / 2)
    is_erased = hole.edit_state == EditState.DRAWN and field.edit_state == EditState.UNTOUCHED
    return is_erased or not _within(field, hole)


def _within(inner: _Gesture, outer: _Gesture) -> bool:
    return bool((inner.geometry & outer.geometry).area > 0.95 * inner.geometry.area)


def _join(fields: list[Polygon], join: Geometry) -> list[Polygon]:
    """Merge the fields that a join crosses, without taking any area from the others."""
    crossed = [(field & join).area > 1e-3 for field in fields]
    if sum(crossed) < 2:
        return fields
    others = [field for field, hit in zip(fields, crossed, strict=True) if not hit]
    joined = [field for field, hit in zip(fields, crossed, strict=True) if hit]
    parts = shapely.union_all(joined)
    gaps = gaps_between(combinations(joined, 2), MAX_JOIN_GAP)
    whole = shapely.union_all([parts, *(gap for gap in gaps if gap.intersects(join))])
    if len(polygons_of([whole])) > 1:  # a wider gap is bridged only where the join was drawn
        whole |= join & parts.convex_hull
    whole = rounded(whole.simplify(1e-3)) - shapely.union_all(others)
    return others + [part for part in polygons_of([whole]) if (part & parts).area > 1e-3]
