"""Refuses a survey that has other shapes than the fields of one year."""

import logging

import numpy as np
import shapely

from alearn.errors import LabelError
from alearn.labels.surveys import Layer, Survey
from alearn.words import counted
from connectors.vectors import describe_strays

log = logging.getLogger(__name__)

MIN_OVERLAP = 0.3
"""Neighbours may overlap by less than this share of the smaller one."""
SLIVER_SHARE = 0.02  # of the median polygon
SAME_IOU = 0.9
MAX_OVERLAPPING_SHARE = 0.1
MIN_OVERLAPPING = 3
"""Fewer overlapping polygons than these are taken for slips, or for a field within another."""


def require_only_fields(survey: Survey, is_complete: bool) -> None:
    """Refuse points that may be fields, polygons around other fields, and two sets of outlines."""
    layer = survey.fields
    strays = layer.strays
    for unknown in survey.unknown if len(strays) else ():
        strays = strays[~strays.intersects(unknown.table.to_crs(strays.crs).union_all())]
    if len(strays) and (is_complete or survey.presence_only):
        log.warning("%s has %s. Only its polygons are read.", layer.path, describe_strays(strays))
    elif len(strays):
        raise LabelError(
            f"{layer.path} has {describe_strays(strays)}. If they mark fields, draw those, cover "
            "them with --unknown, or give --presence-only. If not, delete them or add --complete."
        )
    if not layer.names_chips:  # alearn's own files repeat a field on each chip that it reaches
        _require_no_overlaps(layer)


def _require_no_overlaps(layer: Layer) -> None:
    shapes = layer.table.geometry.to_numpy()
    areas = shapely.area(shapes)
    inner, outer = shapely.STRtree(shapely.point_on_surface(shapes)).query(shapes, "contains")[::-1]
    inner, outer = inner[inner != outer], outer[inner != outer]
    shared = shapely.area(shapes[inner] & shapes[outer])
    is_copy = shared > SAME_IOU * (areas[inner] + areas[outer] - shared)
    overlaps = ~is_copy & (shared > MIN_OVERLAP * np.minimum(areas[inner], areas[outer]))
    overlaps &= shared > SLIVER_SHARE * np.median(areas if len(areas) else 0)
    held = np.bincount(outer[overlaps & (shared > 0.8 * areas[inner])], minlength=len(shapes))
    if (around := np.flatnonzero(held > 1)).size:
        raise LabelError(
            f"{layer.path} has {counted(len(around), 'polygon')} with several others inside, the "
            f"first at {_place(shapes[around[0]])}. Delete the outlines of farms or districts. If "
            "it is a field, cut the others out of it."
        )
    involved = np.union1d(inner[overlaps], outer[overlaps])
    if len(involved) > max(MIN_OVERLAPPING, MAX_OVERLAPPING_SHARE * len(shapes)):
        raise LabelError(
            f"In {layer.path}, {len(involved):,} of {len(shapes):,} polygons overlap or lie inside "
            f"another, the first at {_place(shapes[involved[0]])}. If they are of several years, "
            "put the year in a column `year` and give --year. Otherwise delete those that are no "
            "fields."
        )
    if (around := np.flatnonzero(held)).size:
        log.warning(
            "%s has %s with another inside, the first at %s. Both are taken for fields. If the "
            "outer one is a farm, delete it and import the file again with --done.",
            layer.path,
            counted(len(around), "polygon"),
            _place(shapes[around[0]]),
        )


def _place(shape: shapely.Geometry) -> str:
    point = shape.point_on_surface()
    return f"{point.x:.7g}, {point.y:.7g}"
