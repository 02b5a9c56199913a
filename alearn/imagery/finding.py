"""Finds the bands of a window or a stack in a file, a folder or a Sentinel-2 product."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from rasterio.io import DatasetReader

from alearn.errors import ImageryError
from alearn.imagery import bands
from alearn.imagery.scenes import Part
from alearn.words import counted
from connectors import safe
from connectors.locations import Location, public_name
from connectors.rasters import MASK_NAME, is_netcdf, open_raster, rasters_in, variables_of

log = logging.getLogger(__name__)

YEAR_TAGS = ("YEAR", "WINDOW_B_PERIOD", "PRODUCT_START_TIME", "SENSING_TIME", "ACQUISITION_DATE")
"""TIFFTAG_DATETIME is not among them, since most software writes the time of saving there."""
DATE_AND_TIME = r"(\d{8}|\d{4}[-:/]\d\d[-:/]\d\d|\d\d[-./]\d\d[-./]\d{4})[T _][\d:.+Z-]*"
DATE_IN_NAME = r"(?<!\d)(20[0-4]\d)([-_]?)(?:0[1-9]|1[0-2])\2(?:0[1-9]|[12]\d|3[01])(?!\d)"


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
    if is_netcdf(location) and Path(location).exists() and (names := variables_of(Path(location))):
        return [_of_variables(Path(location), names, windows, chosen)]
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
            year=_year(dataset, location, windows),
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
    for mask in (file for file in files if MASK_NAME.search(file.stem)):
        _require_masked(parts[0], mask)
    with open_raster(parts[-1].location) as dataset:
        return BandSet(
            str(folder), parts, _grid(dataset), year=_year(dataset, parts[-1].location, windows)
        )


def _require_masked(part: Part, mask_file: Path) -> None:
    """Refuse a band with values where a separate file says that there is no data."""
    with part.open() as band, open_raster(mask_file) as mask:
        values, is_data = (each.read(1, out_shape=(256, 256), masked=True) for each in (band, mask))
    if ((values.filled(0) > 0) & (is_data.filled(0) == 0)).any():
        raise ImageryError(
            f"{part.location} has values where {mask_file.name} says that there is no data. Put "
            "the bands and the mask in one file, or move the mask away if those values are good."
        )


def _of_variables(path: Path, names: list[str], windows: int, chosen: Sequence[int]) -> BandSet:
    """Read a NetCDF file with a variable for each band, and a time for each window."""
    numbers = (
        bands.checked_numbers(chosen[:4], len(names), 1, path)
        if chosen
        else bands.by_name(names, 1, path)
    )
    with open_raster(path, names[numbers[0] - 1]) as dataset:
        if dataset.count != windows:
            raise ImageryError(
                f"{path} has {counted(dataset.count, 'date')}. A window needs one, and a stack "
                "two. Reduce each season to one image, such as its median, and give them as "
                "--window-a and --window-b."
            )
        times = range(1, windows + 1)
        parts = tuple(
            Part(path, (time,), names[number - 1]) for time in times for number in numbers
        )
        year = _last_year_of_netcdf(dataset) or _year(dataset, path, windows)
        return BandSet(str(path), parts, _grid(dataset), year=year)


def _last_year_of_netcdf(dataset: DatasetReader) -> int | None:
    for name, value in dataset.tags(dataset.count).items():
        units = dataset.tags().get(f"{name.removeprefix('NETCDF_DIM_')}#units", "")
        if since := re.match(r"(days|hours|seconds) since (\d{4})-(\d\d?)-(\d\d?)", units):
            start = date(*map(int, since.groups()[1:]))
            return (start + timedelta(**{since[1]: float(value)})).year
    return None


def _of_product(path: Path, windows: int) -> BandSet:
    product = safe.read_product(path)
    if windows != 1:
        raise ImageryError(
            f"{path} is a Sentinel-2 product of one date, and a scene needs two. Give one as "
            f"--window-a, and a later one as --window-b. {bands.ONE_SEASON}"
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


def _year(dataset: DatasetReader, location: Location, windows: int) -> int | None:
    """Return the year in the tags or, for one window, that of the first date in the file's name.

    A stack shows two dates, so one in its name is more likely the day of its export.
    """
    tags = {name.upper(): value for name, value in dataset.tags().items()}
    stated = " ; ".join(tags.get(name, "") for name in reversed(YEAR_TAGS))
    if years := re.findall(
        r"(?<![\d.:])20\d\d|(?<=\d\.\d\d\.)20\d\d", re.sub(DATE_AND_TIME, r"\1", stated)
    ):
        return int(years[-1])
    named = re.search(DATE_IN_NAME, public_name(location)) if windows == 1 else None
    other = year_in_name(re.sub(DATE_IN_NAME, "", public_name(location)))
    # Beside a year that is much earlier, the date is that of the export.
    return int(named[1]) if named and int(named[1]) - (other or int(named[1])) < 2 else None


def year_in_name(name: str) -> int | None:
    """Return the year that a file's name has, if it has just one. It may be any year, though."""
    years = set(re.findall(r"(?<![^\W_])20[0-4]\d(?![^\W_])", name))
    return int(*years) if len(years) == 1 else None
