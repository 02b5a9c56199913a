"""Opens georeferenced rasters, with errors that a user can act on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from connectors.errors import RasterError


def open_raster(path: Path) -> DatasetReader:
    """Open `path` without reading its pixels. The caller closes it."""
    if not path.exists():
        raise RasterError(f"{path} does not exist. Check the path, or put the file back.")
    with reading(path), warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        dataset = rasterio.open(path)
    if not dataset.crs or dataset.transform.is_identity:
        dataset.close()
        raise RasterError(
            f"{path} has no CRS or no position on the ground. Export it again with its "
            "georeferencing, or assign a CRS (QGIS: Raster > Projections > Assign Projection)."
        )
    return dataset


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn GDAL's failures inside the block into a `RasterError` that names `path`."""
    try:
        yield
    except RasterioError as error:
        raise RasterError(
            f"{path} cannot be read as a raster ({error.__cause__ or error}). "
            "If it is damaged or cut short, download or export it again."
        ) from error
