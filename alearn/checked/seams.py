"""Decides whether two outlines that meet where two labels meet are one field.

What was drawn decides, if it can. An outline that runs on past the seam shows one field, and two
that are known to end there show two. Otherwise it is one field if its sides line up across the
seam, and the imagery shows no line along it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from alearn.checked.fields import NEAR, CheckedChip
from alearn.imagery.chip import Chip
from connectors.geometry import transformer

MAX_STEP = 4
"""The sides of one field may miss each other by this many pixels at a seam."""
MIN_DEPTH = 3
"""A piece that reaches fewer pixels past the seam is the edge of the field on the other side."""
MIN_CONTRAST = 4.5
"""The imagery shows a line if it changes this many times as much across a seam as along it."""
MIN_LINE = 8
"""A shorter seam, in pixels, is too short to show a line."""

Points = NDArray[np.float64]


@dataclass(frozen=True)
class Piece:
    """A field's `outline` in one label, and the part of it that is `inside` that label's area."""

    label: CheckedChip
    outline: Geometry
    inside: Geometry


@dataclass(frozen=True)
class Seam:
    """The longest line that two pieces share. Positions are in pixels from its middle."""

    middle: Points
    along: Points  # one pixel along the seam
    across: Points  # one pixel across it, into the first piece
    length: float

    @classmethod
    def between(cls, one: Piece, other: Piece) -> Self | None:
        """Return the seam, or None if the pieces share only a corner."""
        pixel = one.label.pixel
        shared = one.inside.boundary & other.inside.buffer(NEAR * pixel, quad_segs=1)
        if shared.length < pixel:
            return None
        straight = shapely.get_parts(shapely.line_merge(shared).simplify(2 * NEAR * pixel))
        ends = [pair for line in straight for pair in _segments(line)]
        start, end = max(ends, key=lambda pair: float(np.hypot(*(pair[1] - pair[0]))))
        if (length := float(np.hypot(*(end - start)) / pixel)) < 0.5:
            return None
        along = (end - start) / length
        middle, left = (start + end) / 2, np.array([-along[1], along[0]])
        is_left = one.inside.distance(shapely.Point(middle + left / 2)) < pixel / 4
        return cls(middle, along, left if is_left else -left, length)

    def at(self, along: object, across: object) -> Points:
        """Return the points at these positions."""
        steps = np.multiply.outer(np.asarray(along), self.along)
        return np.asarray(self.middle + steps + np.multiply.outer(np.asarray(across), self.across))

    def is_one_field(self, one: Piece, other: Piece) -> bool:
        """Return whether the two pieces are parts of one field."""
        said = [self._runs_on(one, 1), self._runs_on(other, -1)]
        if said[0] == said[1] and said[0] is not None:
            return said[0]
        if min(one.inside.area, other.inside.area) < MIN_DEPTH * self.length * one.label.pixel**2:
            return True
        if self._has_step(one.inside, other.inside):
            return False
        read = one.label.read_with_margin
        if True in said or read is None or self.length < MIN_LINE:
            return True
        return self.contrast(read(), one.label.plane) <= MIN_CONTRAST

    def contrast(self, chip: Chip, crs: str) -> float:
        """Return the sharpest change of the imagery across the seam, divided by that along it."""
        along = np.arange(2 - self.length / 2, self.length / 2 - 1.5)
        points = self.at(along[:, None], np.arange(-2.5, 3))
        x, y = transformer(crs, chip.grid.crs).transform(points[..., 0], points[..., 1])
        cols, rows = np.floor(~chip.grid.transform @ (x, y)).astype(int)
        is_inside = (
            min(rows.min(), cols.min()) >= 0 and max(rows.max(), cols.max()) < chip.grid.size
        )
        if not is_inside or not chip.valid[rows, cols].all():
            return 0.0
        values = chip.bands[:, rows, cols]
        lengthwise, crosswise = (np.linalg.norm(np.diff(values, axis=n), axis=0) for n in (1, 2))
        return float(np.median(crosswise, axis=0).max() / max(lengthwise.mean(), 1))

    def _runs_on(self, piece: Piece, side: int) -> bool | None:
        """Return whether a piece's label shows it running past the seam, or None if unknown."""
        label = piece.label
        x, y = self.at(0, [side * 0.3, -side * 0.3]).T
        outlines = np.array([piece.outline, *label.as_drawn], object)
        near, far = shapely.contains_xy(outlines[:, None], x, y).T
        if (near & far).any():
            return True
        ends = label.is_survey or far.any() or (label.draws_on and near[1:].any())
        return False if ends else None

    def _has_step(self, one: Geometry, other: Geometry) -> bool:
        """Return whether one piece is plainly longer than the other, at either end of the seam.

        A side that crosses at a shallow angle may miss by much, so a step must be nearly square.
        """
        beyond = np.array([-MAX_STEP, MAX_STEP, 2 * MAX_STEP + self.length / 2])
        for end in (1, -1):
            along = end * (self.length / 2 + beyond)
            for longer, shorter, side in ((one, other, 1), (other, one, -1)):
                runs_along = shapely.contains_xy(longer, self.at(along, side * 0.3))
                runs_along &= shapely.contains_xy(longer, self.at(along, side * 2))
                is_there = shapely.contains_xy(shorter, self.at(along, -side * 2))
                is_square = is_there[0] and not is_there[1]
                if runs_along[1] and (is_square or (runs_along[2] and not is_there[2])):
                    return True
        return False


def is_tip(piece: Piece, other: Piece) -> bool:
    """Return whether a piece is only a corner of the other's outline, too small to have a seam."""
    is_small = piece.inside.area < MAX_STEP * piece.label.pixel**2
    return bool(is_small and (piece.inside & other.outline).area > piece.inside.area / 2)


def _segments(line: Geometry) -> Points:
    points = shapely.get_coordinates(line)
    return np.stack([points[:-1], points[1:]], axis=1)
