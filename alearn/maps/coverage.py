"""Measures how much of an area a map covers, and how much of it is checked or lacks imagery."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from shapely import Geometry

from alearn.checked.fields import Checked
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.years import area_of_scenes
from alearn.maps.class_rasters import NO_DATA, ClassRaster
from connectors.geometry import EQUAL_AREA, repaired, reproject, transformer

MAX_POINTS_ACROSS = 500
SLIVERS = 1e-3
"""An area of which less than this share is unchecked has only the slivers of reprojection left."""


class Ground(NamedTuple):
    """The square metres of an area that are checked, mapped by the model, and without data."""

    checked: float
    unchecked: float
    missing: float


class _DataMask:
    """Which of a regular sample of a raster's pixels have data."""

    def __init__(self, raster: ClassRaster) -> None:
        mosaic = raster.mosaic
        step = max(math.sqrt(mosaic.width * mosaic.height) / MAX_POINTS_ACROSS, 1)
        rows, cols = (math.ceil(length / step) for length in (mosaic.height, mosaic.width))
        with rasterio.open(raster.path) as file:
            self.has_data = file.read(1, out_shape=(rows, cols)) != NO_DATA
        self.metres = step * mosaic.pixel_area**0.5
        self._crs = mosaic.crs
        self._transform = mosaic.transform @ Affine.scale(mosaic.width / cols, mosaic.height / rows)

    def has_data_at(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
        cols, rows = ~self._transform @ transformer(EQUAL_AREA, self._crs).transform(x, y)
        height, width = self.has_data.shape
        inside = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
        inside[inside] = self.has_data[rows[inside].astype(int), cols[inside].astype(int)]
        return np.asarray(inside)


class Coverage:
    """The ground of some rasters, in the equal-area CRS. Where they overlap, it counts once."""

    def __init__(
        self, rasters: Sequence[ClassRaster], checked_on: Callable[[Mosaic], list[Checked]]
    ) -> None:
        mosaics = [raster.mosaic for raster in rasters]
        self._masks = [_DataMask(raster) for raster in rasters]
        self._extents = shapely.STRtree([area_of_scenes(m.scenes) & m.footprint for m in mosaics])
        checked = [
            area
            for mosaic in mosaics
            for each in checked_on(mosaic)
            for area in repaired(reproject(each.areas, each.crs, EQUAL_AREA))
        ]
        self._checked = shapely.STRtree(checked)

    def of(self, area: Geometry | None) -> Ground:
        """Return the ground of an area as far as the scenes go, or of all the scenes."""
        extents = self._extents.geometries
        totals = np.zeros(3)
        for index in range(len(extents)) if area is None else self._extents.query(area):
            piece = extents[index] if area is None else extents[index] & area
            near = self._extents.query(piece)
            piece -= shapely.union_all(extents[near[near < index]])
            rest = piece - shapely.union_all(self._checked.geometries[self._checked.query(piece)])
            share = self._share_with_data(rest, index, near)
            totals += piece.area - rest.area, share * rest.area, (1 - share) * rest.area
        checked, unchecked, missing = totals.tolist()
        return Ground(checked, unchecked if unchecked > SLIVERS * checked else 0, missing)

    def _share_with_data(self, area: Geometry, index: int, near: NDArray[np.intp]) -> float:
        """Count the points of a regular grid at which any of the rasters has data."""
        mask = self._masks[index]
        if not area.area or mask.has_data.all():
            return 1
        across = int(np.clip(area.envelope.area**0.5 / mask.metres, 10, MAX_POINTS_ACROSS))
        steps = (np.arange(across) + 0.5) / across
        west, south, east, north = area.bounds
        x, y = np.meshgrid(west + steps * (east - west), south + steps * (north - south))
        shapely.prepare(area)
        inside = shapely.contains_xy(area, x, y)
        found = np.any([self._masks[row].has_data_at(x[inside], y[inside]) for row in near], axis=0)
        return float(found.mean()) if inside.any() else 1
