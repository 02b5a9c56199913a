"""The files that a map is written as."""

from collections.abc import Collection, Mapping
from pathlib import Path

import geopandas as gpd
import rasterio
import rasterio.shutil
from pyproj import Geod

from alearn.errors import OutputError
from alearn.files import atomic, require_closed, require_finished, write_text
from connectors import fiboa
from connectors.geometry import DEGREES
from connectors.locations import Location
from connectors.qgis import Style
from connectors.rasters import writing
from connectors.vectors import slices, write_layers

VECTORS = (".parquet", ".gpkg", ".fgb", ".geojson", ".shp", ".kml")
RASTERS = (".tif", ".tiff")

IN_SHAPEFILES = {
    "metrics:area": "area_m2",
    "metrics:perimeter": "perim_m",
    "determination:method": "method",
    "probability": "prob",
    "harvest_year": "harvest",
}
"""Their columns have names of ten letters at most."""


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTERS


def check_output(path: Path, overwrite: bool, inputs: Collection[Location]) -> None:
    if path.resolve() in inputs:
        raise OutputError(
            f"{path} is imagery or another input, and would be replaced. Choose another name."
        )
    if path.suffix.lower() not in (*VECTORS, *RASTERS):
        raise OutputError(
            f"The suffix of {path} names no format. Use {', '.join(VECTORS)} for fields, or .tif."
        )
    require_free(path, overwrite)


def require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir() or (path.exists() and not overwrite):
        raise OutputError(f"{path} exists already. Choose another name, or add --overwrite.")
    require_closed(path)


def write_cog(source: Path, path: Path, legend: Mapping[str, tuple[int, int, int]]) -> None:
    """Publish a draft of one band. The legend names and colours its values from 0 up."""
    with atomic(path) as scratch, writing(scratch) as name:
        with rasterio.open(source, "r+") as raster:
            raster.write_colormap(1, dict(enumerate(legend.values())))
            raster.update_tags(CLASSES=", ".join(f"{n} {kind}" for n, kind in enumerate(legend)))
        require_finished(source)
        rasterio.shutil.copy(source, name, "COG", compress="deflate", resampling="nearest")


def write_fields(fields: gpd.GeoDataFrame, path: Path, model: str, style: Style) -> None:
    """Under fiboa's names, and with a style for QGIS beside them unless there is one.

    The fields have their area in square metres in the column `area`.
    """
    table = fiboa.table(fields.drop(columns="area"), fields["area"], _perimeters(fields))
    suffix = path.suffix.lower()
    names = IN_SHAPEFILES if suffix == ".shp" else {}
    with atomic(path) as scratch:
        if suffix == ".parquet":
            fiboa.write(table, scratch, path.stem, f"Predicted by alearn with the model {model}.")
        else:
            write_layers(scratch, {"fields": table.rename(columns=names)})
    if suffix != ".kml" and not path.with_suffix(".qml").exists():
        write_text(path.with_suffix(".qml"), style.xml(names))


def _perimeters(fields: gpd.GeoDataFrame) -> list[float]:
    earth = Geod(ellps="WGS84")
    shapes = (field for some in slices(fields) for field in some.geometry.to_crs(DEGREES))
    return [earth.geometry_length(field.boundary) for field in shapes]
