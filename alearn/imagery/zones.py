"""Named areas, such as municipalities."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from alearn.errors import AlearnError
from connectors.geometry import repaired, reproject, transformer
from connectors.vectors import column_types, read_polygons

log = logging.getLogger(__name__)

ZONE_COLUMNS = r"zone|zona"
NAME_COLUMNS = (
    r"name|nome|nombre",
    r"(name|nom|nm_).*|.*(name|nmbr|nombre)|munic.*|distri[ct].*|adm\d_[a-z]{2}",
)
"""The text columns that may name the zones, the likeliest first."""
LARGER_UNITS = r"(.*_|nomb?)?(uf|estado|state|prov.*|dep.*|dpto.*|regi.*)"
CODE_COLUMNS = r"(cd_|cod|geocod|gid_|ubigeo).*"
PARENT_COLUMNS = rf"{LARGER_UNITS}|{CODE_COLUMNS}|(name|nom|nm_|adm\d).*"
"""The columns that tell apart two places of one name: a larger unit, or an official code."""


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
        types = column_types(path, "zones") if named else {}
        frame = read_polygons(path, "zones", list(types))
        if frame.empty:
            raise AlearnError(f"{path} has no polygon. Draw the areas, and save the layer.")
        cells = {name: _text(frame[name], kind) for name, kind in types.items()}
        table = pd.DataFrame({name: column for name, column in cells.items() if any(column)})
        texts = [name for name in table if types[name] == "text"]
        names = _names(table, texts, path) or [""] * len(frame)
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


def _text(column: pd.Series, kind: str) -> pd.Series:
    whole = column.astype("Int64") if kind == "integer" else column
    return whole.astype("string").fillna("").str.strip()


def _names(table: pd.DataFrame, texts: list[str], path: Path) -> list[str]:
    """Return the names in the finest of the likeliest columns, with repeats told apart."""
    tiers = [[name for name in table if re.fullmatch(ZONE_COLUMNS, name)]]
    tiers += [[name for name in texts if re.fullmatch(each, name)] for each in NAME_COLUMNS]
    columns = next(filter(None, tiers), None)
    if columns is None and table[texts].nunique().nunique() > 1:
        raise AlearnError(
            f"No column of {path} is plainly the zones' names, and it has {', '.join(texts)}. "
            "Rename the right column to `zone`."
        )
    columns = columns or texts or [name for name in table if re.fullmatch(CODE_COLUMNS, name)]
    if not columns:
        return []
    column = max(columns, key=lambda n: (table[n].nunique(), not re.fullmatch(LARGER_UNITS, n)))
    log.info("The zones of %s are named by its column `%s`.", path, column)
    names = table[column].copy()
    parents = [name for name in table if name != column and re.fullmatch(PARENT_COLUMNS, name)]
    if not re.fullmatch(ZONE_COLUMNS, column):
        for parent in sorted(
            parents, key=lambda name: (table[name].nunique(), table[name].str.len().max())
        ):
            is_shared = (table[parent].groupby(names).transform("nunique") > 1) & (names != "")
            names[is_shared] += " (" + table[parent][is_shared] + ")"
    return list(names)
