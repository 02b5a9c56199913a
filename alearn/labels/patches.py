"""A square of a chip that is labelled in place of the whole. Coordinates are the chip's pixels."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import shapely
from scipy import ndimage
from shapely import Geometry, LineString, Polygon

from alearn.chips.chip import BACKGROUND, INTERIOR, Classes, Grid
from alearn.labels.outlines import MARGIN, TOLERANCE, Outlines, polygons_of

SMALLEST = 16

ALONG = 2
"""A line that runs this close along a patch's side may be only where the annotator stopped."""


class Patch(NamedTuple):
    col: int
    row: int
    side: int

    @classmethod
    def drawn(cls, side: int, chip_size: int, seed: Sequence[int]) -> Self:
        """Anywhere on the chip, at random."""
        col, row = np.random.default_rng(seed).integers(chip_size - side + 1, size=2).tolist()
        return cls(col, row, side)

    @classmethod
    def stored(cls, values: Sequence[int] | None) -> Self | None:
        return cls(*values) if values else None

    @classmethod
    def under(cls, square: Geometry, grid: Grid) -> Self | None:
        """From its outline on the ground, unless that is no part of this chip."""
        left, top, right, bottom = map(round, grid.to_pixels(square).bounds)
        is_part = min(left, top) >= 0 and max(right, bottom) <= grid.size > right - left
        return cls(left, top, right - left) if is_part else None

    @property
    def square(self) -> Polygon:
        return shapely.box(self.col, self.row, self.col + self.side, self.row + self.side)

    def clip(self, shapes: Iterable[Polygon]) -> list[Polygon]:
        """The shapes that reach the patch, cut a little beyond it, where an edge does no harm."""
        reach = self.square.buffer(MARGIN, join_style="mitre")
        parts = polygons_of(shape & reach for shape in polygons_of(shapes))
        return [part for part in parts if part.intersects(self.square)]

    def without_other_fields(self, classes: Classes) -> Classes:
        """Return a prediction in which the fields that do not reach the patch are background."""
        fields, _ = ndimage.label(classes == INTERIOR)
        top, left = (max(start - ALONG, 0) for start in (self.row, self.col))
        near = fields[top : self.row + self.side + ALONG, left : self.col + self.side + ALONG]
        return np.where((fields > 0) & ~np.isin(fields, near), BACKGROUND, classes).astype(np.uint8)

    def complete(self, traced: Iterable[Polygon], predicted: Iterable[Polygon]) -> list[Polygon]:
        """For the rest of the chip: the traced fields that the patch holds whole, and guesses."""
        kept = [field for field in polygons_of(traced) if field.within(self.square.buffer(-ALONG))]
        taken = shapely.union_all(kept)
        others = [field for field in predicted if (field & taken).area < field.area / 2]
        parts = (polygons_of([field - taken]) for field in others)
        return kept + [max(of_field, key=lambda part: part.area) for of_field in parts]

    def has_field_beyond(self, outlines: Outlines, grid: Grid) -> bool:
        """Whether a field lies on the chip that nobody would trace for the patch."""
        apart = [field for field in outlines.fields if grid.to_pixels(field).disjoint(self.square)]
        return Outlines(tuple(apart)).has_field_on(grid)

    def label(self, traced: Outlines, grid: Grid) -> Outlines:
        """What a tracing says of the patch. All beyond is unknown, and so is a doubtful edge.

        To do this again, to a label that has been through a file, changes nothing.
        """
        fields = self.clip(map(grid.to_pixels, traced.fields))
        frame = shapely.box(0, 0, grid.size, grid.size)
        strips = shapely.buffer(self._doubtful_edges(fields, frame), MARGIN, cap_style="square")
        unknown = shapely.union_all([frame - self.square, *strips]) & frame
        stated = shapely.union_all(polygons_of(map(grid.to_pixels, traced.unknown)))
        added = [] if stated.buffer(2 * TOLERANCE).covers(unknown) else polygons_of([unknown])
        return Outlines(
            tuple(polygons_of(map(grid.to_ground, fields))),
            (*traced.unknown, *polygons_of(map(grid.to_ground, added))),
            traced.presence_only,
            self,
        )

    def _doubtful_edges(self, fields: Sequence[Polygon], frame: Polygon) -> list[Geometry]:
        """The parts of lines that run along a side, and do not go right across it."""
        inside = frame.buffer(-TOLERANCE, join_style="mitre")  # the frame is no edge anyway
        lines = np.array([line for field in fields for line in _segments(field.exterior)], object)
        doubtful = []
        for side in _segments(self.square.exterior):
            parts = shapely.intersection(lines, side.buffer(ALONG, cap_style="square") & inside)
            left, top, right, bottom = shapely.bounds(parts).T
            along = right - left
            across = bottom - top
            if side.bounds[0] == side.bounds[2]:
                along, across = across, along
            doubtful += list(parts[(along > 2 * across) & ~np.isclose(across, 2 * ALONG)])
        return doubtful


def _segments(ring: shapely.LinearRing) -> list[LineString]:
    return [LineString(ends) for ends in pairwise(ring.coords)]
