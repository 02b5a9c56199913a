"""Splits fields along strokes. All coordinates here are pixels."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry, LineString, Point, Polygon

from alearn.gestures.shapes import PRECISION, SLIVER, grown, rounded
from alearn.labels.outlines import polygons_of

MAX_EXTENSION = 3.0
"""A stroke that ends within this distance of an outline or another stroke is extended to it."""


def cut(fields: Sequence[Polygon], strokes: Sequence[LineString]) -> list[Polygon]:
    """Split the fields wherever the strokes, alone or together, cross one from side to side."""
    lines = [
        _extended(stroke, [*shapely.boundary(fields), *strokes[:index], *strokes[index + 1 :]])
        for index, stroke in enumerate(strokes)
    ]
    return [piece for field in fields for piece in _split(field, lines)]


def _extended(stroke: LineString, lines: list[Geometry]) -> LineString:
    """Return the stroke with each end extended to the line just ahead of it."""
    near = shapely.union_all([line for line in lines if line.dwithin(stroke, MAX_EXTENSION)])
    points = list(stroke.coords)
    start = _move_end(points[1], points[0], near)
    end = _move_end(points[-2], points[-1], near)
    return LineString([start, *points[1:-1], end])


def _move_end(before: Sequence[float], end: Sequence[float], lines: Geometry) -> Sequence[float]:
    """Move an end just past the nearest line. If it has just crossed one, it skips the next."""
    heading = np.subtract(end, before) / Point(before).distance(Point(end))
    crossings = LineString([end - MAX_EXTENSION * heading, end + MAX_EXTENSION * heading]) & lines
    distances = (shapely.get_coordinates(crossings) - end) @ heading
    nearest = min(distances, key=abs, default=0)
    return list(end + (max(nearest, 0) + 0.05) * heading)


def _split(field: Polygon, lines: Sequence[LineString]) -> list[Polygon]:
    crossing = [line for line in lines if line.intersects(field)]
    if not crossing:
        return [field]
    network = shapely.union_all([field.boundary, *crossing], grid_size=PRECISION)
    faces = polygons_of([shapely.polygonize([network])])
    pieces = [rounded(face) for face in faces if field.contains(face.point_on_surface())]
    return _merge_slivers(polygons_of(pieces)) if len(pieces) > 1 else [field]


def _merge_slivers(pieces: list[Polygon]) -> list[Polygon]:
    """Merge each sliver that a stroke cut off an edge or a corner back into its field."""
    slivers = [piece for piece in pieces if grown(piece, -SLIVER / 2).is_empty]
    kept = [piece for piece in pieces if piece not in slivers]
    if not kept:
        return polygons_of([shapely.union_all(pieces)])
    for sliver in slivers:
        shared = [(sliver.boundary & piece.boundary).length for piece in kept]
        owner = int(np.argmax(shared))
        kept[owner] |= sliver
    return [max(polygons_of([piece]), key=lambda part: part.area) for piece in kept]
