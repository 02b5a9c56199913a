"""Reads land-cover maps of class codes, in any CRS and at any resolution."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from connectors.locations import Location, without_secrets
from connectors.rasters import open_raster, rasters_in, reading

NOT_OBSERVED = 27  # MapBiomas' code for pixels without an observation
ROWS_SAMPLED = 64
MIN_GAPS = 4  # The border of a state seldom leaves as many gaps in a row of its map.

LandCoverArguments = tuple[
    tuple[Location, ...], tuple[int, ...], int | None
]  # `LandCover`'s arguments


def map_files(locations: Sequence[Location]) -> list[Location]:
    """Return a map's files, with each folder replaced by the rasters in it."""
    files: list[Location] = []
    for location in locations:
        if not (isinstance(location, Path) and location.is_dir()):
            files.append(location)
        elif found := rasters_in(location) or _in_subfolders(location):
            files += found
        else:
            raise LandCoverError(f"{location} contains no raster. Give the land cover's files.")
    return files


def _in_subfolders(folder: Path) -> list[Path]:
    return [file for sub in sorted(folder.iterdir()) if sub.is_dir() for file in rasters_in(sub)]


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
            has_data = (classes >= 0) & ~np.isin(classes, self._no_data)
            # A mask is also 0 outside its own area, where another file may know better.
            np.copyto(codes, classes, where=has_data & ((classes > 0) | np.isnan(codes)))
        return codes

    def year_for(self, year: int | None) -> int | None:
        """Return the year of the map used for imagery of `year`, if its band or file names one."""
        dataset, band = self._layers(year)[0]
        file = next(file for file, opened in self._open.items() if opened is dataset)
        return _year_in(dataset.descriptions[band - 1] or "") or _years_of(self._files)[file]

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
        """Return the class codes, other than 0, that occur in a sample of the map's rows."""
        return set().union(*(sample.classes for sample in self._samples))

    @cached_property
    def legend(self) -> legends.Legend:
        """Return the legend of the map, and refuse files that have different ones."""
        _require_one_legend(self._samples)
        return legends.recognise(self.classes(), self.codes)

    def check(self) -> None:
        """Refuse a map with another legend in some year, or with a 0 that may be a class or not."""
        others = (
            layer for year in set(_years_of(self._files).values()) for layer in self._layers(year)
        )
        _require_one_legend(
            [
                *self._samples,
                *(_Sample.of(*layer) for layer in others if layer not in self._default_layers),
            ]
        )
        if self.legend is legends.OTHER and 0 in self._no_data:
            for sample in self._samples:
                if sample.has_zeros_inside:
                    raise LandCoverError(
                        f"{sample.name} has 0 all over the map and no no-data tag, so 0 may be a "
                        "class or missing data. Tag it with `gdal_edit -a_nodata 0` if it is "
                        "missing data, and with `-a_nodata 255` if it is a class."
                    )

    @property
    def centre(self) -> tuple[float, float]:
        """Return the longitude and latitude of the middle of the map's first file."""
        longitude, latitude = self._default_layers[0][0].lnglat()
        return longitude, latitude

    @cached_property
    def _samples(self) -> list["_Sample"]:
        return [_Sample.of(*layer) for layer in self._default_layers]

    @cached_property
    def _no_data(self) -> list[int]:
        """Return the codes that mean no data although no tag says so.

        0 lies outside a map of several classes, unless the map has its own legend and tags another
        value. In a mask of one class, 0 is all the other land.
        """
        classes = self.classes() - ({255} - set(self.codes))
        is_tagged = all(dataset.nodata is not None for dataset, _ in self._default_layers)
        is_mask = len(self.codes) == 1 and classes <= set(self.codes)
        codes = {255} if is_mask or (self.legend is legends.OTHER and is_tagged) else {0, 255}
        return sorted((codes | {NOT_OBSERVED} if self.legend.children else codes) - set(self.codes))


