"""Land-cover maps as downloaded: any CRS and resolution, class codes in the pixels."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from connectors.errors import LandCoverError
from connectors.rasters import open_raster, reading

NOT_OBSERVED = 27
"""MapBiomas' code for ground that it could not see."""


class LandCover:
    """Says where agriculture is, one chip at a time."""

    def __init__(self, path: Path, agriculture: Collection[int], year: int | None = None) -> None:
        self.path = path
        self.codes = sorted(agriculture)
        self._dataset = open_raster(path)
        self._band = _band_of_year(self._dataset, year)
        # In a legend of classes, 0 is outside the map whether tagged or not. In a mask of ones
        # and zeros, it is an answer.
        is_mask = set(self.codes) <= {0, 1}
        self._no_data = [] if is_mask else sorted({0, NOT_OBSERVED} - set(self.codes))

    def close(self) -> None:
        self._dataset.close()

    def agriculture(self, crs: str, transform: Affine, size: int) -> NDArray[np.float32]:
        """The map on a chip's grid, by nearest neighbour: 1, 0, or NaN where it has no data."""
        with (
            reading(self.path),
            WarpedVRT(
                self._dataset,
                crs=crs,
                transform=transform,
                width=size,
                height=size,
                resampling=Resampling.nearest,
                dtype="float32",
                nodata=np.nan,
            ) as warped,
        ):
            classes = warped.read(self._band)
        agriculture = np.isin(classes, self.codes).astype(np.float32)
        agriculture[np.isnan(classes) | np.isin(classes, self._no_data)] = np.nan
        return agriculture


def _band_of_year(dataset: DatasetReader, year: int | None) -> int:
    if dataset.count == 1:
        return 1
    bands = {
        int(found.group()): band
        for band, name in enumerate(dataset.descriptions, start=1)
        if (found := re.search(r"(?<!\d)(19|20)\d\d(?!\d)", name or ""))
    }
    if not bands:
        raise LandCoverError(
            f"{dataset.name} has {dataset.count} bands, and none is named by its year. Give a map "
            "with one band of class codes; a coloured picture of the map will not do."
        )
    if year is None or year not in bands:
        raise LandCoverError(
            f"{dataset.name} holds the years {min(bands)} to {max(bands)}. Choose one of them "
            "with `init --year`, or `year` under [landcover] in alearn.toml."
        )
    return bands[year]
