"""Splits fields along strokes. All coordinates here are pixels."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry, LineString, Point, Polygon

from alearn.labels.outlines import polygons_of
from alearn.labels.shapes import PRECISION, SLIVER, grown, rounded

REACH = 3.0
"""A stroke that stops this short of an outline, or of another stroke, was meant to reach it."""


def cut(fields: Sequence[Polygon], strokes: Sequence[LineString]) -> list[Polygon]:
    """The fields, split wherever the strokes cross one from side to side, alone or together."""
    lines = [
        _reaching(stroke, [*shapely.boundary(fields), *strokes[:index], *strokes[index + 1 :]])
        for index, stroke in enumerate(strokes)
    ]
    return [piece for field in fields for piece in _pieces(field, lines)]


def _reaching(stroke: LineString, lines: list[Geometry]) -> LineString:
    """The stroke, with each end run on to the line just ahead of it."""
    near = shapely.union_all([line for line in lines if line.dwithin(stroke, REACH)])
    points = list(stroke.coords)
    start = _run_on(points[1], points[0], near)
    end = _run_on(points[-2], points[-1], near)
    return LineString([start, *points[1:-1], end])


def _run_on(before: Sequence[float], end: Sequence[float], lines: Geometry) -> Sequence[float]:
    """An end that has only just crossed a line has arrived, and must not go on to the next."""
    heading = np.subtract(end, before) / Point(before).distance(Point(end))
    crossings = LineString([end - REACH * heading, end + REACH * heading]) & lines
    distances = (shapely.get_coordinates(crossings) - end) @ heading
    nearest = min(distances, key=abs, default=0)
    return list(end + (max(nearest, 0) + 0.05) * heading)


def _pieces(field: Polygon, lines: Sequence[LineString]) -> list[Polygon]:
    crossing = [line for line in lines if line.intersects(field)]
    if not crossing:
        return [field]
    network = shapely.union_all([field.boundary, *crossing], grid_size=PRECISION)
    faces = polygons_of([shapely.polygonize([network])])
    pieces = [rounded(face) for face in faces if field.contains(face.point_on_surface())]
    return _without_shavings(polygons_of(pieces)) if len(pieces) > 1 else [field]


def _without_shavings(pieces: list[Polygon]) -> list[Polygon]:
    """What a stroke shaves off, along an edge or across a corner, goes back to its field."""
    shavings = [piece for piece in pieces if grown(piece, -SLIVER / 2).is_empty]
    kept = [piece for piece in pieces if piece not in shavings]
    if not kept:
        return polygons_of([shapely.union_all(pieces)])
    for shaving in shavings:
        shared = [(shaving.boundary & piece.boundary).length for piece in kept]
        owner = int(np.argmax(shared))
        kept[owner] |= shaving
    return [max(polygons_of([piece]), key=lambda part: part.area) for piece in kept]
