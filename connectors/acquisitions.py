"""Reads Sentinel-2 acquisitions over a connection that sometimes fails."""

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

from connectors.rasters import REMOTE
from connectors.safe import OFFSET
from connectors.stac import Acquisition, Catalogue

BLUE = 2
CLASSES = 4
"""Among an acquisition's files."""

CLEAR = (2, 4, 5, 6, 7)
"""The scene classes that show the ground: not cloud, its shadow, cirrus, snow or a defect."""

VEGETATION = 4
OVERVIEW = 343
"""Pixels across a whole tile, where a glance at it will do."""

PAUSES = (0.0, 0.5, 2.0)
"""Seconds before each try. Within one, GDAL repeats the requests that a busy server refuses."""

SETTINGS = REMOTE | {"GDAL_HTTP_RETRY_DELAY": 0.2, "CPL_VSIL_CURL_USE_HEAD": "NO"}

Pixels = NDArray[np.uint16]


class UnreadableError(Exception):
    """A file failed at every try."""


@dataclass(frozen=True)
class Raster:
    """Where the pixels that are wanted lie."""

    crs: str
    transform: Affine
    shape: tuple[int, int]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        west, south, east, north = array_bounds(*self.shape, self.transform)
        return west, south, east, north


class Reader:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.offset = cache(self._offset)

    def read(self, acquisition: Acquisition, file: int, raster: Raster) -> Pixels:
        """One of its files, with 0 where that has no data."""
        return self._tried(acquisition.files[file], lambda dataset: _placed(dataset, raster))

    def _offset(self, acquisition: Acquisition) -> int:
        """What to take off its pixels, judged once and from all of it."""
        if acquisition.baseline and acquisition.baseline < "04.00":
            return 0
        blue, classes = (self._tried(acquisition.files[n], _overview) for n in (BLUE, CLASSES))
        return OFFSET * has_offset(blue, classes, acquisition.declares_offset)

    def _tried(self, file: str, read: Callable[[DatasetReader], Pixels]) -> Pixels:
        cause = ""
        for pause in PAUSES:
            time.sleep(pause)
            address, settings = self._catalogue.address(file)
            # GDAL remembers that a file was missing, unless it is told not to.
            afresh = {"CPL_VSIL_CURL_NON_CACHED": "/vsi"} if cause else {}
            try:
                with (
                    rasterio.Env(**SETTINGS, **settings, **afresh),
                    rasterio.open(address) as dataset,
                ):
                    return read(dataset)
            except RasterioError as error:
                cause = re.sub(r"\?\S+", "", str(error.__cause__ or error))  # without a signature
        raise UnreadableError(cause)


def has_offset(blue: Pixels, classes: Pixels, is_declared: bool) -> bool:
    """Whether the +1000 of processing baseline 04.00 is still in a scene's pixels.

    Catalogues are sometimes wrong about it, so the pixels decide where they can. With the offset
    nothing is dark; without it, green plants always are.
    """
    clear = blue[np.isin(classes, CLEAR) & (blue > 0)]
    if clear.size and np.percentile(clear, 1) < 800:
        return False
    return is_declared or int(np.count_nonzero(blue[classes == VEGETATION])) >= 100


def _overview(dataset: DatasetReader) -> Pixels:
    return np.asarray(dataset.read(1, out_shape=(OVERVIEW, OVERVIEW)), np.uint16)


def _placed(dataset: DatasetReader, raster: Raster) -> Pixels:
    """Read just what is needed and warp it here: GDAL's warper would fetch the tiles around it."""
    placed = np.zeros(raster.shape, np.uint16)
    west, south, east, north = transform_bounds(raster.crs, dataset.crs, *raster.bounds)
    left, top = (max(math.floor(edge + 1e-3), 0) for edge in ~dataset.transform @ (west, north))
    right, bottom = (math.ceil(edge - 1e-3) for edge in ~dataset.transform @ (east, south))
    right = min(right, dataset.width)
    bottom = min(bottom, dataset.height)
    if left >= right or top >= bottom:
        return placed
    window = Window(left, top, right - left, bottom - top)
    pixels = np.asarray(dataset.read(1, window=window), np.uint16)
    transform = dataset.window_transform(window)
    if (dataset.crs, transform, pixels.shape) == (raster.crs, raster.transform, raster.shape):
        return pixels
    source = {"src_crs": dataset.crs, "src_transform": transform}
    reproject(pixels, placed, **source, dst_crs=raster.crs, dst_transform=raster.transform)
    return placed
