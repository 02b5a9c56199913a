"""Snaps outlines that nearly meet. Distances are pixels of the chip, whatever the zoom."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Point, Polygon

from alearn.gestures.shapes import PRECISION, gaps_between, grown, rounded
from alearn.labels.outlines import polygons_of

Vertices = NDArray[np.float64]


def reach(size: int) -> float:
    """Return the snapping distance. It is shorter on small chips, whose pixels look larger."""
    return min(2, size / 50)


def snapped(
    ring: Vertices, placed: NDArray[np.bool_], neighbours: Sequence[Geometry], size: int
) -> Vertices:
    """Snap a ring's `placed` vertices to the chip's edge, or to a neighbour's corner or edge.

    A strip so narrow that snapping would flatten it stays as it was drawn.
    """
    edges = shapely.boundary(np.array(neighbours, object))
    moved = ring.copy()
    for index in np.flatnonzero(placed):
        vertex = _snap_to_neighbour(Point(ring[index]), edges, reach(size))
        moved[index] = _snap_to_chip_edge(vertex, size)
    is_flattened = rounded(Polygon(moved)).area < 0.5 * rounded(Polygon(ring)).area
    return ring if is_flattened else moved


def without_slivers(
    field: Polygon, others: Sequence[Polygon], holes: Geometry, size: int
) -> Polygon:
    """Extend a field over the narrow gaps to its neighbours, except where they are holes."""
    near = [other for other in others if other.dwithin(field, reach(size))]
    if not near:
        return field
    gaps = gaps_between([(field, other) for other in near], reach(size))
    slivers = [gap for gap in gaps if gap.area > 0.01 and (gap & holes).area < 0.01]
    if not slivers:
        return field
    seamless = grown(shapely.union_all([field, *slivers]), 2 * PRECISION, -2 * PRECISION)
    filled = polygons_of([seamless - shapely.union_all(near)])
    return max(filled, key=lambda part: part.area, default=field)


def _snap_to_neighbour(vertex: Point, edges: NDArray[np.object_], distance: float) -> Vertices:
    near = edges[shapely.dwithin(edges, vertex, distance)]
    corners = shapely.MultiPoint(shapely.get_coordinates(near))
    for target in (corners, shapely.GeometryCollection(list(near))):
        if target.dwithin(vertex, distance):
            return np.array(shapely.shortest_line(target, vertex).coords[0])
    return np.array(vertex.coords[0])


def _snap_to_chip_edge(vertex: Vertices, size: int) -> Vertices:
    nearest_side = np.where(vertex < size / 2, 0, size)
    return np.where(abs(vertex - nearest_side) < 1.5 * reach(size), nearest_side, vertex)
