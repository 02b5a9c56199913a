"""Reads a list of farms: polygons from a register, or a spreadsheet of points or WKT."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from alearn.errors import AlearnError
from alearn.words import MAX_LISTED, counted
from connectors.geometry import DEGREES, EQUAL_AREA, repaired, reproject
from connectors.vectors import in_crs, read_shapes, spreadsheets

log = logging.getLogger(__name__)

FARM = r"farm|fazenda|finca|propriedade|imovel|predio|production_?place"
NAME_COLUMNS = (
    rf"(nome?|nombre)_(\w+_)?({FARM})|({FARM})(_?name)?",
    r"name|nome|nombre",
    rf"cod_imovel|car|({FARM})_id",
    r"(name|nome?|nombre)_.*|.*name",
    r"id|cod\w*",
)
"""The columns that may name a farm, the likeliest first."""


@dataclass(frozen=True)
class Farms:
    """Farms with distinct `names`. Each has polygons or points, in degrees, and `attributes`."""

    names: list[str]
    shapes: NDArray[np.object_]
    attributes: pd.DataFrame

    @classmethod
    def read(cls, path: Path, imagery: shapely.Geometry) -> Self:
        """Read a file. The `imagery`, in the equal-area CRS, shows if coordinates are swapped."""
        is_spreadsheet = path.suffix.lower() in spreadsheets.SUFFIXES
        read = (
            spreadsheets.read_spreadsheet(path)
            if is_spreadsheet
            else read_shapes(path, "farms", None)
        )
        if read.empty:
            raise AlearnError(f"{path} lists no farm. Add the farms, and save it.")
        attributes = pd.DataFrame(read.drop(columns="geometry"))
        names = _names(attributes)
        shapes = np.array([_area_or_points(shape) for shape in in_crs(read, DEGREES).geometry])
        if lines := [name for name, shape in zip(names, shapes, strict=True) if not shape]:
            raise AlearnError(
                f"In {path}, the shape of {farm_list(lines)} is a line. Give each farm a polygon "
                "or a point."
            )
        if is_spreadsheet:
            shapes = _unswapped(path, names, shapes, imagery)
        return cls(names, shapes, attributes)

    @classmethod
    def unnamed(cls, shapes: Sequence[shapely.Geometry]) -> Self:
        """Return some areas in degrees as farms."""
        return cls([""] * len(shapes), np.array(shapes, object), pd.DataFrame())

    @property
    def is_point(self) -> NDArray[np.bool_]:
        """Which farms are given by points, and so consist of the fields that hold those."""
        return np.asarray(shapely.get_dimensions(self.shapes) == 0)

    @cached_property
    def in_equal_area(self) -> NDArray[np.object_]:
        """The shapes in the equal-area CRS."""
        return self.in_crs(EQUAL_AREA)

    def in_crs(self, crs: str) -> NDArray[np.object_]:
        """Return the shapes in a CRS. Those that it cannot represent are empty."""
        placed = reproject(self.shapes, DEGREES, crs)
        is_finite = np.isfinite(shapely.bounds(placed)).all(axis=1)
        return np.asarray(repaired(np.where(is_finite, placed, shapely.Polygon())))

    def outside(self, imagery: shapely.Geometry, path: Path) -> list[str]:
        """Name and return the farms that the imagery does not cover. Refuse if it misses all."""
        if not shapely.intersects(imagery, self.in_equal_area).any():
            raise AlearnError(
                f"No farm of {path} lies on the imagery. Check its coordinates and its CRS, or add "
                "imagery there."
            )
        is_outside = ~shapely.covers(imagery.buffer(1), self.in_equal_area)
        names: list[str] = np.array(self.names)[is_outside].tolist()
        if names:
            log.warning(
                "The imagery misses all or part of %s. Add imagery there.", farm_list(names)
            )
        return names

    def column(self, patterns: Iterable[str]) -> list[str]:
        """Return, as text, the first column whose plain name matches a pattern."""
        return _column(self.attributes, patterns)


def farm_list(names: Sequence[str], most: int = 3 * MAX_LISTED) -> str:
    """Return the number of farms and their first names, as in "2 farms (Boa Vista; Rio Claro)"."""
    more = f"; and {len(names) - most:,} more" if len(names) > most else ""
    return f"{counted(len(names), 'farm')} ({'; '.join(names[:most])}{more})"


def _column(table: pd.DataFrame, patterns: Iterable[str]) -> list[str]:
    for pattern in patterns:
        for name in table:
            if re.fullmatch(pattern, spreadsheets.plain_name(str(name))):
                texts = [" ".join(text.split()) for text in table[name].astype("string").fillna("")]
                if any(texts):
                    return [unicodedata.normalize("NFC", text) for text in texts]
    return [""] * len(table)


def _names(attributes: pd.DataFrame) -> list[str]:
    """Return a name for each row. Farms often share a name, so such ones also get a number."""
    texts = attributes.select_dtypes(["object", "string"])
    given = _column(attributes, NAME_COLUMNS)
    given = given if any(given) else _column(texts, [".*"])
    uses = Counter(given)
    return [
        name if name and uses[name] == 1 else f"{name or 'farm'} #{number}"
        for number, name in enumerate(given, start=1)
    ]


def _area_or_points(shape: shapely.Geometry) -> shapely.Geometry:
    """Return a shape's polygons or else its points, since KML often has both for one farm."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    if len(parts) == 1:
        return parts[0] if shapely.get_dimensions(parts[0]) != 1 else shapely.Polygon()
    polygons, points = (parts[shapely.get_dimensions(parts) == n] for n in (2, 0))
    return shapely.union_all(polygons if len(polygons) else points)


def _unswapped(
    path: Path, names: list[str], shapes: NDArray[np.object_], imagery: shapely.Geometry
) -> NDArray[np.object_]:
    """Swap latitude and longitude for the farms that lie on the imagery only that way round."""
    area = reproject(imagery, EQUAL_AREA, DEGREES)
    swapped = shapely.transform(shapes, lambda xy: xy[:, ::-1])
    is_swapped = ~shapely.intersects(area, shapes) & shapely.intersects(area, swapped)
    if is_swapped.any():
        log.warning(
            "In %s, latitude and longitude were swapped for %s, since only that fits the imagery.",
            path,
            farm_list(np.array(names)[is_swapped].tolist(), MAX_LISTED),
        )
    return np.where(is_swapped, swapped, shapes)
