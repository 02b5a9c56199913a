"""Converts GeoDataFrames that are already in memory."""

from collections.abc import Iterator

import geopandas as gpd

from connectors.geometry import reproject


def in_crs(frame: gpd.GeoDataFrame, crs: str) -> gpd.GeoDataFrame:
    """Return the frame reprojected. Unlike `to_crs`, this splits shapes at the antimeridian."""
    if frame.crs == crs:
        return frame
    shapes = reproject(frame.geometry.to_numpy(), frame.crs.to_wkt(), crs)
    return frame.set_geometry(gpd.array.from_shapely(shapes, crs), crs=crs)


def slices(frame: gpd.GeoDataFrame, rows: int = 5000) -> Iterator[gpd.GeoDataFrame]:
    """Yield the frame in slices, so that a large one can be converted without a full copy."""
    for start in range(0, max(len(frame), 1), rows):
        yield frame.iloc[start : start + rows]


def words(frame: gpd.GeoDataFrame, column: str) -> list[str]:
    """Return a column's values as stripped, lower-case text, and missing values as empty text."""
    return list(frame[column].astype("string").fillna("").str.strip().str.lower())
