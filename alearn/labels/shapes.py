"""Overlays that stay valid for any scribble. All coordinates here are pixels."""

from collections.abc import Iterable

import shapely
from shapely import Geometry, Polygon

from alearn.labels.outlines import polygons_of
from connectors.geometry import repaired

PRECISION = 2**-12
"""Shapes are rounded to this share of a pixel."""

SLIVER = 1.5
"""A piece that is nowhere wider than this is no field."""


def rounded(shape: Geometry) -> Geometry:
    return shapely.set_precision(repaired(shape, keep_collapsed=False), PRECISION)


def grown(shape: Geometry, *distances: float) -> Geometry:
    """Buffered by each distance in turn, with its corners kept square."""
    shape = shapely.set_precision(shape, 0)
    for distance in distances:
        shape = shape.buffer(distance, join_style="mitre")
    return rounded(shape)


def without_holes(area: Polygon) -> list[Polygon]:
    """The same ground in pieces that are each a single ring."""
    if not area.interiors:
        return [area]
    left, top, right, bottom = area.bounds
    middle = Polygon(area.interiors[0]).point_on_surface().x
    halves = shapely.box(left, top, middle, bottom), shapely.box(middle, top, right, bottom)
    parts = polygons_of(area & half for half in halves)
    return [piece for part in parts for piece in without_holes(part)]


def gaps_between(pairs: Iterable[tuple[Polygon, Polygon]], width: float) -> list[Polygon]:
    """The ground that is no wider than `width` and parts a pair, so no notch in one field."""
    listed = list(pairs)
    fields = {field for pair in listed for field in pair}
    reach = {field: grown(field, width) for field in fields}
    farmed = shapely.union_all(sorted(fields, key=lambda field: field.wkb))
    narrow = grown(farmed, width / 2, -width / 2) - farmed
    shared = polygons_of(reach[one] & reach[other] for one, other in listed)
    return polygons_of([narrow & rounded(shapely.union_all(shared))])
