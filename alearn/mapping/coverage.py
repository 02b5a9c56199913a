"""Measures the ground that a map speaks for, on a lattice of points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray

from alearn.chips.chip import Grid
from alearn.chips.zones import Zones
from alearn.mapping.drafts import NO_DATA, Draft
from connectors.geometry import transformer

POINTS = 250_000
"""In a draft, at most."""


@dataclass(frozen=True)
class _Lattice:
    crs: str
    transform: Affine
    has_data: NDArray[np.bool_]

    @classmethod
    def of(cls, draft: Draft) -> "_Lattice":
        mosaic = draft.mosaic
        step = math.sqrt(max(mosaic.width * mosaic.height / POINTS, 1))
        rows, cols = (math.ceil(length / step) for length in (mosaic.height, mosaic.width))
        with rasterio.open(draft.path) as raster:
            classes = raster.read(1, out_shape=(rows, cols))
        transform = mosaic.transform @ Affine.scale(mosaic.width / cols, mosaic.height / rows)
        return cls(mosaic.crs, transform, classes != NO_DATA)

    def points(self) -> NDArray[np.float64]:
        """Those with data, as rows of x and y."""
        return Grid(self.crs, self.transform, 1).centres(*np.nonzero(self.has_data))

    def holds(self, points: NDArray[np.float64], crs: str) -> NDArray[np.bool_]:
        cols, rows = ~self.transform @ transformer(crs, self.crs).transform(*points.T)
        height, width = self.has_data.shape
        held = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
        held[held] = self.has_data[rows[held].astype(int), cols[held].astype(int)]
        return np.asarray(held)


def covered_area(drafts: Sequence[Draft], within: Zones | None) -> float:
    """Square metres with imagery, each counted once."""
    lattices = [_Lattice.of(draft) for draft in drafts]
    footprints = shapely.STRtree([draft.mosaic.footprint for draft in drafts])
    total = 0.0
    for index, (draft, lattice) in enumerate(zip(drafts, lattices, strict=True)):
        points = lattice.points()
        for other in footprints.query(draft.mosaic.footprint):
            if other < index:
                points = points[~lattices[other].holds(points, lattice.crs)]
        count = within.hold(points, lattice.crs).sum() if within else len(points)
        pixels = draft.mosaic.width * draft.mosaic.height / lattice.has_data.size
        total += count * pixels * draft.mosaic.pixel_area
    return total
