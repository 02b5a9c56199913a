"""Works out how to convert a file's values to reflectance x 10000, which the models expect."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window, subdivide

from alearn.errors import ImageryError
from connectors.errors import RasterError
from connectors.rasters import reading

FULL = 10_000
POSSIBLE = (-9000, 30_000)
"""No sensor gives a value outside this range. Any such value is a fill, tagged or not."""

SAMPLINGS = ((5, 48), (40, 8))
"""The number of squares sampled across a raster, and their size. The second is for sparse data."""
MAX_SEARCHED_PIXELS = 22_000**2
"""This is the size of four Sentinel-2 tiles."""

Values = NDArray[np.float64]
"""An array with a row for each band and a column for each pixel."""


@dataclass(frozen=True)
class Calibration:
    """The gain and offset of each band: value x gain + offset is reflectance x 10000."""

    gains: Values
    offsets: Values

    @classmethod
    def of(
        cls, values: Values, tags: Values, scales: Sequence[float], offset: float | None
    ) -> "Calibration":
        """Return a window's calibration, from a sample and each band's scale and offset tags.

        Given `scales` or an `offset` override the tags. Values up to 2 are read as reflectance, so
        a tag that would shrink them further is left over from before they were scaled.
        """
        tagged = cls(*tags.T)
        if (
            values.size
            and (tagged.gains < 0.01).all()
            and np.percentile(without_fills(values), 99) <= 2
        ):
            tagged = cls(np.ones(4), np.zeros(4))
        pixels = tagged(without_fills(values))
        if scales:
            found = cls(FULL / np.array(scales, np.float64), np.zeros(4))
        elif pixels.size and np.percentile(pixels, 99) <= 2:
            found = cls(tagged.gains * FULL, tagged.offsets * FULL)
        else:
            found = tagged
        offsets = found.offsets if offset is None else np.full(4, -float(offset))
        return cls(found.gains.round(9), offsets.round(6))

    def __call__(self, values: Values) -> Values:
        """Return a window's raw values as reflectance x 10000."""
        return values * self.gains[:, None] + self.offsets[:, None]


def sample(
    parts: Sequence[tuple[DatasetReader, Sequence[int]]], nodata: float | None
) -> list[Values]:
    """Return each window's pixels with data, from small squares all over a scene."""
    for sampling in SAMPLINGS:
        read = [read_squares(dataset, bands, *sampling) for dataset, bands in parts]
        windows = [_with_data(window, nodata) for window in np.split(np.concatenate(read), 2)]
        if not any(is_flat(window).all() for window in windows):
            return windows
    if all(window.size for window in windows):
        return windows
    return _first_data(parts, nodata)


def _first_data(
    parts: Sequence[tuple[DatasetReader, Sequence[int]]], nodata: float | None
) -> list[Values]:
    """Search a whole scene for data that the sample missed. It may have none."""
    first = parts[0][0]
    if first.width * first.height > MAX_SEARCHED_PIXELS:
        raise ImageryError(
            f"A sample of {first.name} finds no data in a window, and the scene is past the limit "
            "for searching all of it, so its values cannot be checked. Crop it to its data."
        )
    for square in subdivide(Window(0, 0, first.width, first.height), 512, 512):
        with reading(first.name):
            read = [dataset.read(bands, window=square, masked=True) for dataset, bands in parts]
        values = np.concatenate([bands.astype(np.float64).filled(np.nan) for bands in read])
        windows = [_with_data(window, nodata) for window in values.reshape(2, 4, -1)]
        if all(window.size for window in windows):
            break
    return windows


def is_flat(values: Values) -> NDArray[np.bool_]:
    """Return which pixels have the same value in all bands, as a fill does and land does not."""
    return np.asarray((values == values[0]).all(axis=0))


def without_fills(values: Values) -> Values:
    """Return the pixels that are not flat, or all of them if all are flat."""
    flat = is_flat(values)
    return values if flat.all() else values[:, ~flat]


def is_fill(window: NDArray[np.floating], nodata: float) -> NDArray[np.bool_]:
    """Return which pixels of a window have a fill value. Land may have 255, say, in one band."""
    matches = np.isclose(window, nodata, rtol=1e-6, atol=0)  # since -0.1 has no exact float32
    return np.asarray(matches.all(axis=0) if 0 <= nodata < POSSIBLE[1] else matches.any(axis=0))


def _with_data(values: Values, nodata: float | None) -> Values:
    has_data = (abs(values) < 1e30).all(axis=0) & values.any(axis=0)
    return np.asarray(values[:, has_data & ~is_fill(values, nodata or 0)])


def read_squares(
    dataset: DatasetReader, bands: Sequence[int], across: int, size: int, skips_damage: bool = False
) -> Values:
    """Return the pixels of evenly spaced squares of a raster, with NaN for no data."""
    rows, cols = (
        np.linspace(0, max(length - size, 0), min(across, length // size + 1), dtype=int)
        for length in dataset.shape
    )
    found = []
    for row, col in product(rows, cols):
        try:
            with reading(dataset.name):
                patch = dataset.read(bands, window=Window(col, row, size, size), masked=True)
        except RasterError:
            if not skips_damage:
                raise
            patch = np.ma.MaskedArray(
                np.zeros((len(bands), *np.minimum(dataset.shape, size))), True
            )
        found.append(patch.astype(np.float64).filled(np.nan).reshape(len(bands), -1))
    return np.concatenate(found, axis=1)
