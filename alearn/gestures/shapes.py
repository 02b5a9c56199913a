"""Geometry operations that give valid results for any drawing. All coordinates are pixels."""

from collections.abc import Iterable

import shapely
from shapely import Geometry, Polygon

from alearn.labels.outlines import polygons_of
from connectors.geometry import repaired

PRECISION = 2**-12
"""Coordinates are rounded to this share of a pixel."""

SLIVER = 1.5
"""A piece that is nowhere wider than this is too thin to be a field."""


def rounded(shape: Geometry) -> Geometry:
    """Repair a geometry, and round its coordinates to `PRECISION`."""
    return shapely.set_precision(repaired(shape, keep_collapsed=False), PRECISION)


def grown(shape: Geometry, *distances: float) -> Geometry:
    """Buffer a geometry by each distance in turn, keeping its corners square."""
    shape = shapely.set_precision(shape, 0)
    for distance in distances:
        shape = shape.buffer(distance, join_style="mitre")
    return rounded(shape)


def without_holes(area: Polygon) -> list[Polygon]:
    """Split a polygon into pieces that have no holes."""
    if not area.interiors:
        return [area]
    left, top, right, bottom = area.bounds
    middle = Polygon(area.interiors[0]).point_on_surface().x
    halves = shapely.box(left, top, middle, bottom), shapely.box(middle, top, right, bottom)
    parts = polygons_of(area & half for half in halves)
    return [piece for part in parts for piece in without_holes(part)]


def gaps_between(pairs: Iterable[tuple[Polygon, Polygon]], width: float) -> list[Polygon]:
    """Return the gaps up to `width` between each pair of fields, but no notch within one."""
    listed = list(pairs)
    fields = {field for pair in listed for field in pair}
    reach = {field: grown(field, width) for field in fields}
    all_fields = shapely.union_all(sorted(fields, key=lambda field: field.wkb))
    narrow = grown(all_fields, width / 2, -width / 2) - all_fields
    shared = polygons_of(reach[one] & reach[other] for one, other in listed)
    return polygons_of([narrow & rounded(shapely.union_all(shared))])
