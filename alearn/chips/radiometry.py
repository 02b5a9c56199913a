"""Works out how a file's numbers become reflectance x 10000, which is what the models know."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from alearn.errors import ImageryError
from connectors.rasters import reading

FULL = 10_000
PATCH, PATCHES_ACROSS = 48, 5

OFFSET_FLOOR = (950, 2000)
"""Where the darkest ground lies if Sentinel-2's +1000 was left in. Without it, it is near 200."""


def sample(dataset: DatasetReader, bands: Sequence[int]) -> NDArray[np.float64]:
    """A few patches from all over a raster, as bands by pixels, with NaN for no data."""
    rows, cols = (
        np.unique(np.linspace(0, max(length - PATCH, 0), PATCHES_ACROSS, dtype=int))
        for length in dataset.shape
    )
    patches = []
    with reading(dataset.name):
        for row, col in product(rows, cols):
            patch = dataset.read(bands, window=Window(col, row, PATCH, PATCH), masked=True)
            patches.append(patch.astype(np.float64).filled(np.nan).reshape(len(bands), -1))
    return np.concatenate(patches, axis=1)


def calibrate(
    values: NDArray[np.float64],
    tags: NDArray[np.float64],
    offset: float | None,
    reflectance: bool,
    name: str,
) -> tuple[list[float], list[float]]:
    """The gain and the offset of a window's four bands, from a sample of them.

    `tags` holds the file's own scale and offset for each band. A given `offset` overrules them.
    """
    values = values[:, np.isfinite(values).all(axis=0) & values.any(axis=0)]
    gains, offsets = tags.T
    brightest = np.percentile(values.T * gains + offsets, 99) if values.size else FULL
    if brightest <= 2:
        gains, offsets = gains * FULL, offsets * FULL
    elif brightest <= 255 and reflectance:
        raise not_reflectance(name)
    if offset is not None:
        offsets = np.full(4, -offset)
    elif reflectance and values.size and np.ptp(values, axis=1).any():
        _check_offset(np.percentile(values.T * gains + offsets, 1, axis=0).min(), offsets, name)
    return gains.round(9).tolist(), offsets.round(6).tolist()


def not_reflectance(name: str) -> ImageryError:
    return ImageryError(
        f"{name} is an 8-bit picture: its values end at 255, and the reflectance that the model "
        "needs is lost. Export the bands again as 16-bit or floating-point reflectance."
    )


def _check_offset(darkest: float, offsets: NDArray[np.float64], name: str) -> None:
    if OFFSET_FLOOR[0] <= darkest < OFFSET_FLOOR[1]:
        raise ImageryError(
            f"{name} has nothing darker than {darkest:.0f}, as if Sentinel-2's +1000 offset were "
            "left in. Add --offset 1000 to take it off, or --offset 0 if the ground is really "
            "that bright. Windows that differ take two values: --offset 0,1000."
        )
    if darkest < -500 and offsets.any():
        raise ImageryError(
            f"{name} is tagged with an offset that makes its reflectance negative, as if it had "
            "been taken off already. Add --offset 0 to ignore the tag."
        )
