"""Makes one layer of the fields of mosaics that overlap, as the tiles of two UTM zones do.

Each mosaic is mapped on its own pixels. Of two copies of a field, the one that lies further inside
its imagery is kept. A field that neither mosaic holds whole is joined from its pieces.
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

CUT = 4
"""A field with no more pixels of `margin` than this may go on beyond its imagery."""

SLIVER = 15
"""In metres: half of the widest overlap that two drawings of one edge make."""


def combine(layers: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """In the layers' CRS if they share one, and else in longitude and latitude."""
    crs = layers[0].crs.to_wkt() if all(each.crs == layers[0].crs for each in layers) else DEGREES
    layers = [layer for layer in layers if len(layer)] or layers[:1]
    if len(layers) == 1:
        return in_crs(layers[0], crs)
    plane = equal_area_around(layers[0].crs.to_wkt(), *layers[0].total_bounds[:2])
    fields = pd.concat([layer.to_crs(plane) for layer in layers], ignore_index=True)
    origins = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
    shapes = _settled(fields.geometry.to_numpy().copy(), origins, fields["margin"].to_numpy())
    settled = fields.set_geometry(gpd.array.from_shapely(shapes, plane))
    return in_crs(settled[~settled.geometry.isna()], crs).reset_index(drop=True)


def _settled(
    shapes: NDArray[np.object_], origins: NDArray[np.int64], margins: NDArray[np.int64]
) -> NDArray[np.object_]:
    """The shapes without overlaps between mosaics, and None for each that has yielded."""
    ranks = np.lexsort((origins, -margins)).argsort()
    ones, others = shapely.STRtree(shapes.copy()).query(shapes)
    yields = (origins[ones] != origins[others]) & (ranks[ones] > ranks[others])
    betters = defaultdict(list)
    for one, other in zip(ones[yields], others[yields], strict=True):
        betters[one].append(other)
    holders = np.arange(len(shapes))  # the field that holds each one's ground
    for index in sorted(betters, key=lambda index: ranks[index]):
        shape = shapes[index]
        rivals = [rival for rival in np.unique(holders[betters[index]]) if shapes[rival]]
        cut = [rival for rival in rivals if max(margins[rival], margins[index]) <= CUT]
        rest_of_it = next((r for r in cut if (shapes[r] & shape).buffer(-SLIVER).area), None)
        free = shape - shapely.union_all([shapes[r] for r in rivals if r != rest_of_it])
        shapes[index] = None
        if rest_of_it is not None:
            shapes[rest_of_it] = _largest(shapes[rest_of_it] | free)
            holders[index] = rest_of_it
        elif _largest(free).area > shape.area / 2:
            shapes[index] = _largest(free)
    return shapes


def _largest(shape: shapely.Geometry) -> shapely.Polygon:
    return max(polygons_of([shape]), key=lambda part: part.area, default=shapely.Polygon())
