"""What became of each field between two years.

A model draws the same ground a little differently each year. So no pixel has changed unless the
probabilities on it have moved clearly.
"""

from collections.abc import Sequence
from enum import StrEnum

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.chips.chip import BACKGROUND, BOUNDARY, INTERIOR
from alearn.mapping import drafts
from alearn.mapping.blending import Strip
from alearn.mapping.mosaic import Mosaic

BANDS = ("turned", "lined", "replaced")
"""Of a year's fields: what is no field in the other year, what is a line there, and what the
former was covered by in the other year."""

MIN_SHIFT = 0.25
MIN_TURNED = 0.1
"""Less of a field than this is an edge that wavers."""

INSIDE = 0.7
"""A field with this share of itself inside another year's field is a part of it."""

MIN_PART = 0.1


class Kind(StrEnum):
    NEW = "new"
    LOST = "lost"
    SPLIT = "split"
    JOINED = "joined"


def evidence(
    strips: Sequence[Strip], classes: Sequence[NDArray[np.uint16]], covers: NDArray[np.uint16]
) -> NDArray[np.uint16]:
    """The `BANDS` of the first of two years. `covers` is the second's land cover."""
    shift = strips[1].probabilities - strips[0].probabilities
    turned = (classes[1] == BACKGROUND) & (shift[BACKGROUND] >= MIN_SHIFT)
    lined = (classes[1] == BOUNDARY) & (shift[BOUNDARY] >= MIN_SHIFT) & (classes[0] == INTERIOR)
    return np.array([drafts.as_share(turned), drafts.as_share(lined), covers * turned])


def describe(
    earlier: gpd.GeoDataFrame, later: gpd.GeoDataFrame, mosaic: Mosaic, min_area: float
) -> list[gpd.GeoDataFrame]:
    """Both years' fields, with the `change` of each and its `change_ha`."""
    described = []
    pixel = abs(mosaic.transform.determinant) ** 0.5
    splits = _divided(earlier, later, pixel)
    joins = _divided(later, earlier, pixel)
    years = (
        (earlier, Kind.LOST, list(splits), [part for parts in joins.values() for part in parts]),
        (later, Kind.NEW, [part for parts in splits.values() for part in parts], list(joins)),
    )
    for fields, turned_as, split, joined in years:
        areas = shapely.area(fields.geometry.values) / pixel**2 * mosaic.pixel_area
        turned = fields["turned"].to_numpy() * areas
        has_turned = turned >= np.maximum(MIN_TURNED * areas, min_area / 2)
        kinds = np.full(len(fields), None, object)
        kinds[split] = Kind.SPLIT.value
        kinds[joined] = Kind.JOINED.value
        kinds[has_turned] = turned_as.value
        changed = np.where(has_turned, turned, areas * kinds.astype(bool))
        replaced = fields["replaced"] * (kinds == Kind.NEW.value)
        described.append(fields.assign(change=kinds, change_ha=changed / 10_000, replaced=replaced))
    return described


def _divided(
    wholes: gpd.GeoDataFrame, others: gpd.GeoDataFrame, pixel: float
) -> dict[int, list[int]]:
    """The rows of the fields that are several in the other year, each with the rows of those."""
    parts = others.geometry.to_numpy()
    tree = shapely.STRtree(parts)
    divided = {}
    for row in np.flatnonzero(wholes["lined"] > 0):
        whole = wholes.geometry.iloc[row]
        near = tree.query(whole)
        shared = shapely.area(parts[near] & whole)
        inside = near[
            (shared >= INSIDE * shapely.area(parts[near])) & (shared >= MIN_PART * whole.area)
        ]
        union = shapely.union_all(parts[inside])
        line = (shapely.length(parts[inside]).sum() - union.length) / 2
        is_drawn = wholes["lined"].iloc[row] * whole.area >= line * pixel / 2
        if len(inside) > 1 and union.area > whole.area / 2 and is_drawn:
            divided[int(row)] = inside.tolist()
    return divided
