"""Measures the area that a map covers, by counting the points of a regular grid."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray

from alearn.checked.fields import Checked
from alearn.imagery.chip import Grid
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.zones import Zones
from alearn.maps.class_rasters import NO_DATA, ClassRaster
from connectors.geometry import transformer

MAX_POINTS_PER_RASTER = 250_000


class _PointGrid:
    def __init__(self, raster: ClassRaster) -> None:
        mosaic = raster.mosaic
        step = math.sqrt(max(mosaic.width * mosaic.height / MAX_POINTS_PER_RASTER, 1))
        rows, cols = (math.ceil(length / step) for length in (mosaic.height, mosaic.width))
        with rasterio.open(raster.path) as file:
            self.has_data = file.read(1, out_shape=(rows, cols)) != NO_DATA
        self.crs = mosaic.crs
        self.transform = mosaic.transform @ Affine.scale(mosaic.width / cols, mosaic.height / rows)

    def has_data_at(self, points: NDArray[np.float64], crs: str) -> NDArray[np.bool_]:
        cols, rows = ~self.transform @ transformer(crs, self.crs).transform(*points.T)
        height, width = self.has_data.shape
        inside = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
        inside[inside] = self.has_data[rows[inside].astype(int), cols[inside].astype(int)]
        return np.asarray(inside)


def covered_area(
    rasters: Sequence[ClassRaster],
    within: Zones | None,
    checked_on: Callable[[Mosaic], list[Checked]],
) -> float:
    """Return the square metres that have imagery and are not checked, counting overlaps once."""
    grids = [_PointGrid(raster) for raster in rasters]
    mosaics = [raster.mosaic for raster in rasters]
    footprints = shapely.STRtree([mosaic.footprint for mosaic in mosaics])
    total = 0.0
    for index, (mosaic, grid) in enumerate(zip(mosaics, grids, strict=True)):
        points = Grid(grid.crs, grid.transform, 1).centres(*np.nonzero(grid.has_data))
        for other in footprints.query(mosaic.footprint):
            if other < index:
                points = points[~grids[other].has_data_at(points, grid.crs)]
        for checked in checked_on(mosaic):
            points = points[~checked.contains(points, grid.crs)]
        count = within.contains(points, grid.crs).sum() if within else len(points)
        pixels = mosaic.width * mosaic.height / grid.has_data.size
        total += count * pixels * mosaic.pixel_area
    return total
