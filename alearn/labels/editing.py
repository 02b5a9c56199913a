"""What an annotator meant. Label Studio has only single rings, so gestures stand for the rest.

- A `field` drawn over another carves itself out of it.
- A `not_field` cuts a hole, and spares any field that lies within it.
- A `join` across several fields makes them one.
- A `cut` splits the fields that it crosses. Its way back to the first point is no part of it.
- `unsure` is unknown ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import combinations, groupby

import numpy as np
import shapely
from shapely import Geometry, LineString, Polygon

from alearn.chips.chip import Grid
from alearn.labels.cutting import cut
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.shapes import PRECISION, SLIVER, gaps_between, grown, rounded, without_holes
from alearn.labels.snapping import snapped, without_slivers
from connectors.label_studio.tasks import Region

GAP = 3
"""A join closes a gap that it crosses along its whole length, if no wider than this in pixels."""


class Handling(IntEnum):
    """Where fields overlap, the one that the annotator did most to keeps the ground."""

    UNTOUCHED = 0
    EDITED = 1
    DRAWN = 2


@dataclass(frozen=True)
class _Shape:
    label: str
    handling: Handling
    geometry: Geometry


def to_regions(
    fields: Sequence[Polygon], size: int, unknown: Sequence[Polygon] = ()
) -> list[Region]:
    """Shapes in pixels as rings to offer. A hole that no field fills becomes a `not_field`."""
    rings = [("field", field.exterior) for field in fields]
    rings += [("unsure", part.exterior) for area in unknown for part in without_holes(area)]
    holes = [Polygon(ring) for field in fields for ring in field.interiors]
    farmed = shapely.union_all(fields) if holes else None
    rings += [("not_field", hole.exterior) for hole in holes if (hole - farmed).area > 0.5]
    return [
        Region(f"p{number}", label, (np.array(ring.coords[:-1]) / size * 100).round(4).tolist())
        for number, (label, ring) in enumerate(rings)
    ]


def handling(region: Region, offered: Sequence[Region]) -> Handling:
    """Judged by geometry: Label Studio's `origin` stays "prediction" after vertices are moved."""
    original = next((offer for offer in offered if offer.id == region.id), None)
    if original is None:
        return Handling.DRAWN
    same = original == region or (
        original.label == region.label
        and len(original.points) == len(region.points)
        and np.allclose(original.points, region.points, rtol=0, atol=1e-3)
    )
    return Handling.UNTOUCHED if same else Handling.EDITED


def relabelled(regions: Sequence[Region], offered: Sequence[Region]) -> list[Region]:
    """The offered fields that have another label now. A label's key does that to a selected one."""
    fields = {offer.id for offer in offered if offer.label == "field"}
    return [region for region in regions if region.id in fields and region.label != "field"]


def resolve(
    regions: Sequence[Region], offered: Sequence[Region], grid: Grid, min_pixels: float
) -> Outlines:
    """The fields and unknown ground that an annotation's regions stand for, within the frame."""
    shapes = _shapes(regions, offered, grid.size)
    carved = _carve(shapes, min_pixels, grid.size)
    fields: list[Polygon] = []
    # A cut or a join acts only on the fields that were there when it was drawn.
    in_order = [
        index for index, shape in enumerate(shapes) if shape.label in ("field", "cut", "join")
    ]
    for label, indexes in groupby(in_order, lambda index: shapes[index].label):
        if label == "field":
            fields += [part for index in indexes for part in carved.pop(index)]
        elif label == "cut":
            fields = cut(fields, [shapes[index].geometry for index in indexes])
        else:
            later = [part for parts in carved.values() for part in parts]
            for index in indexes:
                fields = _join(fields, shapes[index].geometry, later)
    unknown = polygons_of(shape.geometry for shape in shapes if shape.label == "unsure")
    return Outlines(
        tuple(polygons_of(map(grid.to_ground, fields))),
        tuple(polygons_of(map(grid.to_ground, unknown))),
    )


def _shapes(regions: Sequence[Region], offered: Sequence[Region], size: int) -> list[_Shape]:
    """The regions in pixels, repaired. What the annotator placed snaps to what was there before."""
    slips = [region for region in relabelled(regions, offered) if region.label in ("cut", "join")]
    meant = [replace(region, label="field") if region in slips else region for region in regions]
    handled = [(handling(region, offered), region) for region in meant if len(region.points) >= 3]
    is_worked = any(how is not Handling.UNTOUCHED for how, _ in handled)
    ours = {vertex for region in offered if is_worked for vertex in _vertices(region)}
    frame = shapely.box(0, 0, size, size)
    shapes: list[_Shape] = []
    for how, region in sorted(handled, key=lambda pair: pair[0]):
        ring = np.array(region.points) / 100 * size
        if region.label == "cut":
            stroke = shapely.remove_repeated_points(LineString(ring), 0.01)
            if stroke.length > 0.01:
                shapes.append(_Shape("cut", how, stroke))
            continue
        if how is Handling.UNTOUCHED:
            geometry = rounded(Polygon(ring))
        else:
            placed = np.array([vertex not in ours for vertex in _vertices(region)])
            fields = [shape.geometry for shape in shapes if shape.label == "field"]
            ring = snapped(ring, placed, fields if region.label == "field" else [], size)
            geometry = rounded(shapely.MultiPolygon(polygons_of([rounded(Polygon(ring)) & frame])))
        if geometry.area > 0:
            shapes.append(_Shape(region.label, how, geometry))
    return shapes


