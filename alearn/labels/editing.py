"""What an annotator meant. Label Studio has only single rings, so gestures stand for the rest.

- A `field` drawn over another carves itself out of it.
- A `not_field` cuts a hole, and spares any field that lies within it.
- A `join` across several fields makes them one.
- `unsure` is unknown ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations

import numpy as np
import shapely
from shapely import Geometry, Polygon

from alearn.chips.chip import Grid
from alearn.labels.outlines import Outlines, polygons_of
from connectors.label_studio.tasks import Region

SNAP = 0.006
"""A vertex placed within this share of the chip's width from the frame was meant to be on it."""

SLIVER = 1.5
"""What a carving leaves is dropped if it is nowhere wider than this many pixels."""

PRECISION = 2**-12
"""Shapes are rounded to this share of a pixel, which keeps overlays of any scribble valid."""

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


def to_regions(fields: Sequence[Polygon], size: int) -> list[Region]:
    """Fields in pixels as rings to offer. A hole that no field fills becomes a `not_field`."""
    rings = [("field", field.exterior) for field in fields]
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


def resolve(
    regions: Sequence[Region], offered: Sequence[Region], grid: Grid, min_pixels: float
) -> Outlines:
    """The fields and unknown ground that an annotation's regions stand for."""
    ours = {vertex for region in offered for vertex in _vertices(region)}
    shapes = [
        _Shape(region.label, handling(region, offered), _geometry(region, ours, grid.size))
        for region in regions
        if len(region.points) >= 3
    ]
    by_label = {
        label: [shape for shape in shapes if shape.label == label and shape.geometry.area > 0]
        for label in ("field", "not_field", "join", "unsure")
    }
    fields = _carve(by_label["field"], by_label["not_field"], min_pixels)
    for join in by_label["join"]:
        fields = _join(fields, join.geometry)
    unknown = polygons_of(shape.geometry for shape in by_label["unsure"])
    return Outlines(tuple(map(grid.to_ground, fields)), tuple(map(grid.to_ground, unknown)))


def _vertices(region: Region) -> list[tuple[float, ...]]:
    """Rounded, so that each is known again after a trip through the editor."""
    return [tuple(point) for point in np.round(region.points, 3).tolist()]


def _geometry(region: Region, ours: set[tuple[float, ...]], size: int) -> Geometry:
    """The region in pixels, repaired. Only vertices that the annotator placed are snapped."""
    points = np.array(region.points) / 100
    placed = np.array([[vertex not in ours] for vertex in _vertices(region)])
    points[placed & (points < SNAP)] = 0
    points[placed & (points > 1 - SNAP)] = 1
    return _rounded(Polygon(points * size))


def _rounded(shape: Geometry) -> Geometry:
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    return shapely.set_precision(valid, PRECISION)


def _grown(shape: Geometry, *distances: float) -> Geometry:
    """Buffered by each distance in turn, with its corners kept square."""
    shape = shapely.set_precision(shape, 0)
    for distance in distances:
        shape = shape.buffer(distance, join_style="mitre")
    return _rounded(shape)


def _carve(fields: list[_Shape], holes: list[_Shape], min_pixels: float) -> list[Polygon]:
    tree = shapely.STRtree([field.geometry for field in fields])
    carved = []
    for index, field in enumerate(fields):
        near = tree.query(field.geometry, predicate="intersects")
        near = near[near != index]
        near = near[~shapely.touches(field.geometry, tree.geometries[near])]  # as most only do
        cuts = [fields[i] for i in near if _wins(fields[i], field, i > index)]
        cuts += [hole for hole in holes if _cuts(hole, field)]
        carved += _remainder(field.geometry, cuts, min_pixels)
    return carved


def _remainder(field: Geometry, cuts: list[_Shape], min_pixels: float) -> list[Polygon]:
    """What the cuts leave, less the thin rim that an inexact tracing leaves along old edges."""
    cuts = [cut for cut in cuts if (cut.geometry & field).area > 0.05]
    if not cuts:
        return polygons_of([field])
    taken = shapely.union_all([cut.geometry for cut in cuts])
    rest = field - taken
    if all(cut.label == "not_field" and field.contains(cut.geometry) for cut in cuts):
        return polygons_of([rest])
    body = _grown(rest, -SLIVER / 2, SLIVER / 2)
    thin = polygons_of([rest - _grown(body, 2 * PRECISION)])
    rims = shapely.MultiPolygon([part for part in thin if part.dwithin(taken, 0.1)])
    parts = polygons_of([rest - _grown(rims, 2 * PRECISION)])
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


def _cuts(hole: _Shape, field: _Shape) -> bool:
    """A hole spares islands. An offered one also yields to a field that was drawn to fill it."""
    if not hole.geometry.intersects(field.geometry):
        return False
    if hole.handling == Handling.UNTOUCHED and field.handling == Handling.DRAWN:
        return bool((hole.geometry & field.geometry).area < field.geometry.area / 2)
    rubbed_out = hole.handling == Handling.DRAWN and field.handling == Handling.UNTOUCHED
    return rubbed_out or not _within(field, hole)


def _within(inner: _Shape, outer: _Shape) -> bool:
    return bool((inner.geometry & outer.geometry).area > 0.95 * inner.geometry.area)


def _join(fields: list[Polygon], join: Geometry) -> list[Polygon]:
    crossed = [(field & join).area > 1e-3 for field in fields]
    if sum(crossed) < 2:
        return fields
    others = [field for field, hit in zip(fields, crossed, strict=True) if not hit]
    joined = [field for field, hit in zip(fields, crossed, strict=True) if hit]
    parts = shapely.union_all(joined)
    whole = shapely.union_all([parts, *_gaps(joined, join)])
    if len(polygons_of([whole])) > 1:  # a wider gap is bridged only where the join was drawn
        whole |= join & parts.convex_hull
    whole = _rounded(whole.simplify(1e-3)) - shapely.union_all(others)
    return others + [part for part in polygons_of([whole]) if (part & parts).area > 1e-3]


def _gaps(fields: list[Polygon], join: Geometry) -> list[Polygon]:
    """The narrow ground between two of the fields, where the join crosses it."""
    parts = shapely.union_all(fields)
    narrow = _grown(parts, GAP / 2, -GAP / 2) - parts
    reaches = [_grown(field, GAP) for field in fields]
    shared = polygons_of(one & other for one, other in combinations(reaches, 2))
    gaps = polygons_of([narrow & _rounded(shapely.union_all(shared))])
    return [gap for gap in gaps if gap.intersects(join)]
