"""Vector files of fields, cut out chip by chip."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import Polygon
from shapely.affinity import scale

from alearn.chips.chip import Grid
from alearn.labels.outlines import MARGIN, Outlines, polygons_of
from alearn.labels.patches import Patch
from alearn.words import counted
from connectors.geometry import reproject
from connectors.vectors import Area, layer_names, read_polygons

log = logging.getLogger(__name__)

LABELLED_CHIPS = "chips"
PACKAGE_CHIPS = "alearn_chips"
PATCHES = "patches"
RECORD = ("handout", "scene", "year", "revision", "presence_only", "annotator", "offered")
COLUMNS = {
    "fields": ("split", "origin", "year", "model", "confidence"),
    "selection": ("done", "handout", "round_key", "strategy", "score", "minutes", "patch"),
    "unknown": (),
    PATCHES: (),
}
"""Those of alearn's own layers, where the rest have `RECORD`. No other column is read."""
COVERED = 0.99
"""A shape covers a chip if it holds this share of it."""
MANY_VERTICES = 1000
"""A shape with more, such as a dissolved survey, is cut down before it is worked on."""


class Layer:
    """A vector file's polygons. Those that alearn wrote name their chip, in the column `key`."""

    def __init__(self, path: Path, table: gpd.GeoDataFrame, key: str = "chip_id") -> None:
        self.path = path
        self.table = table.reset_index(drop=True)
        self._key = key
        self._crs = table.crs.to_wkt()

    @classmethod
    def read(cls, path: Path, name: str, key: str = "chip_id", area: Area | None = None) -> Self:
        columns = key, *COLUMNS.get(name, RECORD)
        table = read_polygons(path, name, columns, area, parts=True)
        return cls(path, table.explode(), key)  # a repair makes parts too

    @property
    def names_chips(self) -> bool:
        return self._key in self.table

    def keep(self, rows: Sequence[bool]) -> None:
        self.table = self.table.loc[np.array(rows, bool)]

    def chip_ids(self) -> NDArray[np.float64]:
        """The chip that each feature names, or NaN."""
        if not self.names_chips:
            return np.full(len(self.table), np.nan)
        return np.asarray(pd.to_numeric(self.table[self._key], errors="coerce"), np.float64)

    def value(self, row: int, column: str) -> Any:
        """Return a cell, or None if it is empty or the layer has no such column."""
        value = self.table[column].iloc[row] if column in self.table else None
        return None if pd.isna(value) or value == "" else value

    def near(self, grid: Grid) -> dict[int, shapely.Geometry]:
        """The features on and near a chip, in its CRS and by their row."""
        area = reproject(_with_margin(grid), grid.crs, self._crs)
        rows = self.table.sindex.query(area, predicate="intersects")
        shapes = np.asarray(self.table.geometry.values[rows]).copy()
        large = shapely.get_num_coordinates(shapes) > MANY_VERTICES
        if large.any():
            shapes[large] = shapely.clip_by_rect(shapes[large], *scale(area, 3, 3).bounds)
        placed = reproject(shapes, self._crs, grid.crs)
        return dict(zip(rows.tolist(), shapely.make_valid(placed, method="structure"), strict=True))

    def covering(self, grid: Grid) -> list[int]:
        """The rows of the features that each hold a chip whole."""
        frame = grid.footprint
        near = self.near(grid)
        return [row for row in near if (near[row] & frame).area >= COVERED * frame.area]

    def lying_on(self, grid: Grid) -> list[int]:
        """The rows of the features that do more than spill over onto a chip from a neighbour."""
        frame = grid.footprint
        return [
            row
            for row, shape in self.near(grid).items()
            if (shape & frame).area > min(shape.area, frame.area) / 2
        ]

    def around(self, grid: Grid, but_of: Collection[float] = ()) -> tuple[Polygon, ...]:
        """The polygons on and near a chip, cut to it; each once, and in an order of their own.

        Those that name one of the chips `but_of` are left out.
        """
        near = self.near(grid)
        if but_of:
            named = self.chip_ids()
            near = {row: shape for row, shape in near.items() if named[row] not in but_of}
        area = _with_margin(grid)
        cut = polygons_of(polygon & area for polygon in polygons_of(near.values()))
        distinct = {polygon.wkb: polygon for polygon in map(shapely.normalize, cut)}
        return tuple(distinct[key] for key in sorted(distinct))


