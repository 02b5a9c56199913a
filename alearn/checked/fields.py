"""The values that describe what people have checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Polygon

from alearn.imagery.chip import Chip, Grid
from alearn.labels.outlines import polygons_of
from connectors.geometry import EQUAL_AREA, repaired, reproject, transformer

Shapes = NDArray[np.object_]

NEAR = 0.2
"""Outlines touch if they are this many pixels apart, as they can be after saving in degrees."""
SLIVER = 1.5
"""A part of a field that is nowhere wider than this many pixels comes from inexact drawing."""


@dataclass(frozen=True)
class CheckedChip:
    """One label, with the area that it makes `known` and its `fields`, in the CRS `plane`.

    The fields of a survey end where their outlines do. Other outlines may just stop at the chip's
    edge. `as_drawn` has what an annotator drew at the edge, including the margin, and `draws_on`
    says whether that annotator usually follows a field into the margin.
    """

    grid: Grid
    known: Geometry
    fields: Sequence[Polygon]
    made_on: str = ""
    is_survey: bool = False
    as_drawn: Sequence[Geometry] = ()
    draws_on: bool = False
    read_with_margin: Callable[[], Chip] | None = None
    other_crs: str | None = None

    @property
    def plane(self) -> str:
        """The chip's own CRS, unless the label was moved to another."""
        return self.other_crs or self.grid.crs

    @cached_property
    def frame(self) -> Polygon:
        """The chip's outline."""
        return self._in(self.plane, self.grid.footprint) if self.other_crs else self.grid.footprint

    @cached_property
    def pixel(self) -> float:
        """The side of a pixel in the units of the CRS."""
        return float(self.frame.area**0.5 / self.grid.size)

    def in_crs(self, crs: str) -> "CheckedChip":
        """Return a label that is in its chip's CRS in another one."""
        if crs == self.grid.crs:
            return self
        fields, drawn = (
            list(repaired(reproject(np.array(shapes, object), self.grid.crs, crs)))
            for shapes in (self.fields, self.as_drawn)
        )
        return replace(
            self, known=self._in(crs, self.known), fields=fields, as_drawn=drawn, other_crs=crs
        )

    def _in(self, crs: str, area: Geometry) -> Geometry:
        """A chip's straight edge is curved in another CRS."""
        curved = area.segmentize(self.grid.footprint.length / 64)
        return repaired(reproject(curved, self.grid.crs, crs))


@dataclass(frozen=True)
class Checked:
    """The checked `areas`, which do not overlap, and the `fields` in them.

    A field that is not `is_whole` runs out of those areas, and is cut at their edge. `pixel` is the
    side of a pixel in the units of the CRS, and `pixel_area` its square metres.
    """

    crs: str
    pixel: float
    pixel_area: float
    areas: Shapes
    fields: Shapes
    is_whole: NDArray[np.bool_]
    checked_on: NDArray[np.object_]

    @cached_property
    def area_tree(self) -> shapely.STRtree:
        """A spatial index of the areas."""
        return shapely.STRtree(self.areas)

    @cached_property
    def field_tree(self) -> shapely.STRtree:
        """A spatial index of the fields."""
        return shapely.STRtree(self.fields)

    def hectares(self, shapes: Shapes) -> float:
        """Return the hectares of some geometries in this CRS."""
        return float(shapely.area(reproject(shapes, self.crs, EQUAL_AREA)).sum() / 10_000)

    def contains(self, xy: NDArray[np.float64], crs: str) -> NDArray[np.bool_]:
        """Return which points lie in a checked area."""
        x, y = transformer(crs, self.crs).transform(*xy.T) if crs != self.crs else xy.T
        order = np.argsort(x)
        inside = np.zeros(len(xy), bool)
        shapely.prepare(self.areas)
        for area in self.areas:
            west, south, east, north = area.bounds
            rows = order[slice(*np.searchsorted(x, (west, east), sorter=order))]
            rows = rows[(y[rows] >= south) & (y[rows] <= north)]
            inside[rows] |= shapely.intersects_xy(area, x[rows], y[rows])
        return inside

    def near(self, area: Geometry, crs: str) -> "Checked":
        """Return the areas and fields that touch an area, in that area's CRS."""
        there = reproject(area, crs, self.crs)
        there = repaired(there) if np.isfinite(there.bounds).all() else Polygon()
        rows = np.sort(self.field_tree.query(there, "intersects"))
        found = replace(
            self,
            areas=self.areas[self.area_tree.query(there, "intersects")],
            fields=self.fields[rows],
            is_whole=self.is_whole[rows],
            checked_on=self.checked_on[rows],
        )
        if crs == self.crs or not len(found.areas):
            return replace(found, crs=crs)
        areas = repaired(reproject(shapely.segmentize(found.areas, 16 * self.pixel), self.crs, crs))
        stretch = shapely.area(areas).sum() / shapely.area(found.areas).sum()
        fields = repaired(reproject(found.fields, self.crs, crs))
        return replace(found, crs=crs, pixel=self.pixel * stretch**0.5, areas=areas, fields=fields)


def merged(parts: Sequence[Geometry] | Shapes, pixel: float) -> Geometry:
    """Return the union of touching parts, with no crack and no extra vertex where they met."""
    style = {"join_style": "mitre", "mitre_limit": 100}
    swollen = shapely.union_all(shapely.buffer(parts, NEAR * pixel, **style))
    return swollen.buffer(-NEAR * pixel, **style).simplify(pixel / 1000)


def polygonal(shapes: Shapes) -> Shapes:
    """Return the geometries without the lines and points that an overlay leaves."""
    for index in np.flatnonzero(~np.isin(shapely.get_type_id(shapes), (3, 6))):
        shapes[index] = shapely.MultiPolygon(polygons_of([shapes[index]]))
    return shapes


def is_sliver(shape: Geometry, pixel: float) -> bool:
    """Return whether a geometry is nowhere wider than `SLIVER`."""
    return bool(shape.buffer(-SLIVER / 2 * pixel).is_empty)
