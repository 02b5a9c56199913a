"""Reads and writes vector files: GDAL's formats, zip archives of them, and GeoParquet."""

from connectors.vectors.frames import in_crs, slices, words
from connectors.vectors.paths import require_file
from connectors.vectors.reading import (
    Area,
    column_types,
    describe_strays,
    download_area,
    layer_names,
    polygons_and_strays,
    read_polygons,
    read_shapes,
)
from connectors.vectors.writing import write_layers

__all__ = ["Area", "column_types", "layer_names", "read_polygons", "read_shapes", "require_file"]
__all__ += [
    "describe_strays",
    "download_area",
    "in_crs",
    "polygons_and_strays",
    "slices",
    "words",
    "write_layers",
]
