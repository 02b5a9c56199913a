"""Checks and writes the files of a map."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count
from pathlib import Path

import geopandas as gpd
import rasterio
import rasterio.shutil
from pyproj import Geod

from alearn.errors import OutputError
from alearn.files import atomic, require_closed, require_finished, write_text
from alearn.maps.columns import CHECKED, IN_SHAPEFILES
from connectors import fiboa
from connectors.geometry import DEGREES
from connectors.locations import Location
from connectors.qgis import Style
from connectors.rasters import writing
from connectors.vectors import slices, write_layers
from connectors.vectors.formats import FORMATS, format_of

RASTERS = (".tif", ".tiff")


def is_raster(path: Path) -> bool:
    """Return whether a path has the suffix of a GeoTIFF."""
    return path.suffix.lower() in RASTERS


def check_output(path: Path, overwrite: bool, inputs: Collection[Location]) -> None:
    """Refuse an output that is one of the inputs, has an unknown format, or is in use."""
    if path.resolve() in inputs:
        raise OutputError(
            f"{path} is imagery or another input, and would be replaced. Choose another name."
        )
    if path.suffix.lower() not in (*FORMATS, *RASTERS):
        raise OutputError(
            f"{path} has an unknown suffix. Use {', '.join(FORMATS)} for fields, or .tif."
        )
    require_free(path, overwrite)


def require_free(path: Path, overwrite: bool) -> None:
    """Refuse a path that is a folder, is open elsewhere, or exists without `overwrite`."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise OutputError(f"{path} exists already. Choose another name, or add --overwrite.")
    require_closed(path)


def write_cog(source: Path, path: Path, legend: Mapping[str, tuple[int, int, int]]) -> None:
    """Write one band as a cloud-optimised GeoTIFF. `legend` names and colours 0, 1 and so on."""
    with atomic(path) as scratch, writing(scratch) as name:
        with rasterio.open(source, "r+") as raster:
            raster.write_colormap(1, dict(enumerate(legend.values())))
            raster.update_tags(CLASSES=", ".join(f"{n} {kind}" for n, kind in enumerate(legend)))
        require_finished(source)
        rasterio.shutil.copy(source, name, "COG", compress="deflate", resampling="nearest")


def write_fields(fields: gpd.GeoDataFrame, path: Path, model: str, style: Style) -> None:
    """Write fields with an `area` in m² under fiboa's names, and a QGIS style unless one exists."""
    earth = Geod(ellps="WGS84")
    outlines = (field for some in slices(fields) for field in some.geometry.to_crs(DEGREES))
    perimeters = [earth.geometry_length(outline.boundary) for outline in outlines]
    is_checked = (fields["source"] == CHECKED).to_numpy(bool)
    table = fiboa.table(fields.drop(columns="area"), fields["area"], perimeters, is_checked)
    format = format_of(path)
    names = _short_names(table.columns) if format.has_short_names else {}
    with atomic(path) as scratch:
        if format.is_parquet:
            details = f"Predicted by alearn with the model {model}."
            details += " Fields whose source is `checked` are people's." * bool(is_checked.any())
            fiboa.write(table, scratch, path.stem, details)
        else:
            write_layers(scratch, {"fields": table.rename(columns=names)})
    if format.takes_qgis_style and not path.with_suffix(".qml").exists():
        write_text(path.with_suffix(".qml"), style.xml(names))


def _short_names(columns: Iterable[str]) -> dict[str, str]:
    """Return distinct names of at most ten bytes. GDAL would cut them inside a letter."""
    names: dict[str, str] = {}
    for column in columns:
        wanted = IN_SHAPEFILES.get(column, column).encode()
        endings = chain([""], (f"_{number}" for number in count(2)))
        tries = (wanted[: 10 - len(end)].decode(errors="ignore") + end for end in endings)
        names[column] = next(
            name for name in tries if name.lower() not in map(str.lower, names.values())
        )
    return names
