"""Combines the fields of overlapping mosaics, such as those of two UTM zones, into one layer.

Each mosaic is mapped on its own pixels. Of two copies of a field, the one that lies further inside
its imagery is kept. A field that is cut off in both mosaics is joined from its pieces.
"""

from collections import defaultdict
from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from alearn.labels.outlines import polygons_of
from connectors.geometry import DEGREES, equal_area_around
from connectors.vectors import in_crs

CUT_MARGIN = 4
"""A field whose `margin` is at most this many pixels may continue beyond its imagery."""

SLIVER = 15
"""Two tracings of the same edge overlap by at most twice this many metres."""


def combine(layers: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """Return one layer, in the layers' CRS if they share one, or else in degrees."""
    crs = layers[0].crs.to_wkt() if all(each.crs == layers[0].crs for each in layers) else DEGREES
    layers = [layer for layer in layers if len(layer)] or layers[:1]
    if len(layers) == 1:
        return in_crs(layers[0], crs)
    plane = equal_area_around(layers[0].crs.to_wkt(), *layers[0].total_bounds[:2])
    fields = pd.concat([layer.to_crs(plane) for layer in layers], ignore_index=True)
    origins = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
    margins = fields["margin"].to_numpy()
    outlines = _without_overlaps(fields.geometry.to_numpy().copy(), origins, margins)
    resolved = fields.set_geometry(gpd.array.from_shapely(outlines, plane))
    return in_crs(resolved[~resolved.geometry.isna()], crs).reset_index(drop=True)


def _without_overlaps(
    outlines: NDArray[np.object_], origins: NDArray[np.int64], margins: NDArray[np.int64]
) -> NDArray[np.object_]:
    """Return the outlines without overlaps between mosaics, and None for each that is dropped."""
    ranks = np.lexsort((origins, -margins)).argsort()
    ones, others = shapely.STRtree(outlines.copy()).query(outlines)
    loses = (origins[ones] != origins[others]) & (ranks[ones] > ranks[others])
    preferred = defaultdict(list)
    for one, other in zip(ones[loses], others[loses], strict=True):
        preferred[one].append(other)
    merged_into = np.arange(len(outlines))
    for index in sorted(preferred, key=lambda index: ranks[index]):
        outline = outlines[index]
        neighbours = [n for n in np.unique(merged_into[preferred[index]]) if outlines[n]]
        cut = [n for n in neighbours if max(margins[n], margins[index]) <= CUT_MARGIN]
        other_half = next((n for n in cut if (outlines[n] & outline).buffer(-SLIVER).area), None)
        free = outline - shapely.union_all([outlines[n] for n in neighbours if n != other_half])
        outlines[index] = None
        if other_half is not None:
            outlines[other_half] = _largest(outlines[other_half] | free)
            merged_into[index] = other_half
        elif _largest(free).area > outline.area / 2:
            outlines[index] = _largest(free)
    return outlines


def _largest(outline: shapely.Geometry) -> shapely.Polygon:
    return max(polygons_of([outline]), key=lambda part: part.area, default=shapely.Polygon())
