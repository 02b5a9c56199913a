"""Reads vector files of fields, and clips them to chips."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Polygon
from shapely.affinity import scale

from alearn.errors import LabelError
from alearn.imagery.chip import LABEL_MARGIN, Grid
from alearn.labels.outlines import Outlines, polygons_of
from alearn.labels.patches import Patch
from alearn.words import counted
from connectors.geometry import reproject
from connectors.vectors import Area, describe_strays, layer_names, polygons_and_strays, read_shapes

log = logging.getLogger(__name__)

LABELLED_CHIPS = "chips"
PACKAGE_CHIPS = "alearn_chips"
PATCHES = "patches"
RECORD_COLUMNS = (
    "handout",
    "scene",
    "year",
    "revision",
    "presence_only",
    "annotator",
    "offered",
    "for_map",
    "round_key",
    "part",
)
COLUMNS = {
    "fields": ("split", "origin", "year", "model", "confidence", "source"),
    "selection": ("done", "handout", "round_key", "strategy", "score", "minutes", "patch"),
    "unknown": (),
    PATCHES: (),
}
"""The only columns that are read from each layer. Any other layer has `RECORD_COLUMNS`."""
MIN_COVERED_SHARE = 0.99
"""A polygon covers a chip if it contains this share of it."""
MANY_VERTICES = 1000
"""A polygon with more, such as a dissolved survey, is clipped before any other work on it."""


class Layer:
    """The polygons of a vector layer. Those that alearn wrote have a chip id in column `key`.

    `strays` are the file's points and open lines that lie outside the polygons.
    """

    def __init__(
        self,
        path: Path,
        table: gpd.GeoDataFrame,
        key: str = "chip_id",
        strays: gpd.GeoSeries | None = None,
    ) -> None:
        self.path = path
        self.strays = table.geometry[:0] if strays is None else strays
        self.table = table.reset_index(drop=True)
        self._key = key
        self._crs = table.crs.to_wkt()

    @classmethod
    def read(cls, path: Path, name: str, key: str = "chip_id", area: Area | None = None) -> Self:
        """Read a layer as single-part polygons, optionally only within `area`."""
        columns = key, *COLUMNS.get(name, RECORD_COLUMNS)
        table, strays = polygons_and_strays(
            path, read_shapes(path, name, columns, area, parts=True)
        )
        return cls(path, table.explode(), key, strays)  # a repair makes parts too

    @property
    def names_chips(self) -> bool:
        """Return whether the layer has a column of chip ids."""
        return self._key in self.table

    def keep(self, rows: Sequence[bool]) -> None:
        """Keep only the rows for which `rows` is true."""
        self.table = self.table.loc[np.array(rows, bool)]

    def chip_ids(self) -> NDArray[np.float64]:
        """Return each feature's chip id, or NaN where it has none."""
        if not self.names_chips:
            return np.full(len(self.table), np.nan)
        return np.asarray(pd.to_numeric(self.table[self._key], errors="coerce"), np.float64)

    def value(self, row: int, column: str) -> Any:
        """Return a cell, or None if it is empty or the layer has no such column."""
        value = self.table[column].iloc[row] if column in self.table else None
        return None if pd.isna(value) or value == "" else value

    def fits_year(self, row: int, year: int | None) -> bool:
        """Return whether a row is of `year`, or either year is unknown."""
        return year in (None, self.value(row, "year") or year)

    def near(self, grid: Grid, other_chips: Collection[float] = ()) -> dict[int, Geometry]:
        """Return the features near a chip, in its CRS and by row, but none of `other_chips`."""
        area = reproject(_with_margin(grid), grid.crs, self._crs)
        rows = self.table.sindex.query(area, predicate="intersects")
        if other_chips:
            rows = rows[~np.isin(self.chip_ids()[rows], list(other_chips))]
        shapes = np.asarray(self.table.geometry.values[rows]).copy()
        large = shapely.get_num_coordinates(shapes) > MANY_VERTICES
        if large.any():
            shapes[large] = shapely.clip_by_rect(shapes[large], *scale(area, 3, 3).bounds)
        placed = reproject(shapes, self._crs, grid.crs)
        return dict(zip(rows.tolist(), shapely.make_valid(placed, method="structure"), strict=True))

    def covering(self, grid: Grid) -> list[int]:
        """Return the rows of the features that each cover the whole chip."""
        frame = grid.footprint
        near = self.near(grid)
        return [row for row in near if (near[row] & frame).area >= MIN_COVERED_SHARE * frame.area]

    def lying_on(self, grid: Grid) -> list[int]:
        """Return the rows of the features that lie mostly on a chip, or cover most of it."""
        frame = grid.footprint
        return [
            row
            for row, shape in self.near(grid).items()
            if (shape & frame).area > min(shape.area, frame.area) / 2
        ]

    def around(self, grid: Grid, other_chips: Collection[float] = ()) -> tuple[Polygon, ...]:
        """Return the polygons clipped to a chip's margin, sorted and without duplicates."""
        return _clipped(self.whole(grid, other_chips), grid)

    def of_year_on(self, grid: Grid, year: int | None) -> list[Polygon]:
        """Return the polygons near a chip, except those that a column gives to another year."""
        near = self.near(grid)
        years = _years(self.table.iloc[list(near)])
        return polygons_of(compress(near.values(), years.isna() | (years == year) | (not year)))

    def whole(self, grid: Grid, other_chips: Collection[float] = ()) -> tuple[Polygon, ...]:
        """Return the polygons near a chip, sorted and without duplicates."""
        return _distinct(polygons_of(self.near(grid, other_chips).values()))


