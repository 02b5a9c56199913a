"""Works out how a file's numbers become reflectance x 10000, which is what the models know."""

import logging
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from alearn.errors import ImageryError
from connectors.rasters import reading

log = logging.getLogger(__name__)

FULL = 10_000
LOOKS = ((5, 48), (40, 8))
"""Patches across a raster, and their size. The closer look is for a mostly empty scene."""

OFFSET_FLOOR = (950, 2000)
"""Where the darkest ground lies if Sentinel-2's +1000 was left in. Without it, it is near 200."""


def sample(parts: Sequence[tuple[DatasetReader, Sequence[int]]]) -> NDArray[np.float64]:
    """Patches from all over a scene's eight bands, as bands by pixels, with NaN for no data."""
    for look in LOOKS:
        values = np.concatenate([_patches(dataset, bands, *look) for dataset, bands in parts])
        if all(_with_data(window).size for window in np.split(values, 2)):
            return values
    log.warning(
        "A sample of %s finds no data in a window, so its values are taken as reflectance x 10000.",
        parts[0][0].name,
    )
    return values


def _with_data(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(values[:, np.isfinite(values).all(axis=0) & values.any(axis=0)])


def _patches(
    dataset: DatasetReader, bands: Sequence[int], across: int, size: int
) -> NDArray[np.float64]:
    rows, cols = (
        np.linspace(0, max(length - size, 0), min(across, length // size + 1), dtype=int)
        for length in dataset.shape
    )
    patches = []
    with reading(dataset.name):
        for row, col in product(rows, cols):
            patch = dataset.read(bands, window=Window(col, row, size, size), masked=True)
            patches.append(patch.astype(np.float64).filled(np.nan).reshape(len(bands), -1))
    return np.concatenate(patches, axis=1)


def calibrate(
    values: NDArray[np.float64],
    tags: NDArray[np.float64],
    offset: float | None,
    checked: bool,
    name: str,
) -> tuple[list[float], list[float]]:
    """The gain and the offset of a window's four bands, from a sample of them.

    `tags` holds the file's own scale and offset for each band. A given `offset` overrules them.
    Values are `checked` for the ways in which an export spoils reflectance.
    """
    values = _with_data(values)
    gains, offsets = tags.T
    brightest = np.percentile(values.T * gains + offsets, 99) if values.size else FULL
    if brightest <= 2:
        gains = gains * FULL
        offsets = offsets * FULL
    elif brightest <= 255 and checked:
        raise not_reflectance(name)
    if offset is not None:
        offsets = np.full(4, -offset)
    elif checked and values.size and np.ptp(values, axis=1).any():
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
