"""Rasterises outlines into the three-class masks that models are trained on."""

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from alearn.imagery.chip import BACKGROUND, BOUNDARY, INTERIOR, UNKNOWN, Classes, Grid
from alearn.labels.outlines import Outlines
from connectors.geometry import rasterize

ON_FRAME = 0.02
"""An outline within this many pixels of the chip's edge counts as lying on it."""


def to_mask(outlines: Outlines, grid: Grid, boundary_width: float) -> Classes:
    """Rasterise the fields by pixel centre, then their boundaries, then the unknown areas.

    A `boundary_width` of 1 is FTW's recipe: every pixel that an outline touches. A wider band is
    Trazo's: the buffered outline. The chip's edge is no boundary, since fields continue beyond it.
    """
    fields = grid.all_to_pixels(outlines.fields)
    frame = shapely.box(0, 0, grid.size, grid.size).boundary.buffer(ON_FRAME, join_style="mitre")
    edges = shapely.boundary(fields) - frame
    if boundary_width > 1:
        band = burn(shapely.buffer(edges, boundary_width / 2, quad_segs=16), grid.size)
    else:
        band = burn(edges, grid.size, all_touched=True)
    elsewhere = UNKNOWN if outlines.presence_only else BACKGROUND
    mask = np.full((grid.size, grid.size), elsewhere, np.uint8)
    mask[burn(fields, grid.size)] = INTERIOR
    mask[band] = BOUNDARY
    mask[burn(grid.all_to_pixels(outlines.unknown), grid.size)] = UNKNOWN
    return mask


def burn(shapes: ArrayLike, size: int, all_touched: bool = False) -> NDArray[np.bool_]:
    """Return a square mask that is true inside the geometries, which are in pixels."""
    return rasterize(shapes, (size, size), all_touched=all_touched) > 0
