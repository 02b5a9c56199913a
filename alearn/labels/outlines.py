"""The outlines of one chip's label, and how two labels are compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from shapely import Geometry, Polygon

from alearn.digests import digest
from alearn.imagery.chip import Grid
from connectors.geometry import repaired

TOLERANCE = 0.15
"""An outline may move this many pixels when it is saved in another CRS with five decimals."""


@dataclass(frozen=True)
class Outlines:
    """The fields and the unknown areas of a label, in the chip's CRS.

    If it is `presence_only`, everything outside the fields is unknown. If it has a `patch` or
    names another `part`, its unknown areas include the rest of the chip. `fields` end a little
    beyond the chip, and `whole` has them unclipped if they came from a file.
    """

    fields: tuple[Polygon, ...] = ()
    unknown: tuple[Polygon, ...] = ()
    presence_only: bool = False
    patch: Sequence[int] | None = None
    part: str | None = None
    whole: tuple[Polygon, ...] | None = field(default=None, compare=False)

    def only_in(self, area: Geometry, grid: Grid) -> "Outlines":
        """Return the label for a part of its chip. The rest of the chip becomes unknown."""
        shapely.prepare(area)
        return replace(
            self,
            fields=tuple(filter(area.intersects, self.fields)),
            unknown=(*self.unknown, *polygons_of([grid.footprint - area])),
            part=digest(shapely.normalize(area).wkb_hex),
            whole=self.whole and tuple(filter(area.intersects, self.whole)),
        )

    def has_field_on(self, grid: Grid) -> bool:
        """Return whether a field lies on the chip itself, and not only on its margin."""
        return any(_clip([field], grid) for field in self.fields)

    def same_on(self, grid: Grid, other: "Outlines") -> bool:
        """Return whether two labels are the same on a chip, ignoring its margin."""
        return (
            self.presence_only == other.presence_only
            and _nearly_equal(_clip(self.fields, grid), _clip(other.fields, grid))
            and _nearly_equal(_clip(self.unknown, grid), _clip(other.unknown, grid))
        )

    def same_outside(self, area: Geometry, grid: Grid, other: "Outlines") -> bool:
        """Return whether two labels are the same on a chip, ignoring `area` as well."""
        ignored = area.buffer(TOLERANCE * abs(grid.transform.determinant) ** 0.5)

        def rest(label: Outlines) -> Outlines:
            fields, unknown = (
                tuple(polygons_of(shape - ignored for shape in shapes))
                for shapes in (label.fields, label.unknown)
            )
            return Outlines(fields, unknown, label.presence_only)

        return rest(self).same_on(grid, rest(other))


def polygons_of(shapes: Iterable[Geometry]) -> list[Polygon]:
    """Return the valid polygons in any geometries: repaired, single-part, and without lines."""
    valid = repaired(np.array(list(shapes), dtype=object))
    parts = shapely.get_parts(shapely.get_parts(valid))
    return list(parts[shapely.area(parts) > 0])


def _clip(shapes: Iterable[Polygon], grid: Grid) -> list[Polygon]:
    """Clip polygons to a chip, in pixels, and drop the slivers that neighbours leave."""
    inside = shapely.box(TOLERANCE, TOLERANCE, grid.size - TOLERANCE, grid.size - TOLERANCE)
    parts = polygons_of(grid.all_to_pixels(shapes) & inside)
    return [part for part in parts if part.area > TOLERANCE]


def _nearly_equal(first: Sequence[Polygon], second: Sequence[Polygon]) -> bool:
    if len(first) != len(second) or not first:
        return len(first) == len(second)
    edges = [shapely.GeometryCollection(list(shapely.boundary(side))) for side in (first, second)]
    return bool(shapely.hausdorff_distance(*edges) <= TOLERANCE)