@dataclass(frozen=True)
class Survey:
    """A file of fields, with its unknown areas and, if alearn wrote it, its chips' `patches`."""

    fields: Layer
    unknown: tuple[Layer, ...] = ()
    presence_only: bool = False
    patches: Layer | None = None
    layer_names: frozenset[str] = frozenset()

    @classmethod
    def read(
        cls, path: Path, unknown: Path | None, presence_only: bool = False, area: Area | None = None
    ) -> Self:
        """Read a file of fields, with its own layer `unknown` if it has one as labels.gpkg does."""
        names = frozenset(layer_names(path))
        layer = Layer.read(path, "fields", area=area)
        if len(names) > 1 and "fields" not in map(str.lower, names):
            layer = _with_other_layers(layer, names, area)
        patches = Layer.read(path, PATCHES) if PATCHES in names and layer.names_chips else None
        survey = cls(layer, (), presence_only, patches, names)
        if {"fields", "unknown"} <= names:
            survey = survey.with_unknown(path, area)
        return survey.with_unknown(unknown, area) if unknown else survey

    def with_unknown(self, path: Path, area: Area | None = None) -> Self:
        """Return the survey with the unknown areas of a file added, unless it has them."""
        if any(layer.path.resolve() == path.resolve() for layer in self.unknown):
            return self
        return replace(self, unknown=(*self.unknown, Layer.read(path, "unknown", area=area)))

    @property
    def years(self) -> set[int]:
        """Return the years in the column `year`."""
        return set(map(int, _years(self.fields.table).dropna()))

    @property
    def is_prediction(self) -> bool:
        """Return whether the file has the columns of a layer that `predict` wrote."""
        return {"model", "confidence"} <= set(self.fields.table.columns)

    def of_year(self, year: int, is_confirmed: bool) -> Self:
        """Return the survey without the fields whose column `year` holds another year.

        Surveys of several years overlap. If none does, the column may be the year of planting.
        """
        fields = self.fields
        stated = _years(fields.table)
        is_other = stated.notna() & (stated != year)
        kept, others = fields.table[~is_other], fields.table[is_other]
        if len(others):
            overlaps = kept.sindex.query(others.representative_point(), "intersects")
            if not (overlaps.size or is_confirmed):
                raise LabelError(
                    f"The column `year` of {fields.path} gives another year than {year} to "
                    f"{counted(len(others), 'field')}, where no field of {year} lies. If that "
                    f"ground was not farmed in {year}, add --complete. If the column means "
                    "something else, such as the year of planting, rename it."
                )
            log.info("Left out %s whose year is not %d.", counted(len(others), "field"), year)
        return replace(self, fields=Layer(fields.path, kept, strays=fields.strays))

    def on(self, grid: Grid, other_chips: Collection[float] = ()) -> Outlines:
        """Return a chip's outlines, without those of `other_chips` in the same place."""
        unknown = tuple(area for layer in self.unknown for area in layer.around(grid, other_chips))
        whole = self.fields.whole(grid, other_chips)
        outlines = Outlines(_clipped(whole, grid), unknown, self.presence_only, whole=whole)
        patch = self.patch_on(grid, other_chips)
        return patch.limit(outlines, grid) if patch else outlines

    def patch_on(self, grid: Grid, other_chips: Collection[float] = ()) -> Patch | None:
        """Return the patch that the file limits a chip to, if there is one."""
        squares = self.patches.near(grid, other_chips).values() if self.patches else ()
        return next(filter(None, (Patch.from_square(square, grid) for square in squares)), None)

    def spill_on(self, grid: Grid, chip_id: float) -> Geometry:
        """Return the area of the polygons that only reach onto a chip from its neighbours."""
        spilling = []
        for layer in (self.fields, *self.unknown):
            own = set(layer.lying_on(grid))
            named = np.nan_to_num(layer.chip_ids(), nan=chip_id)
            spilling += [
                shape
                for row, shape in layer.near(grid).items()
                if row not in own
                or (
                    named[row] != chip_id
                    and (shape & grid.footprint).area < MIN_COVERED_SHARE * shape.area
                )
            ]
        return shapely.union_all(spilling)


