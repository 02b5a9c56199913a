"""Writes field boundaries in the fiboa 0.3 schema (fiboa.org), with Vecorel's geometry metrics."""

import io
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from connectors.vectors import slices

SCHEMAS = [
    "https://vecorel.org/specification/v0.1.0/schema.yaml",
    "https://fiboa.org/specification/v0.3.0/schema.yaml",
]
REQUIRED = {"id": pa.string(), "geometry": pa.binary()}
METRICS = {"metrics:area": pa.float32(), "metrics:perimeter": pa.float32()}
TYPES = REQUIRED | METRICS | {"determination:method": pa.string()}


def table(
    fields: gpd.GeoDataFrame,
    areas: NDArray[np.float64],
    perimeters: Sequence[float],
    is_manual: NDArray[np.bool_],
) -> gpd.GeoDataFrame:
    """Return the fields with fiboa's columns first. Areas are in m2 and perimeters in metres."""
    columns = {
        "id": np.arange(1, len(fields) + 1).astype(str),
        "metrics:area": np.round(areas, 1),
        "metrics:perimeter": np.round(perimeters, 1),
        "determination:method": np.where(is_manual, "manual", "auto-imagery"),
    }
    return fields.assign(**columns)[[*columns, *fields.columns]]


def write(fields: gpd.GeoDataFrame, path: Path, name: str, details: str) -> None:
    """Write GeoParquet 1.1 with fiboa's column types and collection metadata."""
    groups = map(_row_group, slices(fields))
    first = next(groups)
    geo = json.loads(first.schema.metadata[b"geo"])
    if len(fields):
        kinds = sorted(set(fields.geom_type))
        geo["columns"]["geometry"] |= {"bbox": list(fields.total_bounds), "geometry_types": kinds}
    columns = [
        pa.field(each.name, TYPES.get(each.name, each.type), nullable=each.name not in REQUIRED)
        for each in first.schema
    ]
    collection = {"schemas": {name: SCHEMAS}, "collection": name, "determination:details": details}
    schema = pa.schema(columns, {"geo": json.dumps(geo), "collection": json.dumps(collection)})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in chain([first], groups):
            writer.write_table(group.cast(schema))


def _row_group(fields: gpd.GeoDataFrame) -> pa.Table:
    """Convert through a file, because only then does GeoPandas add metadata and bounding boxes."""
    file = io.BytesIO()
    fields.to_parquet(file, index=False, write_covering_bbox=True, schema_version="1.1.0")
    return pq.read_table(file)
