"""Limits a label to a square part of its chip. Coordinates are the chip's pixels."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import shapely
from scipy import ndimage
from shapely import Geometry, LineString, Polygon

from alearn.imagery.chip import BACKGROUND, INTERIOR, LABEL_MARGIN, Classes, Grid
from alearn.labels.outlines import TOLERANCE, Outlines, polygons_of

MIN_PATCH_SIDE = 16
NEAR_SIDE = 2
"""An outline this close to a patch's side may only show where the annotator stopped drawing."""
PADDING = NEAR_SIDE + LABEL_MARGIN
"""Such an outline makes this many pixels along the side unknown."""


class Patch(NamedTuple):
    """A square of a chip that is labelled instead of the whole chip."""

    col: int
    row: int
    side: int

    @classmethod
    def at_random(cls, side: int, chip_size: int, seed: Sequence[int]) -> Self:
        """Return a patch at a random position on the chip."""
        col, row = np.random.default_rng(seed).integers(chip_size - side + 1, size=2).tolist()
        return cls(col, row, side)

    @classmethod
    def from_column(cls, values: Sequence[int] | None) -> Self | None:
        """Return the patch that a database column holds, if it holds one."""
        return cls(*values) if values else None

    @classmethod
    def from_square(cls, square: Geometry, grid: Grid) -> Self | None:
        """Return the patch for a square in the chip's CRS, or None if it is not part of it."""
        left, top, right, bottom = map(round, grid.to_pixels(square).bounds)
        is_part = min(left, top) >= 0 and max(right, bottom) <= grid.size > right - left
        return cls(left, top, right - left) if is_part else None

    @classmethod
    def around(cls, area: Geometry, chip_size: int) -> Self | None:
        """Return the smallest patch with an area well inside it, or None for the whole chip."""
        padded = np.add(area.bounds, (-PADDING, -PADDING, PADDING, PADDING)).clip(0, chip_size)
        low, high = np.floor(padded[:2]), np.ceil(padded[2:])
        side = int(max(*(high - low), MIN_PATCH_SIDE))
        col, row = ((low + high - side) // 2).clip(0, max(chip_size - side, 0)).astype(int).tolist()
        return cls(col, row, side) if side < 0.9 * chip_size else None

    @property
    def square(self) -> Polygon:
        """Return the patch as a polygon."""
        return shapely.box(self.col, self.row, self.col + self.side, self.row + self.side)

    def clip(self, shapes: Iterable[Polygon]) -> list[Polygon]:
        """Return the polygons that touch the patch, clipped a margin beyond its sides."""
        reach = self.square.buffer(LABEL_MARGIN, join_style="mitre")
        parts = polygons_of(shape & reach for shape in polygons_of(shapes))
        return [part for part in parts if part.intersects(self.square)]

    def without_other_fields(self, classes: Classes) -> Classes:
        """Return a prediction in which the fields that do not reach the patch are background."""
        fields, _ = ndimage.label(classes == INTERIOR)
        top, left = (max(start - NEAR_SIDE, 0) for start in (self.row, self.col))
        reach = self.side + NEAR_SIDE
        near = fields[top : self.row + reach, left : self.col + reach]
        return np.where((fields > 0) & ~np.isin(fields, near), BACKGROUND, classes).astype(np.uint8)

    def has_field_beyond(self, outlines: Outlines, grid: Grid) -> bool:
        """Return whether the chip has a field that does not touch the patch."""
        apart = [field for field in outlines.fields if grid.to_pixels(field).disjoint(self.square)]
        return Outlines(tuple(apart)).has_field_on(grid)

    def limit(self, traced: Outlines, grid: Grid) -> Outlines:
        """Limit outlines to the patch. The rest of the chip and doubtful edges become unknown.

        Applying this again, even after the label was saved to a file, changes nothing.
        """
        fields = self.clip(map(grid.to_pixels, traced.fields))
        frame = shapely.box(0, 0, grid.size, grid.size)
        doubtful = self._doubtful_edges(fields, frame)
        strips = shapely.buffer(doubtful, LABEL_MARGIN, cap_style="square")
        unknown = shapely.union_all([frame - self.square, *strips]) & frame
        marked = shapely.union_all(polygons_of(map(grid.to_pixels, traced.unknown)))
        added = [] if marked.buffer(2 * TOLERANCE).covers(unknown) else polygons_of([unknown])
        return Outlines(
            tuple(polygons_of(map(grid.to_crs, fields))),
            (*traced.unknown, *polygons_of(map(grid.to_crs, added))),
            traced.presence_only,
            self,
            traced.part,
            traced.whole and tuple(filter(grid.to_crs(self.square).intersects, traced.whole)),
        )

    def _doubtful_edges(self, fields: Sequence[Polygon], frame: Polygon) -> list[Geometry]:
        """Return the parts of outlines that run along a side of the patch without crossing it."""
        inside = frame.buffer(-TOLERANCE, join_style="mitre")  # the chip's edge is no boundary
        lines = np.array([line for field in fields for line in _segments(field.exterior)], object)
        doubtful = []
        for side in filter(inside.intersects, _segments(self.square.exterior)):
            parts = shapely.intersection(lines, side.buffer(NEAR_SIDE, cap_style="square") & inside)
            left, top, right, bottom = shapely.bounds(parts).T
            along = right - left
            across = bottom - top
            if side.bounds[0] == side.bounds[2]:
                along, across = across, along
            doubtful += list(parts[(along > 2 * across) & ~np.isclose(across, 2 * NEAR_SIDE)])
        return doubtful


def _segments(ring: shapely.LinearRing) -> list[LineString]:
    return [LineString(ends) for ends in pairwise(ring.coords)]
