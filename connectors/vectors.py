"""Vector files in any format that GDAL knows, and GeoParquet."""

import logging
import warnings
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import shapely
from pyarrow import ArrowException
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import GEOSException

from connectors.errors import VectorError

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".geoparquet")
IN_DEGREES = (".geojson", ".json")
"""Formats whose readers assume longitude and latitude."""


def read_polygons(path: Path, layer: str | None = None) -> gpd.GeoDataFrame:
    """The file's polygons, valid and flat, with column names in lower case.

    Of several layers, the one named `layer` is read.
    """
    frame = _read(path, layer)
    if not isinstance(frame, gpd.GeoDataFrame):
        raise VectorError(f"{path} is a table without shapes. Give a layer of polygons.")
    if frame.crs is None:
        raise VectorError(
            f"{path} has no CRS, so its shapes cannot be placed. Assign one in your GIS and save "
            "it again; a shapefile needs its .prj beside it."
        )
    frame = frame.rename(columns=lambda name: name.strip().lower())
    frame = frame.set_geometry(frame.select_dtypes("geometry").columns[0])
    if not np.isfinite(shapely.get_coordinates(frame.geometry.values)).all():
        raise VectorError(f"{path} has coordinates that are not numbers. Repair it in your GIS.")
    if (shapeless := frame.geometry.is_empty | frame.geometry.isna()).any():
        log.warning("%s: features left out, with no readable shape: %d.", path, shapeless.sum())
    frame = frame[~shapeless]
    shapes = frame.geometry.force_2d().make_valid(method="structure", keep_collapsed=False)
    polygons = frame.set_geometry(shapes)[shapely.area(shapes.values) > 0]
    if len(frame) and not len(polygons):
        raise VectorError(
            f"{path} holds points or lines, and no polygons. Turn its outlines into polygons "
            "(QGIS: Lines to Polygons)."
        )
    if polygons.crs.is_geographic and (abs(polygons.total_bounds) > 360).any():
        raise VectorError(
            f"{path} is marked as longitude and latitude, but its coordinates are not degrees. "
            "Assign its real CRS in your GIS and save it again."
        )
    return polygons.reset_index(drop=True)


def layer_names(path: Path) -> list[str]:
    """Those that have shapes. A file that GDAL cannot open has none."""
    try:
        return [name for name, shapes in pyogrio.list_layers(path) if shapes is not None]
    except DataSourceError:
        return []


def words(frame: gpd.GeoDataFrame, column: str) -> list[str]:
    """A column's values as lower-case text without padding; empty where there is no value."""
    return list(frame[column].astype("string").fillna("").str.strip().str.lower())


def write_layers(path: Path, layers: dict[str, gpd.GeoDataFrame], multi: bool = False) -> None:
    """Write polygons in the format that the suffix names. Only a GeoPackage takes several."""
    suffix = path.suffix.lower()
    for name, frame in layers.items():
        if suffix in PARQUET:
            frame.to_parquet(path)
            continue
        placed = frame.to_crs(4326) if suffix in IN_DEGREES else frame
        try:
            # Shapefiles warn of each column name that they shorten.
            with warnings.catch_warnings(action="ignore"):
                kind = "MultiPolygon" if multi or frame.empty else None
                pyogrio.write_dataframe(
                    placed, path, layer=name, geometry_type=kind, promote_to_multi=multi or None
                )
        except (DataSourceError, DataLayerError, ValueError) as error:
            raise VectorError(
                f"{path.name} cannot be written ({error}). Check the free space, and that its "
                "name ends in .gpkg, .geojson, .fgb, .shp or .parquet."
            ) from error


def _read(path: Path, layer: str | None) -> gpd.GeoDataFrame:
    if not path.exists():
        raise VectorError(f"{path} does not exist. Check the path.")
    try:
        if path.suffix.lower() in PARQUET:
            return gpd.read_parquet(path)
        names = layer_names(path)
        if len(names) > 1 and layer not in names:
            rename = f"name it {layer!r}, or " if layer else ""
            raise VectorError(
                f"{path} has several layers ({', '.join(names)}). To say which one you mean, "
                f"{rename}export it to a file of its own."
            )
        chosen = layer if layer in names else next(iter(names), None)
        with warnings.catch_warnings(action="ignore"):  # GDAL's, at each ring that is then closed
            return gpd.read_file(path, layer=chosen, on_invalid="fix")
    except (DataSourceError, DataLayerError, ArrowException, GEOSException, ValueError) as error:
        raise VectorError(
            f"{path} cannot be read as a vector layer ({error}). Save it as a GeoPackage from "
            "your GIS."
        ) from error
