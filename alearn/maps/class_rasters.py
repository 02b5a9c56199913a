"""Temporary rasters with the predicted classes in band 1, and shares or codes in the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.io import DatasetWriter
from rasterio.windows import Window, subdivide

from alearn.files import require_finished
from alearn.imagery.mosaic import Mosaic

NO_DATA = 255
SHARE_STEPS = 250
"""A share from 0 to 1 is stored as a whole number up to this."""

CODE_BANDS = ("landcover", "replaced")
"""The bands with land-cover codes, where 0 means none."""

LAYOUT = {
    "tiled": True,
    "interleave": "band",
    "compress": "zstd",
    "zstd_level": 1,
    "sparse_ok": True,
    "bigtiff": "if_safer",
}


@dataclass(frozen=True)
class ClassRaster:
    """The file of a mosaic's predicted classes."""

    mosaic: Mosaic
    path: Path


def as_share(values: NDArray[np.generic]) -> NDArray[np.uint16]:
    """Return shares from 0 to 1 as the whole numbers that are stored."""
    return np.asarray(np.rint(np.multiply(values, SHARE_STEPS)), np.uint16)


def create_raster(
    path: Path | str, mosaic: Mosaic, names: Sequence[str], dtype: str = "uint16"
) -> DatasetWriter:
    """Open a raster on a mosaic's grid. Unwritten parts take no space, and read as no data."""
    size = mosaic.width, mosaic.height, len(names)
    place = mosaic.crs, mosaic.transform
    raster = rasterio.open(path, "w", "GTiff", *size, *place, dtype, NO_DATA, **LAYOUT)
    raster.descriptions = tuple(names)
    return raster


def assemble(raster: ClassRaster, names: Sequence[str], chunks: Iterable[Path], dtype: str) -> None:
    """Write a raster from the files of its chunks, keeping their first bands."""
    bands = list(range(1, len(names) + 1))
    with create_raster(raster.path, raster.mosaic, names, dtype) as whole:
        for path in chunks:
            with rasterio.open(path) as chunk:
                left, top = map(round, ~whole.transform @ (chunk.transform.c, chunk.transform.f))
                for part in subdivide(Window(0, 0, chunk.width, chunk.height), 512, chunk.width):
                    there = Window(left, top + part.row_off, part.width, part.height)
                    whole.write(chunk.read(bands, window=part, out_dtype=dtype), window=there)
    require_finished(raster.path)
