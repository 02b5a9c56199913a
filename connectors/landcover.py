"""Land-cover maps as downloaded: any CRS and resolution, class codes in the pixels."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.io import DatasetReader
from rasterio.warp import reproject
from rasterio.windows import Window

from connectors import legends
from connectors.errors import LandCoverError
from connectors.locations import Location
from connectors.rasters import open_raster, rasters_in, reading

NOT_OBSERVED = 27
"""MapBiomas' code for ground that it could not see."""

ROWS_SAMPLED = 64


def map_files(locations: Sequence[Location]) -> list[Location]:
    """The files of a map, each named itself or by its folder."""
    files: list[Location] = []
    for location in locations:
        if not (isinstance(location, Path) and location.is_dir()):
            files.append(location)
        elif found := rasters_in(location):
            files += found
        else:
            raise LandCoverError(f"{location} holds no raster. Name the land-cover map's files.")
    return files


class LandCover:
    """Says where agriculture is, a chip at a time. The map may be split over several files."""

    def __init__(
        self, locations: Sequence[Location], agriculture: Collection[int], year: int | None = None
    ) -> None:
        self.name = ", ".join(map(str, locations))
        self.codes = sorted(agriculture)
        datasets = [open_raster(file) for file in _of_year(map_files(locations), year)]
        self._bands = [(dataset, _band_of_year(dataset, year)) for dataset in datasets]
        # In a legend of classes, 0 is outside the map whether tagged or not. In a mask of ones
        # and zeros, it is an answer.
        is_mask = set(self.codes) <= {0, 1}
        self._no_data = [] if is_mask else sorted({0, NOT_OBSERVED} - set(self.codes))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for dataset, _band in self._bands:
            dataset.close()

    def agriculture(
        self, crs: str, transform: Affine, shape: tuple[int, ...]
    ) -> NDArray[np.float32]:
        """The map on another grid, by nearest neighbour: 1, 0, or NaN where it has no data."""
        agriculture = np.full(shape, np.nan, np.float32)
        for dataset, band in self._bands:
            classes = np.empty_like(agriculture)
            with reading(dataset.name):
                reproject(
                    rasterio.band(dataset, band),
                    classes,
                    dst_crs=crs,
                    dst_transform=transform,
                    dst_nodata=np.nan,
                    resampling=Resampling.nearest,
                )
            known = (classes >= 0) & ~np.isin(classes, self._no_data)
            np.copyto(agriculture, np.isin(classes, self.codes), where=known)
        return agriculture

    def classes(self) -> set[int]:
        """The codes in a sample of the map's rows, no data apart."""
        found: set[int] = set()
        for dataset, band in self._bands:
            is_large = dataset.width > 20_000  # a whole country: keep to a strip down its middle
            left, width = ((dataset.width - 4096) // 2, 4096) if is_large else (0, dataset.width)
            for row in np.unique(np.linspace(0, dataset.height - 1, ROWS_SAMPLED, dtype=int)):
                with reading(dataset.name):
                    values = dataset.read(band, window=Window(left, row, width, 1), masked=True)
                codes = np.unique(values.compressed())
                codes = codes[codes > 0]
                if (codes % 1).any():
                    raise LandCoverError(
                        f"{dataset.name} holds fractions, such as {codes[codes % 1 > 0][0]:.2f}, "
                        "not class codes. If it was resampled, do so again by nearest neighbour."
                    )
                found.update(map(int, codes))
        return found


def meant_codes(
    locations: Sequence[Location], agriculture: Collection[int], year: int | None
) -> list[int]:
    """The codes with their children in the map's legend, unless they are another legend's."""
    with LandCover(locations, agriculture, year) as landcover:
        legend = legends.recognise(landcover.classes())
    crops = legends.MAPBIOMAS.expand([legends.CROPS])
    if legend is not legends.MAPBIOMAS and set(crops) <= set(agriculture):
        raise LandCoverError(
            f"{landcover.name} has {legend.name}, but `agriculture` in alearn.toml holds the crop "
            f"codes of MapBiomas. Set it to this map's own; WorldCover's is [{legends.CROPLAND}]."
        )
    return legend.expand(agriculture)


def _year_in(name: str) -> int | None:
    years = re.findall(r"(?<!\d)(?:19[89]|20[0-9])\d(?!\d)", name)
    return int(years[-1]) if years else None


def _of_year(files: list[Location], year: int | None) -> list[Location]:
    """Files named for several years are a series, not the parts of one map."""
    years = {_year_in(Path(file).stem) for file in files} - {None}
    if len(years) < 2:
        return files
    if year not in years:
        raise _choose_year(f"The land cover beside {files[0]}", {y for y in years if y})
    return [file for file in files if _year_in(Path(file).stem) == year]


def _band_of_year(dataset: DatasetReader, year: int | None) -> int:
    bands = {
        found: band
        for band, name in enumerate(dataset.descriptions, start=1)
        if (found := _year_in(name or ""))
    }
    if dataset.count == 1 and (year is None or not bands):
        return 1
    if not bands:
        raise LandCoverError(
            f"{dataset.name} has {dataset.count} bands, and none is named by its year. Give a map "
            "with one band of class codes; a coloured picture of the map will not do."
        )
    if year is None or year not in bands:
        raise _choose_year(dataset.name, bands)
    return bands[year]


def _choose_year(what: str, years: Collection[int]) -> LandCoverError:
    span = f"the years {min(years)} to {max(years)}" if len(years) > 1 else f"only {min(years)}"
    return LandCoverError(
        f"{what} holds {span}. Choose the year with `init --year`, or `year` under [landcover] in "
        "alearn.toml."
    )
