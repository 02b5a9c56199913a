"""Drafts: scratch rasters with the classes in band 1, and shares or codes in the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.io import DatasetWriter
from rasterio.windows import Window, subdivide

from alearn.files import require_finished
from alearn.mapping.mosaic import Mosaic

NO_DATA = 255
SHARE = 250
"""Shares are held in steps of one in this many."""

CODES = ("landcover", "replaced")
"""The bands that hold land-cover codes, with 0 for none."""

LAYOUT = {
    "tiled": True,
    "interleave": "band",
    "compress": "zstd",
    "zstd_level": 1,
    "sparse_ok": True,
    "bigtiff": "if_safer",
}


@dataclass(frozen=True)
class Draft:
    mosaic: Mosaic
    path: Path


def as_share(values: NDArray[np.generic]) -> NDArray[np.uint16]:
    return np.asarray(np.rint(np.multiply(values, SHARE)), np.uint16)


def create(
    path: Path | str, mosaic: Mosaic, names: Sequence[str], dtype: str = "uint16"
) -> DatasetWriter:
    """On a mosaic's grid. What is never written takes no room, and reads as no data."""
    size = mosaic.width, mosaic.height, len(names)
    place = mosaic.crs, mosaic.transform
    raster = rasterio.open(path, "w", "GTiff", *size, *place, dtype, NO_DATA, **LAYOUT)
    raster.descriptions = tuple(names)
    return raster


def assemble(draft: Draft, names: Sequence[str], blocks: Iterable[Path], dtype: str) -> None:
    """Write a draft from the first bands of its blocks' own."""
    bands = list(range(1, len(names) + 1))
    with create(draft.path, draft.mosaic, names, dtype) as whole:
        for path in blocks:
            with rasterio.open(path) as block:
                left, top = map(round, ~whole.transform @ (block.transform.c, block.transform.f))
                for part in subdivide(Window(0, 0, block.width, block.height), 512, block.width):
                    there = Window(left, top + part.row_off, part.width, part.height)
                    whole.write(block.read(bands, window=part, out_dtype=dtype), window=there)
    require_finished(draft.path)
