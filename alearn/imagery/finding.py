"""Finds the bands of a window or a stack in a file, a folder or a Sentinel-2 product."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rasterio.io import DatasetReader

from alearn.errors import ImageryError
from alearn.imagery import bands
from alearn.imagery.scenes import Part
from connectors import safe
from connectors.locations import Location
from connectors.rasters import open_raster, rasters_in

log = logging.getLogger(__name__)

YEAR_TAGS = ("YEAR", "WINDOW_B_PERIOD", "PRODUCT_START_TIME", "SENSING_TIME", "ACQUISITION_DATE")
"""TIFFTAG_DATETIME is not among them, since most software writes the time of saving there."""


@dataclass(frozen=True)
class BandSet:
    """The R, G, B and NIR bands of one window, or of both, on one grid.

    `offset` and `year` come from the files' metadata. Bands are `reflectance` unless they are named
    as something else, such as NDVI. They are `unnamed` if only their order tells them apart.
    """

    name: str
    parts: tuple[Part, ...]
    grid: tuple[object, ...]
    offset: float | None = None
    year: int | None = None
    reflectance: bool = True
    unnamed: bool = False


def band_sets_at(location: Location, windows: int, chosen: Sequence[int] = ()) -> list[BandSet]:
    """Return a band set for each grid. `chosen` numbers the bands, or the band files by name."""
    if isinstance(location, Path) and location.exists() and safe.is_product(location):
        return [_of_product(location, windows)]
    if not (isinstance(location, Path) and location.is_dir()):
        return [_of_file(location, windows, chosen)]
    products = [path for path in sorted(location.iterdir()) if safe.is_product(path)]
    files = rasters_in(location)
    if products and not files:
        return [_of_product(path, windows) for path in products]
    if not files:
        raise ImageryError(
            f"{location} has no imagery. Give a folder of GeoTIFFs or Sentinel-2 products, or an "
            "FTW folder with chips_<country>.parquet and s2_images in it."
        )
    band_files = _band_files_by_grid(files, any_name=bool(chosen))
    if not band_files:
        return [_of_file(file, windows, chosen) for file in files]
    return [_of_band_files(paths, windows, chosen) for paths in band_files]


def _of_file(location: Location, windows: int, chosen: Sequence[int]) -> BandSet:
    with open_raster(location) as dataset:
        if chosen:
            numbers = bands.checked_numbers(chosen, dataset.count, windows, location)
        else:
            numbers = bands.find_bands(dataset, windows)
        names = bands.names_of(dataset)
        unnamed = not chosen and not any(names)
        return BandSet(
            str(location),
            (Part(location, tuple(numbers)),),
            _grid(dataset),
            year=_year(dataset),
            reflectance=bool(chosen) or unnamed or bands.has_colours(names),
            unnamed=unnamed,
        )


def _band_files_by_grid(files: list[Path], any_name: bool) -> list[list[Path]]:
    """Group band files by grid, keeping only the finest resolution: a download may have several."""
    by_grid = defaultdict(list)
    pixels = {}
    for file in files:
        with open_raster(file) as dataset:
            if dataset.count < 4:
                by_grid[_grid(dataset)].append(file)
                if any_name or bands.has_colours([file.stem]):
                    pixels[_grid(dataset)] = dataset.res[0]
    if not pixels and sum(map(len, by_grid.values())) == len(files):
        return [files]  # so that the error lists their names
    return [by_grid[grid] for grid, pixel in pixels.items() if pixel < 1.5 * min(pixels.values())]


def _of_band_files(files: list[Path], windows: int, chosen: Sequence[int]) -> BandSet:
    folder = files[0].parent
    if chosen:
        numbers = bands.checked_numbers(chosen, len(files), windows, folder)
    else:
        numbers = bands.by_name([file.stem for file in files], windows, folder)
    parts = tuple(Part(files[number - 1], (1,)) for number in numbers)
    with open_raster(parts[-1].location) as dataset:
        return BandSet(str(folder), parts, _grid(dataset), year=_year(dataset))


def _of_product(path: Path, windows: int) -> BandSet:
    product = safe.read_product(path)
    if windows != 1:
        raise ImageryError(
            f"{path} is a Sentinel-2 product of one date, and a scene needs two. Give one as "
            "--window-a, and a later one as --window-b."
        )
    if not product.is_surface_reflectance:
        log.warning("%s is level 1C, but published models use L2A. Expect worse maps.", path)
    parts = tuple(
        Part(path / member, (1,)) if path.is_dir() else Part(path, (1,), member)
        for member in product.members
    )
    with parts[0].open() as dataset:
        return BandSet(str(path), parts, _grid(dataset), product.offset, product.year)


def _grid(dataset: DatasetReader) -> tuple[object, ...]:
    """Return a key that is equal for rasters whose corners agree to a hundredth of a pixel."""
    corners = (round(edge / dataset.res[0], 2) for edge in dataset.bounds)
    return dataset.crs.to_string(), dataset.shape, *corners


def _year(dataset: DatasetReader) -> int | None:
    tags = {name.upper(): value for name, value in dataset.tags().items()}
    stated = " ".join(tags.get(name, "") for name in reversed(YEAR_TAGS))
    years = re.findall(r"(?<![\d.:])20\d\d", stated)
    return int(years[-1]) if years else None