def _vertices(region: Region) -> list[tuple[float, ...]]:
    """Rounded, so that each is known again after a trip through the editor."""
    return [tuple(point) for point in np.round(region.points, 3).tolist()]


def _carve(shapes: list[_Shape], min_pixels: float, size: int) -> dict[int, list[Polygon]]:
    """What is left of each field, by its index, once overlaps, holes and slivers are settled."""
    fields = {index: shape for index, shape in enumerate(shapes) if shape.label == "field"}
    holes = [shape for shape in shapes if shape.label == "not_field"]
    tree = shapely.STRtree([shape.geometry for shape in shapes])
    carved = {}
    for index, field in fields.items():
        near = tree.query(field.geometry, predicate="intersects")
        near = near[near != index]
        near = near[~shapely.touches(field.geometry, tree.geometries[near])]  # as most only do
        takers = [fields[i] for i in near if i in fields and _wins(fields[i], field, i > index)]
        takers += [hole for hole in holes if _pierces(hole, field)]
        carved[index] = _remainder(field.geometry, takers, min_pixels)
    hollow = shapely.union_all([hole.geometry for hole in holes])
    for index in (index for index in fields if fields[index].handling is not Handling.UNTOUCHED):
        for position, part in enumerate(carved[index]):
            others = [other for parts in carved.values() for other in parts if other is not part]
            carved[index][position] = without_slivers(part, others, hollow, size)
    return carved


def _remainder(field: Geometry, takers: list[_Shape], min_pixels: float) -> list[Polygon]:
    """What the takers leave, less the thin rim that an inexact tracing leaves along old edges."""
    takers = [taker for taker in takers if (taker.geometry & field).area > 0.05]
    if not takers:
        return [field] if isinstance(field, Polygon) else polygons_of([field])
    taken = shapely.union_all([taker.geometry for taker in takers])
    rest = field - taken
    if all(taker.label == "not_field" and field.contains(taker.geometry) for taker in takers):
        return polygons_of([rest])
    body = grown(rest, -SLIVER / 2, SLIVER / 2)
    thin = polygons_of([rest - grown(body, 2 * PRECISION)])
    rims = shapely.MultiPolygon([part for part in thin if part.dwithin(taken, 0.1)])
    parts = polygons_of([rest - grown(rims, 2 * PRECISION)])
    floor = min(min_pixels, field.area / 2)
    return [part for part in parts if part.area >= floor and (part & body).area > 0]


def _wins(other: _Shape, field: _Shape, is_later: bool) -> bool:
    """Whether `other` keeps the ground that it shares with `field`."""
    offered = Handling.DRAWN not in (other.handling, field.handling)
    enclave = offered and (_within(other, field) or _within(field, other))
    if other.handling != field.handling and not enclave:
        return other.handling > field.handling
    if other.geometry.area == field.geometry.area:
        return is_later
    return bool(other.geometry.area < field.geometry.area)


def _pierces(hole: _Shape, field: _Shape) -> bool:
    """A hole spares islands. An offered one also yields to a field that was drawn to fill it."""
    if not hole.geometry.intersects(field.geometry):
        return False
    if hole.handling == Handling.UNTOUCHED and field.handling == Handling.DRAWN:
        return bool((hole.geometry & field.geometry).area < field.geometry.area / 2)
    rubbed_out = hole.handling == Handling.DRAWN and field.handling == Handling.UNTOUCHED
    return rubbed_out or not _within(field, hole)


def _within(inner: _Shape, outer: _Shape) -> bool:
    return bool((inner.geometry & outer.geometry).area > 0.95 * inner.geometry.area)


def _join(fields: list[Polygon], join: Geometry, later: list[Polygon]) -> list[Polygon]:
    """The fields, with those that it crosses made one. It takes no ground from `later` ones."""
    crossed = [(field & join).area > 1e-3 for field in fields]
    if sum(crossed) < 2:
        return fields
    others = [field for field, hit in zip(fields, crossed, strict=True) if not hit]
    joined = [field for field, hit in zip(fields, crossed, strict=True) if hit]
    parts = shapely.union_all(joined)
    gaps = gaps_between(combinations(joined, 2), GAP)
    whole = shapely.union_all([parts, *(gap for gap in gaps if gap.intersects(join))])
    if len(polygons_of([whole])) > 1:  # a wider gap is bridged only where the join was drawn
        whole |= join & parts.convex_hull
    whole = rounded(whole.simplify(1e-3)) - shapely.union_all(others + later)
    return others + [part for part in polygons_of([whole]) if (part & parts).area > 1e-3]
