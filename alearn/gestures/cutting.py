"""Splits fields along strokes. All coordinates here are pixels."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import LineString, Point, Polygon

from alearn.gestures.shapes import PRECISION, SLIVER, grown, rounded
from alearn.labels.outlines import polygons_of

MAX_EXTENSION = 3.0
"""A stroke that ends within this distance of an outline or another stroke is extended to it."""

Vector = NDArray[np.float64]
Lines = NDArray[np.object_]


def cut(fields: Sequence[Polygon], strokes: Sequence[LineString], frame: Polygon) -> list[Polygon]:
    """Split the fields wherever the strokes, alone or together, cross one from side to side.

    `frame` is the square to be labelled. A stroke that reaches it has crossed its field.
    """
    outlines = shapely.boundary(np.array(fields, object))
    lines = []
    for index, stroke in enumerate(strokes):
        others = np.array([*outlines, *strokes[:index], *strokes[index + 1 :]], object)
        points = np.array(stroke.coords)
        for end, before in ((0, 1), (-1, -2)):
            heading = np.subtract(stroke.coords[end], stroke.coords[before])
            heading /= np.hypot(*heading)
            points[end] += (
                _extension(points[end], heading, others, fields, frame) + 0.05
            ) * heading
        lines.append(LineString(points))
    return [piece for field in fields for piece in _split(field, lines)]


def _extension(
    end: Vector, heading: Vector, lines: Lines, fields: Sequence[Polygon], frame: Polygon
) -> float:
    """Return how far to extend a stroke: to the nearest line, unless it has just crossed one."""
    if near := _crossings(end, heading, lines, -MAX_EXTENSION, MAX_EXTENSION):
        return max(min(near, key=abs), 0)
    is_at_frame = not frame.contains(Point(end + MAX_EXTENSION * heading))
    if is_at_frame and any(field.contains(Point(end)) for field in fields):
        return min(_crossings(end, heading, lines, 0, frame.length), default=0)
    return 0


def _crossings(
    end: Vector, heading: Vector, lines: Lines, start: float, stop: float
) -> list[float]:
    """Return the distances from `end`, between `start` and `stop`, at which lines are crossed."""
    ray = LineString([end + start * heading, end + stop * heading])
    crossed = shapely.intersection(ray, lines[shapely.intersects(ray, lines)])
    return sorted((shapely.get_coordinates(crossed) - end) @ heading)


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
