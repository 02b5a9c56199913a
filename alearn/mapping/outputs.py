"""The files that a map is written as."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import shapely
from pyproj import Geod
from rasterio.io import DatasetWriter

from alearn.chips.chip import DEGREES, EQUAL_AREA
from alearn.errors import OutputError
from alearn.files import atomic
from alearn.labels.outlines import polygons_of
from alearn.mapping.mosaic import Mosaic
from connectors import fiboa
from connectors.locations import Location
from connectors.rasters import writing
from connectors.vectors import write_layers

VECTORS = (".parquet", ".gpkg", ".fgb", ".geojson")
RASTERS = (".tif", ".tiff")
NO_DATA = 255


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTERS


def check_output(path: Path, overwrite: bool, imagery: Collection[Location]) -> None:
    if path.resolve() in imagery:
        raise OutputError(f"{path} is imagery, and would be replaced. Choose another name.")
    if path.suffix.lower() not in (*VECTORS, *RASTERS):
        raise OutputError(
            f"The suffix of {path} names no format. Use {', '.join(VECTORS)} for fields, or .tif."
        )
    if path.is_dir() or (path.exists() and not overwrite):
        raise OutputError(f"{path} exists already. Choose another name, or add --overwrite.")


def draft(path: Path, mosaic: Mosaic, names: Sequence[str], dtype: str = "uint8") -> DatasetWriter:
    """A scratch raster on a mosaic's grid, to be written from the top down."""
    size = mosaic.width, mosaic.height, len(names)
    raster = rasterio.open(
        path, "w", "GTiff", *size, mosaic.crs, mosaic.transform, dtype, interleave="band"
    )
    raster.descriptions = tuple(names)
    return raster


def write_cog(source: Path, path: Path, legend: Mapping[str, tuple[int, int, int]]) -> None:
    """Publish a draft of one band. The legend names and colours its values from 0 up."""
    with writing(path), rasterio.open(source, "r+") as raster:
        raster.nodata = NO_DATA
        raster.write_colormap(1, dict(enumerate(legend.values())))
        raster.update_tags(CLASSES=", ".join(f"{n} {name}" for n, name in enumerate(legend)))
    with atomic(path) as scratch, writing(path):
        rasterio.shutil.copy(source, scratch, "COG", compress="deflate", resampling="nearest")


def combine(layers: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """The fields of several mosaics. Where they overlap, the earlier mosaic's keep the ground."""
    if len(layers) == 1:
        return layers[0]
    crs = layers[0].crs if all(layer.crs == layers[0].crs for layer in layers) else DEGREES
    fields = pd.concat([layer.to_crs(crs) for layer in layers], keys=range(len(layers)))
    origin = fields.index.get_level_values(0).to_numpy()
    shapes = fields.geometry.to_numpy().copy()
    kept = np.ones(len(fields), bool)
    tree = shapely.STRtree(shapes.copy())
    later, earlier = tree.query(shapes, "intersects")
    for index in np.unique(later[origin[later] > origin[earlier]]):
        others = tree.query(shapes[index])
        others = others[kept[others] & (origin[others] < origin[index])]
        parts = polygons_of([shapes[index] - shapely.union_all(shapes[others])])
        rest = max(parts, key=lambda part: part.area, default=shapely.Polygon())
        kept[index] = rest.area > shapes[index].area / 2
        shapes[index] = rest
    return fields.set_geometry(gpd.array.from_shapely(shapes, crs))[kept].reset_index(drop=True)


def write_fields(fields: gpd.GeoDataFrame, path: Path, min_area: float, model: str) -> int:
    """Write the fields with their measurements, under fiboa's names in every format."""
    areas = fields.to_crs(EQUAL_AREA).area
    fields = fields[areas >= min_area].reset_index(drop=True)
    table = fiboa.table(fields, areas[areas >= min_area].to_numpy(), _perimeters(fields))
    with atomic(path) as scratch:
        if path.suffix.lower() == ".parquet":
            fiboa.write(table, scratch, path.stem, f"Predicted by alearn with the model {model}.")
        else:
            write_layers(scratch, {"fields": table})
    return len(table)


def _perimeters(fields: gpd.GeoDataFrame) -> list[float]:
    earth = Geod(ellps="WGS84")
    return [earth.geometry_length(outline) for outline in fields.to_crs(DEGREES).boundary]