@dataclass(frozen=True)
class _Sample:
    """The classes in some rows of a file, and whether most have an untagged 0 between classes."""

    name: str
    classes: set[int]
    has_zeros_inside: bool

    @classmethod
    def of(cls, dataset: DatasetReader, band: int) -> Self:
        found: set[int] = set()
        gaps = []
        is_large = dataset.width > 20_000  # such as a country: read only a central strip
        left, width = ((dataset.width - 4096) // 2, 4096) if is_large else (0, dataset.width)
        for row in np.unique(np.linspace(0, dataset.height - 1, ROWS_SAMPLED, dtype=int)):
            with reading(dataset.name):
                values = dataset.read(
                    band, window=Window(left, row, width, 1), masked=True
                ).compressed()
            codes = np.unique(values[values > 0])
            if (codes % 1).any():
                raise LandCoverError(
                    f"{dataset.name} holds fractions, such as {codes[codes % 1 > 0][0]:.2f}, "
                    "not class codes. If it was resampled, do so again by nearest neighbour."
                )
            found.update(map(int, codes))
            gaps.append(np.count_nonzero(np.diff(np.flatnonzero(values)) > 1))
        return cls(dataset.name, found, bool(np.median(gaps) >= MIN_GAPS))


def _require_one_legend(samples: Sequence[_Sample]) -> None:
    for sample in samples:
        if legends.recognise(sample.classes) is legends.WORLDCOVER:
            for other in samples:
                if not legends.fits_worldcover(other.classes):
                    raise LandCoverError(
                        f"{sample.name} has {legends.WORLDCOVER.name}, and {other.name} has "
                        "another legend, so the same code would mean two things. Reclassify them "
                        "to one legend, or give only one of them."
                    )


def expand_codes(
    locations: Sequence[Location], agriculture: Collection[int], year: int | None
) -> list[int]:
    """Return the codes with their subclasses, refusing MapBiomas' codes for any other legend."""
    with LandCover(locations, agriculture, year) as landcover:
        legend = landcover.legend
    crops = legends.MAPBIOMAS.expand([legends.CROPS])
    if not legend.children and set(crops) <= set(agriculture):
        raise LandCoverError(
            f"{landcover.name} has {legend.name}, but `agriculture` in alearn.toml lists the crop "
            f"codes of MapBiomas. Set it to this map's own; WorldCover's is [{legends.CROPLAND}]."
        )
    return legend.expand(agriculture)


def _year_in(name: str) -> int | None:
    """Return the last year in a name, or else that of a period such as 20230101-20240101."""
    years = re.findall(r"(?<!\d)(?:19[89]|20[0-9])\d(?!\d)", name)
    years = years or re.findall(r"(?<!\d)(20\d\d)\d{4}[-_]20\d{6}(?!\d)", name)
    return int(years[-1]) if years else None


def _years_of(files: list[Location]) -> dict[Location, int | None]:
    """Return each file's year, from its name or else from a folder that not all the files share."""
    paths = [Path(without_secrets(file) if isinstance(file, str) else file) for file in files]
    shared = set.intersection(*(set(path.parents) for path in paths))
    return {
        file: _year_in(
            "/".join([*(f.name for f in path.parents[::-1] if f not in shared), path.stem])
        )
        for file, path in zip(files, paths, strict=True)
    }


def _files_of_year(files: list[Location], year: int | None) -> list[Location]:
    """Return the files of `year` if they have several years, and otherwise all files."""
    years = _years_of(files)
    if len(known := set(filter(None, years.values()))) < 2:
        return files
    if year not in known:
        raise _year_error(f"The land cover beside {files[0]}", known)
    if undated := [file for file in files if not years[file]]:
        raise LandCoverError(
            f"The land cover has several years, and {undated[0]} names none. Put its year in its "
            "name."
        )
    return [file for file in files if years[file] == year]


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
