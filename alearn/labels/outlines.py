"""What a label says about one chip."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry, Polygon

from alearn.chips.chip import Grid, reproject
from connectors.vectors import layer_names, read_polygons

MARGIN = 4
"""Pixels kept around a chip, so that an outline just outside it still casts its boundary band."""


@dataclass(frozen=True)
class Outlines:
    """Fields, and ground that is neither known to be field nor known not to be, in a chip's CRS."""

    fields: tuple[Polygon, ...] = ()
    unknown: tuple[Polygon, ...] = ()


def polygons_of(shapes: Iterable[Geometry]) -> list[Polygon]:
    """The valid polygons in any shapes: bow-ties repaired, parts separated, lines dropped."""
    valid = shapely.make_valid(np.array(list(shapes), dtype=object), method="structure")
    parts = shapely.get_parts(shapely.get_parts(valid))
    return [part for part in parts if isinstance(part, Polygon) and part.area > 0]


class Layer:
    """A vector file's polygons, to be cut out chip by chip."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.table = read_polygons(path, layer=name)
        self._crs = self.table.crs.to_wkt()

    def around(self, grid: Grid) -> tuple[Polygon, ...]:
        """The polygons on and near a chip, in its CRS; each once, and in an order of their own."""
        area = grid.to_ground(shapely.box(-MARGIN, -MARGIN, grid.size + MARGIN, grid.size + MARGIN))
        near = self.table.sindex.query(reproject(area, grid.crs, self._crs), predicate="intersects")
        placed = reproject(np.asarray(self.table.geometry.values[near]), self._crs, grid.crs)
        cut = polygons_of(polygon & area for polygon in polygons_of(placed))
        distinct = {polygon.wkb: polygon for polygon in map(shapely.normalize, cut)}
        return tuple(distinct[key] for key in sorted(distinct))


@dataclass(frozen=True)
class Survey:
    """A file of fields and, if it has gaps, a file of the ground that it leaves unknown."""

    fields: Layer
    unknown: Layer | None

    @classmethod
    def read(cls, fields: Path, unknown: Path | None) -> "Survey":
        """A file with both layers, as labels.gpkg is, brings its own unknown ground."""
        if unknown is None and {"fields", "unknown"} <= set(layer_names(fields)):
            unknown = fields
        return cls(Layer(fields, "fields"), Layer(unknown, "unknown") if unknown else None)

    def on(self, grid: Grid) -> Outlines:
        return Outlines(self.fields.around(grid), self.unknown.around(grid) if self.unknown else ())
