"""Opens georeferenced rasters, on a disk or at a URL, with errors that a user can act on."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, MemoryFile

from connectors.errors import RasterError
from connectors.locations import Location

SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2")
NETCDF = ".nc"
MASK_NAME = re.compile(r"^alpha$|data_?mask", re.IGNORECASE)
REMOTE_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_TIMEOUT": 120,
}
CACHE_BYTES = 128 * 2**20

# `open_raster` raises an error instead. The filter is global, as a local one is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def rasters_in(folder: Path) -> list[Path]:
    """Return the rasters in a folder, without sidecar files and hidden files."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in SUFFIXES)
    return sorted(file for file in files if not file.name.startswith("."))


def open_raster(location: Location, member: str = "") -> DatasetReader:
    """Open a raster, or a `member` of a zip or NetCDF file. The caller closes it."""
    if isinstance(location, Path) and not location.exists():
        raise RasterError(location, "does not exist. Check the path, or put the file back.")
    with reading(location), rasterio.Env(**{} if isinstance(location, Path) else REMOTE_SETTINGS):
        form = 'NETCDF:"{}":{}' if is_netcdf(location) else "/vsizip/{{{}}}/{}"
        dataset = rasterio.open(form.format(location, member) if member else location)
    if not dataset.crs or dataset.transform.is_identity:
        dataset.close()
        raise RasterError(
            location,
            "has no CRS or no position on the ground. Export it again with its "
            "georeferencing, or assign a CRS (QGIS: Raster > Projections > Assign Projection).",
        )
    if not (dataset.crs.is_projected or dataset.crs.is_geographic):
        dataset.close()
        raise RasterError(
            location,
            "is in a local CRS, whose coordinates have no place on Earth. Georeference it, or "
            "assign its real CRS (QGIS: Raster > Projections > Assign Projection).",
        )
    return dataset


def is_netcdf(location: Location) -> bool:
    """Return whether a location is a NetCDF file on disk."""
    return isinstance(location, Path) and location.suffix.lower() == NETCDF


def variables_of(path: Path) -> list[str]:
    """Return the names of the rasters in a NetCDF file, or none if it holds a single one."""
    with reading(path), rasterio.open(path) as dataset:
        return [name.rpartition(":")[2] for name in dataset.subdatasets]


def mask_bands(dataset: DatasetReader) -> list[int]:
    """Return the numbers of the bands that are 0 where there is no data: alpha, or `dataMask`."""
    described = zip(dataset.indexes, dataset.colorinterp, dataset.descriptions, strict=True)
    return [
        number
        for number, kind, name in described
        if kind is ColorInterp.alpha or MASK_NAME.search(name or "")
    ]


def small_cache() -> rasterio.Env:
    """Return a context that limits GDAL's cache, which a long read would grow to 5% of memory."""
    return rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES)


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Turn GDAL's failures inside this context into a `RasterError` that names the raster."""
    try:
        yield
    except RasterioError as error:
        advice = "If it is damaged or cut short, download or export it again."
        if "://" in str(location):
            advice = "Check the address and the connection."
        raise RasterError(
            location, f"cannot be read as a raster ({error.__cause__ or error}). {advice}"
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[str]:
    """Yield a name under which GDAL can write a raster, which is then saved as `path`.

    GDAL writes to memory, because it reports no error when it fails to finish a file on disk.
    """
    with MemoryFile() as file:
        try:
            yield file.name
        except (CPLE_BaseError, RasterioError) as error:
            cause = f"cannot be written ({error}). Check the free space."
            raise RasterError(path.name, cause) from error
        path.write_bytes(file.getbuffer())


def source_files(location: Location) -> list[Location]:
    """Return a raster's own file and, for a VRT, all the files that it reads its pixels from."""
    found = [location]
    for file in found:
        if isinstance(file, Path) and file.suffix.lower() == ".vrt" and file.exists():
            with reading(file), rasterio.open(file) as dataset:
                sources = {Path(name).resolve() for name in dataset.files}
            found += sorted(path for path in sources.difference(found) if path.is_file())
    return found
