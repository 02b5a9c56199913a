"""Reads Sentinel-2 acquisitions from remote files, and retries reads that fail."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.transform import array_bounds
from rasterio.warp import reproject, transform_bounds
from rasterio.windows import Window
from scipy import ndimage

from connectors.rasters import REMOTE_SETTINGS
from connectors.safe import OFFSET
from connectors.stac import Acquisition, Catalogue

BLUE_FILE, SCL_FILE = 2, 4  # indexes into `Acquisition.files`
CLEAR_CLASSES = (2, 4, 5, 6, 7)  # all but no data, defects, cloud, cloud shadow, cirrus and snow
VEGETATION_CLASS = 4
OVERVIEW_PIXELS = 343  # the width at which a whole tile is read to detect its offset
PAUSES = (0.0, 0.5, 2.0)  # seconds before each attempt; GDAL also retries within an attempt
SETTINGS = REMOTE_SETTINGS | {"GDAL_HTTP_RETRY_DELAY": 0.2, "CPL_VSIL_CURL_USE_HEAD": "NO"}

Pixels = NDArray[np.uint16]


class UnreadableError(Exception):
    """Every attempt to read a file failed."""


@dataclass(frozen=True)
class Raster:
    """This is the pixel grid onto which acquisitions are read."""

    crs: str
    transform: Affine
    shape: tuple[int, int]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Return the west, south, east and north edges in the grid's CRS."""
        west, south, east, north = array_bounds(*self.shape, self.transform)
        return west, south, east, north


class Reader:
    """A reader reads the files of one catalogue, and caches each acquisition's `offset`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.offset = cache(self._offset)

    def read(self, acquisition: Acquisition, file: int, raster: Raster) -> Pixels:
        """Return one of the acquisition's files on the grid, with 0 where it has no data."""
        return self._retry(acquisition.files[file], lambda dataset: _warp(dataset, raster))

    def _offset(self, acquisition: Acquisition) -> int:
        """Return the offset to subtract, by the baseline or else as detected on the whole tile."""
        if acquisition.baseline and acquisition.baseline < "04.00":
            return 0
        if acquisition.baseline and self._catalogue.has_original_values(acquisition):
            return OFFSET
        blue, scl = (self._retry(acquisition.files[n], _overview) for n in (BLUE_FILE, SCL_FILE))
        return OFFSET * _has_offset(blue, scl, acquisition.declares_offset)

    def _retry(self, url: str, read: Callable[[DatasetReader], Pixels]) -> Pixels:
        cause = ""
        for pause in PAUSES:
            time.sleep(pause)
            name, settings = self._catalogue.address(url)
            # GDAL remembers that a file was missing, unless it is told not to.
            no_cache = {"CPL_VSIL_CURL_NON_CACHED": "/vsi"} if cause else {}
            try:
                with rasterio.Env(**SETTINGS | settings | no_cache), rasterio.open(name) as file:
                    return read(file)
            except RasterioError as error:
                cause = re.sub(r"\?\S+", "", str(error.__cause__ or error))  # hides any token
        raise UnreadableError(cause)


def _has_offset(blue: Pixels, classes: Pixels, is_declared: bool) -> bool:
    """Return whether the pixels still include the +1000 offset of processing baseline 04.00.

    Earth Search is sometimes wrong about it, so pixels that prove the opposite overrule it. With
    the offset, no clear pixel is dark in the blue band. Without it, some vegetation is darker than
    the offset.
    """
    has_data = ndimage.binary_erosion(
        blue > 0, border_value=1
    )  # An overview blurs the swath's edge.
    clear = blue[has_data & np.isin(classes, CLEAR_CLASSES)]
    if is_declared:
        return not (clear.size and np.percentile(clear, 1) < 800)
    plants = blue[has_data & (classes == VEGETATION_CLASS)]
    return len(plants) >= 100 and bool(np.percentile(clear, 1) > OFFSET)


def _overview(dataset: DatasetReader) -> Pixels:
    return np.asarray(dataset.read(1, out_shape=(OVERVIEW_PIXELS, OVERVIEW_PIXELS)), np.uint16)


def _warp(dataset: DatasetReader, raster: Raster) -> Pixels:
    """Read only the window that is needed, then warp it. GDAL's warper would download more."""
    warped = np.zeros(raster.shape, np.uint16)
    west, south, east, north = transform_bounds(raster.crs, dataset.crs, *raster.bounds)
    left, top = (max(math.floor(edge + 1e-3), 0) for edge in ~dataset.transform @ (west, north))
    right, bottom = (math.ceil(edge - 1e-3) for edge in ~dataset.transform @ (east, south))
    right, bottom = min(right, dataset.width), min(bottom, dataset.height)
    if left >= right or top >= bottom:
        return warped
    window = Window(left, top, right - left, bottom - top)
    pixels = np.asarray(dataset.read(1, window=window), np.uint16)
    transform = dataset.window_transform(window)
    if (dataset.crs, transform, pixels.shape) == (raster.crs, raster.transform, raster.shape):
        return pixels
    source = {"src_crs": dataset.crs, "src_transform": transform}
    reproject(pixels, warped, **source, dst_crs=raster.crs, dst_transform=raster.transform)
    return warped
