"""Reads land-cover maps of class codes, in any CRS and at any resolution."""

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

NOT_OBSERVED = 27  # MapBiomas' code for pixels without an observation
ROWS_SAMPLED = 64

LandCoverArguments = tuple[
    tuple[Location, ...], tuple[int, ...], int | None
]  # `LandCover`'s arguments


def map_files(locations: Sequence[Location]) -> list[Location]:
    """Return a map's files, with each folder replaced by the rasters in it."""
    files: list[Location] = []
    for location in locations:
        if not (isinstance(location, Path) and location.is_dir()):
            files.append(location)
        elif found := rasters_in(location):
            files += found
        else:
            raise LandCoverError(f"{location} contains no raster. Give the land cover's files.")
    return files


class LandCover:
    """A land-cover map, in one or several files, is read onto the grid of one chip at a time.

    If it has several years, imagery uses its own year where the map has it, and otherwise `year`.
    """

    def __init__(
        self, locations: Sequence[Location], agriculture: Collection[int], year: int | None = None
    ) -> None:
        self.name = ", ".join(map(str, locations))
        self.codes = sorted(agriculture)
        self._files = map_files(locations)
        self._open: dict[Location, DatasetReader] = {}
        self._default_layers = self._layers_of(year)
        self._by_year = {None: self._default_layers, year: self._default_layers}
        # In a map of classes, 0 is no data even if it is not tagged. In a 0/1 mask, it is a value.
        is_mask = set(self.codes) <= {0, 1}
        self._no_data = [] if is_mask else sorted({0, NOT_OBSERVED} - set(self.codes))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for dataset in self._open.values():
            dataset.close()

    def agriculture(
        self, crs: str, transform: Affine, shape: tuple[int, ...], year: int | None = None
    ) -> NDArray[np.float32]:
        """Return the map on a grid, with 1 for agriculture, 0 for the rest and NaN for no data."""
        return self.is_agriculture(self.on_grid(crs, transform, shape, year))

    def is_agriculture(self, codes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return 1 for the codes of agriculture and 0 for the others, keeping NaN."""
        return np.where(np.isnan(codes), codes, np.isin(codes, self.codes))

    def on_grid(
        self, crs: str, transform: Affine, shape: tuple[int, ...], year: int | None = None
    ) -> NDArray[np.float32]:
        """Return the map's codes on a grid, by nearest neighbour, with NaN for no data."""
        codes = np.full(shape, np.nan, np.float32)
        grid = {"dst_crs": crs, "dst_transform": transform, "resampling": Resampling.nearest}
        for dataset, band in self._layers(year):
            classes = np.empty_like(codes)
            with reading(dataset.name):
                reproject(rasterio.band(dataset, band), classes, **grid, dst_nodata=np.nan)
            np.copyto(codes, classes, where=(classes >= 0) & ~np.isin(classes, self._no_data))
        return codes

    def year_for(self, year: int | None) -> int | None:
        """Return the year of the map used for imagery of `year`, if its band or file names one."""
        dataset, band = self._layers(year)[0]
        return _year_in(dataset.descriptions[band - 1] or "") or _year_in(Path(dataset.name).stem)

    def _layers(self, year: int | None) -> list[tuple[DatasetReader, int]]:
        if year not in self._by_year:
            try:
                self._by_year[year] = self._layers_of(year)
            except LandCoverError:  # the map lacks this year
                self._by_year[year] = self._default_layers
        return self._by_year[year]

    def _layers_of(self, year: int | None) -> list[tuple[DatasetReader, int]]:
        files = _files_of_year(self._files, year)
        self._open |= {file: open_raster(file) for file in files if file not in self._open}
        return [(self._open[file], _band_of_year(self._open[file], year)) for file in files]

    def classes(self) -> set[int]:
        """Return the class codes that occur in a sample of the map's rows."""
        found: set[int] = set()
        for dataset, band in self._default_layers:
            is_large = dataset.width > 20_000  # such as a country: read only a central strip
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


def expand_codes(
    locations: Sequence[Location], agriculture: Collection[int], year: int | None
) -> list[int]:
    """Return the codes with their subclasses, refusing MapBiomas' codes for any other legend."""
    with LandCover(locations, agriculture, year) as landcover:
        legend = legends.recognise(landcover.classes())
    crops = legends.MAPBIOMAS.expand([legends.CROPS])
    if legend is not legends.MAPBIOMAS and set(crops) <= set(agriculture):
        raise LandCoverError(
            f"{landcover.name} has {legend.name}, but `agriculture` in alearn.toml lists the crop "
            f"codes of MapBiomas. Set it to this map's own; WorldCover's is [{legends.CROPLAND}]."
        )
    return legend.expand(agriculture)


def _year_in(name: str) -> int | None:
    years = re.findall(r"(?<!\d)(?:19[89]|20[0-9])\d(?!\d)", name)
    return int(years[-1]) if years else None


def _files_of_year(files: list[Location], year: int | None) -> list[Location]:
    """Return the files of `year` if their names have several years, and otherwise all files."""
    years = {_year_in(Path(file).stem) for file in files} - {None}
    if len(years) < 2:
        return files
    if year not in years:
        raise _year_error(f"The land cover beside {files[0]}", {y for y in years if y})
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
            "with one band of class codes; a coloured picture of the map cannot be used."
        )
    if year is None or year not in bands:
        raise _year_error(dataset.name, bands)
    return bands[year]


def _year_error(what: str, years: Collection[int]) -> LandCoverError:
    span = f"the years {min(years)} to {max(years)}" if len(years) > 1 else f"only {min(years)}"
    return LandCoverError(
        f"{what} has {span}. Choose the year with `init --year`, or `year` under [landcover] in "
        "alearn.toml."
    )
