"""Field boundaries as fiboa 0.3 lays them out (fiboa.org), with Vecorel's geometry metrics."""

import json
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

SCHEMAS = [
    "https://vecorel.org/specification/v0.1.0/schema.yaml",
    "https://fiboa.org/specification/v0.3.0/schema.yaml",
]
REQUIRED = {"id": pa.string(), "geometry": pa.binary()}
OPTIONAL = {
    "metrics:area": pa.float32(),
    "metrics:perimeter": pa.float32(),
    "determination:method": pa.string(),
}


def table(
    fields: gpd.GeoDataFrame, areas: NDArray[np.float64], perimeters: Sequence[float]
) -> gpd.GeoDataFrame:
    """Areas are in square metres and perimeters in metres. The fields' own columns follow."""
    columns = {
        "id": np.arange(1, len(fields) + 1).astype(str),
        "metrics:area": np.round(areas, 1),
        "metrics:perimeter": np.round(perimeters, 1),
        "determination:method": np.full(len(fields), "auto-imagery"),
    }
    return fields.assign(**columns)[[*columns, *fields.columns]]


def write(fields: gpd.GeoDataFrame, path: Path, name: str, details: str) -> None:
    """GeoParquet 1.1, with fiboa's types and its collection in the file's metadata."""
    fields.to_parquet(path, index=False, write_covering_bbox=True, schema_version="1.1.0")
    plain = pq.read_table(path, memory_map=False)
    types = REQUIRED | OPTIONAL
    columns = [
        pa.field(
            column.name, types.get(column.name, column.type), nullable=column.name not in REQUIRED
        )
        for column in plain.schema
    ]
    collection = {"schemas": {name: SCHEMAS}, "collection": name, "determination:details": details}
    metadata = {b"geo": plain.schema.metadata[b"geo"], b"collection": json.dumps(collection)}
    pq.write_table(plain.cast(pa.schema(columns, metadata)), path, compression="zstd")