@dataclass(frozen=True)
class Survey:
    """A file of fields, with the layers of the ground that it leaves unknown.

    A file that alearn wrote lists the `patches` that its chips are limited to.
    """

    fields: Layer
    unknown: tuple[Layer, ...] = ()
    presence_only: bool = False
    patches: Layer | None = None
    layer_names: frozenset[str] = frozenset()

    @classmethod
    def read(
        cls,
        fields: Path,
        unknown: Path | None,
        presence_only: bool = False,
        area: Area | None = None,
    ) -> Self:
        """A file with both layers, as labels.gpkg is, brings its own unknown ground."""
        names = frozenset(layer_names(fields))
        layer = Layer.read(fields, "fields", area=area)
        patches = Layer.read(fields, PATCHES) if PATCHES in names and layer.names_chips else None
        survey = cls(layer, (), presence_only, patches, names)
        if {"fields", "unknown"} <= names:
            survey = survey.with_unknown(fields, area)
        return survey.with_unknown(unknown, area) if unknown else survey

    def with_unknown(self, path: Path, area: Area | None = None) -> Self:
        if any(layer.path.resolve() == path.resolve() for layer in self.unknown):
            return self
        return replace(self, unknown=(*self.unknown, Layer.read(path, "unknown", area=area)))

    @property
    def years(self) -> set[int]:
        """The years that its column `year` holds."""
        return set(map(int, self._year_of_each().dropna()))

    @property
    def is_a_map(self) -> bool:
        """Whether it has the columns of a layer that `predict` wrote."""
        return {"model", "confidence"} <= set(self.fields.table.columns)

    def of_year(self, year: int) -> Self:
        """Return the survey without the fields that its column `year` gives to other years."""
        stated = self._year_of_each()
        is_other = stated.notna() & (stated != year)
        if is_other.any():
            log.info("Left out %s of other years than %d.", counted(is_other.sum(), "field"), year)
        return replace(self, fields=Layer(self.fields.path, self.fields.table[~is_other]))

    def _year_of_each(self) -> pd.Series:
        column = self.fields.table.reindex(columns=["year"])["year"]
        years = pd.to_numeric(column, errors="coerce").astype(float)
        return years.where(years.between(1980, 2099))

    def on(self, grid: Grid, twins: Collection[float] = ()) -> Outlines:
        """What it says of a chip. `twins` are other chips on that ground, as of another year."""
        unknown = tuple(area for layer in self.unknown for area in layer.around(grid, twins))
        outlines = Outlines(self.fields.around(grid, twins), unknown, self.presence_only)
        patch = self.patch_on(grid, twins)
        return patch.label(outlines, grid) if patch else outlines

    def patch_on(self, grid: Grid, twins: Collection[float] = ()) -> Patch | None:
        if self.patches is None:
            return None
        near = self.patches.near(grid)
        named = self.patches.chip_ids()
        squares = (square for row, square in near.items() if named[row] not in twins)
        return next(filter(None, (Patch.under(square, grid) for square in squares)), None)

    def spill_on(self, grid: Grid, chip_id: float) -> shapely.Geometry:
        """Return the ground of the shapes that only reach onto a chip from its neighbours."""
        spilling = []
        for layer in (self.fields, *self.unknown):
            own = set(layer.lying_on(grid))
            named = np.nan_to_num(layer.chip_ids(), nan=chip_id)
            spilling += [
                shape
                for row, shape in layer.near(grid).items()
                if row not in own or (named[row] != chip_id and _crosses_frame(shape, grid))
            ]
        return shapely.union_all(spilling)


def _with_margin(grid: Grid) -> Polygon:
    return grid.to_ground(shapely.box(-MARGIN, -MARGIN, grid.size + MARGIN, grid.size + MARGIN))


def _crosses_frame(shape: shapely.Geometry, grid: Grid) -> bool:
    return bool((shape & grid.footprint).area < COVERED * shape.area)