def _with_other_layers(layer: Layer, names: Collection[str], area: Area | None) -> Layer:
    """Add the closed paths of a file's other layers, and warn of points that may be fields."""
    path, columns = layer.path, ("chip_id", *COLUMNS["fields"])
    frames = [read_shapes(path, name.lower(), columns, area, True) for name in sorted(names)]
    shapes = pd.concat([frame.to_crs(layer.table.crs) for frame in frames], ignore_index=True)
    table, strays = polygons_and_strays(path, shapes)
    if len(strays) > len(layer.strays):
        log.warning("%s has %s. Only its polygons are read.", path, describe_strays(strays))
    return Layer(path, table.explode(), strays=layer.strays)


def _years(table: pd.DataFrame) -> pd.Series:
    """Return the column `year` as numbers. A season such as 2023/24 is harvested in 2024."""
    cells = table.reindex(columns=["year"])["year"]
    sown = cells.astype("string").str.extract(r"^\s*(\d{4}) ?[/-] ?(?:\d\d){1,2}\s*$")[0]
    years = pd.to_numeric(cells, errors="coerce").astype(float).fillna(sown.astype(float) + 1)
    return years.where(years.between(1980, 2099))


def _clipped(polygons: Sequence[Polygon], grid: Grid) -> tuple[Polygon, ...]:
    return _distinct(polygons_of(shapely.intersection(polygons, _with_margin(grid))))


def _distinct(polygons: Sequence[Polygon]) -> tuple[Polygon, ...]:
    normal = shapely.normalize(polygons)
    by_wkb = dict(zip(shapely.to_wkb(normal), normal, strict=True))
    return tuple(by_wkb[key] for key in sorted(by_wkb))


def _with_margin(grid: Grid) -> Polygon:
    low, high = -LABEL_MARGIN, grid.size + LABEL_MARGIN
    return grid.to_crs(shapely.box(low, low, high, high))
