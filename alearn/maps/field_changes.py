"""Decides which fields are new, lost, split or joined between two years.

A model's outlines vary a little between years, so a pixel counts as changed only if its
probabilities have moved clearly.
"""

from collections.abc import Sequence
from enum import StrEnum

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.imagery.chip import BACKGROUND, BOUNDARY, INTERIOR
from alearn.imagery.mosaic import Mosaic
from alearn.maps.class_rasters import as_share
from alearn.model.blending import Strip

BANDS = ("to_background", "to_boundary", "replaced")
"""The pixels that are background or boundary in the other year, and that background's cover."""

MIN_SHIFT = 0.25
MIN_CHANGED = 0.1
"""A change to a smaller share of a field is taken as noise along its edge."""

MIN_INSIDE = 0.7
MIN_PART = 0.1
"""A field is a part of another if their overlap is 70% of the part and 10% of the whole."""


class Kind(StrEnum):
    """The ways in which a field can change."""

    NEW = "new"
    LOST = "lost"
    SPLIT = "split"
    JOINED = "joined"


def change_bands(
    strips: Sequence[Strip],
    classes: Sequence[NDArray[np.uint16]],
    is_sure: NDArray[np.bool_],
    covers: NDArray[np.uint16],
) -> NDArray[np.uint16]:
    """Return the `BANDS` of the first of two years. `covers` is the second's land cover.

    The classes alone decide where both years are checked, which `is_sure` marks. Where only one is,
    the model must see the change too, or else each of its errors would look like one.
    """
    has_risen = (strips[1].probabilities - strips[0].probabilities >= MIN_SHIFT) | is_sure
    to_background = (classes[1] == BACKGROUND) & has_risen[BACKGROUND]
    to_boundary = (classes[1] == BOUNDARY) & has_risen[BOUNDARY] & (classes[0] == INTERIOR)
    return np.array([as_share(to_background), as_share(to_boundary), covers * to_background])


def describe(
    earlier: gpd.GeoDataFrame, later: gpd.GeoDataFrame, mosaic: Mosaic, min_area: float
) -> list[gpd.GeoDataFrame]:
    """Return both years' fields with the columns `change` and `change_ha`."""
    described = []
    pixel = abs(mosaic.transform.determinant) ** 0.5
    splits = _divided(earlier, later, pixel)
    joins = _divided(later, earlier, pixel)
    years = (
        (earlier, Kind.LOST, list(splits), [part for parts in joins.values() for part in parts]),
        (later, Kind.NEW, [part for parts in splits.values() for part in parts], list(joins)),
    )
    for fields, new_or_lost, split, joined in years:
        areas = shapely.area(fields.geometry.values) / pixel**2 * mosaic.pixel_area
        converted = fields["to_background"].to_numpy() * areas
        is_converted = converted >= np.maximum(MIN_CHANGED * areas, min_area / 2)
        kinds = np.full(len(fields), None, object)
        kinds[split] = Kind.SPLIT.value
        kinds[joined] = Kind.JOINED.value
        kinds[is_converted] = new_or_lost.value
        changed = np.where(is_converted, converted, areas * kinds.astype(bool))
        replaced = fields["replaced"] * (kinds == Kind.NEW.value)
        described.append(fields.assign(change=kinds, change_ha=changed / 10_000, replaced=replaced))
    return described


def _divided(
    wholes: gpd.GeoDataFrame, others: gpd.GeoDataFrame, pixel: float
) -> dict[int, list[int]]:
    """Return the rows of the fields that are several in the other year, with their parts' rows."""
    parts = others.geometry.to_numpy()
    tree = shapely.STRtree(parts)
    divided = {}
    for row in np.flatnonzero(wholes["to_boundary"] > 0):
        whole = wholes.geometry.iloc[row]
        near = tree.query(whole)
        shared = shapely.area(parts[near] & whole)
        is_inside = shared >= MIN_INSIDE * shapely.area(parts[near])
        inside = near[is_inside & (shared >= MIN_PART * whole.area)]
        union = shapely.union_all(parts[inside])
        line = (shapely.length(parts[inside]).sum() - union.length) / 2
        is_drawn = wholes["to_boundary"].iloc[row] * whole.area >= line * pixel / 2
        if len(inside) > 1 and union.area > whole.area / 2 and is_drawn:
            divided[int(row)] = inside.tolist()
    return divided
