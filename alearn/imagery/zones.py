"""Named areas, such as municipalities."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.errors import AlearnError
from connectors.geometry import repaired, reproject, transformer
from connectors.vectors import read_polygons, text_columns

log = logging.getLogger(__name__)

NAME_COLUMNS = (r"name|nome|nombre|zone|zona", r"(name|nome?|nm)_.*|.*name|munic.*")
"""The text columns that may name the zones, the likeliest first."""


@dataclass(frozen=True)
class Zones:
    """A layer of named areas. Polygons with the same name are one zone."""

    path: Path
    crs: str
    shapes: NDArray[np.object_]
    names: list[str]

    @classmethod
    def read(cls, path: Path, named: bool = True) -> Self:
        """Read zones from a file. They are numbered if not `named`, or if they have no name."""
        columns = _name_columns(text_columns(path, "zones")) if named else []
        frame = read_polygons(path, "zones", columns)
        if frame.empty:
            raise AlearnError(f"{path} has no polygon. Draw the areas, and save the layer.")
        names = [""] * len(frame)
        if columns:
            column = max(columns, key=lambda name: frame[name].nunique())  # the finest division
            log.info("The zones of %s are named by its column `%s`.", path, column)
            names = list(frame[column].astype("string").fillna("").str.strip())
        names = [name or f"zone {number}" for number, name in enumerate(names, start=1)]
        return cls(path, frame.crs.to_wkt(), frame.geometry.to_numpy(), names)

    def at(self, xy: NDArray[np.float64], crs: str) -> NDArray[np.object_]:
        """Return the name of the first zone that contains each point, or None."""
        points = shapely.points(*transformer(crs, self.crs).transform(*xy.T))
        zones, inside = shapely.STRtree(points).query(self.shapes, "intersects")
        names = np.full(len(points), None, object)
        names[inside[::-1]] = np.array(self.names, object)[zones[::-1]]
        return names

    def contains(self, xy: NDArray[np.float64], crs: str) -> NDArray[np.bool_]:
        """Return which points lie in a zone."""
        return self.at(xy, crs).astype(bool)

    def by_name(self) -> dict[str, "Zones"]:
        """Return each zone by itself, in the order of the layer."""
        rows = defaultdict(list)
        for row, name in enumerate(self.names):
            rows[name].append(row)
        return {
            name: replace(self, shapes=self.shapes[own], names=[name] * len(own))
            for name, own in rows.items()
        }

    def union(self, crs: str) -> shapely.Geometry:
        """Return all zones as one geometry in a CRS, without those that it cannot represent."""
        extent = np.ptp(shapely.total_bounds(self.shapes).reshape(2, 2), axis=0).max()
        placed = reproject(shapely.segmentize(self.shapes, extent / 200), self.crs, crs)
        return shapely.union_all(repaired(placed[np.isfinite(shapely.length(placed))]))


def _name_columns(texts: list[str]) -> list[str]:
    columns = ([name for name in texts if re.fullmatch(pattern, name)] for pattern in NAME_COLUMNS)
    return next(filter(None, columns), texts[:1])
