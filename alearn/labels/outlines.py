"""What a label says about one chip."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, Polygon

from alearn.chips.chip import Grid
from connectors.geometry import repaired

MARGIN = 4
"""Pixels kept around a chip, so that an outline just outside it still casts its boundary band."""

TOLERANCE = 0.15
"""In pixels: what a trip through another CRS, kept to five decimals, may move an outline."""


@dataclass(frozen=True)
class Outlines:
    """Fields, and ground that is neither known to be field nor known not to be, in a chip's CRS.

    If they are `presence_only`, all ground outside the fields is unknown. Those of a `patch` have
    the rest of the chip among their unknown ground.
    """

    fields: tuple[Polygon, ...] = ()
    unknown: tuple[Polygon, ...] = ()
    presence_only: bool = False
    patch: Sequence[int] | None = None

    def has_field_on(self, grid: Grid) -> bool:
        """Whether one lies on the chip itself, and not only on its margin."""
        return bool(_cut_to(self.fields, grid))

    def same_on(self, grid: Grid, other: "Outlines") -> bool:
        """Whether two labels say the same of a chip, whatever they say of its margin."""
        return (
            self.presence_only == other.presence_only
            and _alike(_cut_to(self.fields, grid), _cut_to(other.fields, grid))
            and _alike(_cut_to(self.unknown, grid), _cut_to(other.unknown, grid))
        )

    def same_beside(self, ground: Geometry, grid: Grid, other: "Outlines") -> bool:
        """Whether two labels say the same of a chip, apart from what they say of some ground."""
        ignored = ground.buffer(TOLERANCE * abs(grid.transform.determinant) ** 0.5)

        def rest(label: Outlines) -> Outlines:
            fields, unknown = (
                tuple(polygons_of(shape - ignored for shape in shapes))
                for shapes in (label.fields, label.unknown)
            )
            return Outlines(fields, unknown, label.presence_only)

        return rest(self).same_on(grid, rest(other))


def polygons_of(shapes: Iterable[Geometry]) -> list[Polygon]:
    """The valid polygons in any shapes: bow-ties repaired, parts separated, lines dropped."""
    valid = repaired(np.array(list(shapes), dtype=object))
    parts = shapely.get_parts(shapely.get_parts(valid))
    return [part for part in parts if isinstance(part, Polygon) and part.area > 0]


def _cut_to(shapes: Iterable[Polygon], grid: Grid) -> list[Polygon]:
    """In pixels, without the slivers that a neighbour's shapes leave along the frame."""
    inside = shapely.box(TOLERANCE, TOLERANCE, grid.size - TOLERANCE, grid.size - TOLERANCE)
    parts = polygons_of(grid.to_pixels(shape) & inside for shape in shapes)
    return [part for part in parts if part.area > TOLERANCE]


def _alike(first: Sequence[Polygon], second: Sequence[Polygon]) -> bool:
    if len(first) != len(second) or not first:
        return len(first) == len(second)
    edges = [shapely.GeometryCollection(list(shapely.boundary(side))) for side in (first, second)]
    return bool(shapely.hausdorff_distance(*edges) <= TOLERANCE)
