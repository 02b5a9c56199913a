"""Works out how a file's numbers become reflectance x 10000, which is what the models know."""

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
"""No sensor gives a value outside this range. One that lies there is a fill, tagged or not."""

LOOKS = ((5, 48), (40, 8))
"""Patches across a raster, and their size. The closer look is for a mostly empty scene."""
MOST_SEARCHED = 22_000**2
"""The pixels of four Sentinel-2 tiles."""

Values = NDArray[np.float64]
"""Bands by pixels."""


@dataclass(frozen=True)
class Calibration:
    """A band's values times its gain, plus its offset, are reflectance x 10000."""

    gains: Values
    offsets: Values

    @classmethod
    def of(
        cls, values: Values, tags: Values, scales: Sequence[float], offset: float | None
    ) -> "Calibration":
        """For a window, from a sample of it, and each band's tags of scale and offset.

        Given `scales` or an `offset` overrule the tags. Values that end at 2 are plain reflectance.
        """
        tagged = cls(*tags.T)
        ground = tagged(without_fills(values))
        if scales:
            found = cls(FULL / np.array(scales, np.float64), np.zeros(4))
        elif ground.size and np.percentile(ground, 99) <= 2:
            found = cls(tagged.gains * FULL, tagged.offsets * FULL)
        else:
            found = tagged
        offsets = found.offsets if offset is None else np.full(4, -float(offset))
        return cls(found.gains.round(9), offsets.round(6))

    def __call__(self, values: Values) -> Values:
        return values * self.gains[:, None] + self.offsets[:, None]


def sample(
    parts: Sequence[tuple[DatasetReader, Sequence[int]]], nodata: float | None
) -> list[Values]:
    """For each window of a scene, the pixels with data in patches from all over it."""
    for look in LOOKS:
        read = [patches(dataset, bands, *look) for dataset, bands in parts]
        windows = [_with_data(window, nodata) for window in np.split(np.concatenate(read), 2)]
        if not any(is_flat(window).all() for window in windows):
            return windows
    if all(window.size for window in windows):
        return windows
    return _first_data(parts, nodata)


def _first_data(
    parts: Sequence[tuple[DatasetReader, Sequence[int]]], nodata: float | None
) -> list[Values]:
    """Search a scene block by block for data that the patches missed. It may have none."""
    lead = parts[0][0]
    if lead.width * lead.height > MOST_SEARCHED:
        raise ImageryError(
            f"A sample of {lead.name} finds no data in a window, and the scene is past the limit "
            "for searching all of it, so its values cannot be checked. Crop it to its data."
        )
    for block in subdivide(Window(0, 0, lead.width, lead.height), 512, 512):
        with reading(lead.name):
            read = [dataset.read(bands, window=block, masked=True) for dataset, bands in parts]
        values = np.concatenate([bands.astype(np.float64).filled(np.nan) for bands in read])
        windows = [_with_data(window, nodata) for window in values.reshape(2, 4, -1)]
        if all(window.size for window in windows):
            break
    return windows


def is_flat(values: Values) -> NDArray[np.bool_]:
    """Which pixels have one value in all bands, as a fill has and ground has not."""
    return np.asarray((values == values[0]).all(axis=0))


def without_fills(values: Values) -> Values:
    flat = is_flat(values)
    return values if flat.all() else values[:, ~flat]


def is_fill(window: NDArray[np.floating], nodata: float) -> NDArray[np.bool_]:
    """Which pixels of a window hold a given fill. Ground too may have 255, say, in one band."""
    matches = window == nodata
    return np.asarray(matches.all(axis=0) if 0 <= nodata < POSSIBLE[1] else matches.any(axis=0))


def _with_data(values: Values, nodata: float | None) -> Values:
    has_data = (abs(values) < 1e30).all(axis=0) & values.any(axis=0)
    return np.asarray(values[:, has_data & ~is_fill(values, nodata or 0)])


def patches(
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
