"""Writes polygon layers, and checks that each was saved completely."""

import warnings
from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse

import geopandas as gpd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.raw import read as read_raw

from connectors.errors import VectorError
from connectors.geometry import DEGREES
from connectors.vectors.formats import FORMATS, ROWS_AT_ONCE, format_of
from connectors.vectors.frames import in_crs
from connectors.vectors.paths import pyogrio_path


def write_layers(path: Path, layers: dict[str, gpd.GeoDataFrame], multi: bool = False) -> None:
    """Write layers in the format that the suffix names; with `multi`, all as multipolygons."""
    format = format_of(path)
    for name, frame in layers.items():
        if format.is_parquet:
            frame.to_parquet(path)
            continue
        projected = in_crs(frame, DEGREES) if format.lonlat_only else frame
        try:
            # The shapefile driver warns about each column name that it shortens.
            with warnings.catch_warnings(action="ignore"), pyogrio_path(path) as target:
                pyogrio.write_dataframe(
                    projected,
                    target,
                    layer=name,
                    driver=format.driver,
                    geometry_type="MultiPolygon" if multi or frame.empty else None,
                    promote_to_multi=multi or None,
                    layer_options=dict(format.options),
                )
                _require_complete(target, name, len(frame))
        except (DataSourceError, DataLayerError, ValueError, ParseError) as error:
            advice = "Check the free space, and any limit on the size of a file."
            if path.suffix.lower() not in FORMATS:
                advice = f"Check that its name ends in one of {', '.join(FORMATS)}."
            raise VectorError(f"{path.name} cannot be written ({error}). {advice}") from error


def _require_complete(path: Path, layer: str, features: int) -> None:
    """Read a layer back, because GDAL reports no error when it fails to finish a file."""
    format = format_of(path)
    name = layer if format.has_layers else None
    found = 0
    if format.feature_tag:
        for _, element in iterparse(path):
            found += element.tag.endswith(format.feature_tag)
            element.clear()
    else:
        step = features if format.is_text else ROWS_AT_ONCE
        for start in range(0, features or 1, step or 1):
            _, _, shapes, _ = read_raw(path, name, skip_features=start, max_features=step or None)
            found += sum(shape is not None for shape in shapes)
    if found < features:
        raise ValueError(f"only {found} of its {features} features were saved")
    if format.has_spatial_index:
        capabilities = pyogrio.read_info(path, name)["capabilities"]
        if not capabilities["fast_spatial_filter"]:
            raise ValueError("its spatial index was not saved")
