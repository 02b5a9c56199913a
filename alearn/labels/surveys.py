"""Vector files of fields, cut out chip by chip."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import Polygon

from alearn.chips.chip import Grid
from alearn.labels.outlines import MARGIN, Outlines, polygons_of
from alearn.labels.patches import Patch
from connectors.geometry import reproject
from connectors.vectors import Area, layer_names, read_polygons

ASSIGNED = "alearn_assignment"
PATCHES = "patches"

COLUMNS = {
    "fields": ("split", "origin", "year"),
    "unknown": (),
    "chips": ("presence_only", "year"),
    "selection": ("done", "round_key", "strategy", "score", "minutes", "patch"),
    ASSIGNED: ("annotator",),
    PATCHES: (),
}
"""Those of alearn's own layers. No other is read, so none can get in the way."""

COVERED = 0.99
"""A shape covers a chip if it holds this share of it."""


class Layer:
    """A vector file's polygons. Those that alearn wrote name their chip, in the column `key`."""

    def __init__(
        self, path: Path, name: str, key: str = "chip_id", area: Area | None = None
    ) -> None:
        self.path = path
        self.table = read_polygons(path, name, (key, *COLUMNS[name]), area)
        self._key = key
        self._crs = self.table.crs.to_wkt()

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

    def of_year(self, rows: list[int], year: int | None) -> list[int]:
        """The rows of one of alearn's own layers, less those that it says are of another year."""
        if year is None or "year" not in self.table:
            return rows
        years = pd.to_numeric(self.table["year"].iloc[rows], errors="coerce").fillna(year)
        return [row for row, stated in zip(rows, years, strict=True) if stated == year]

    def near(self, grid: Grid) -> dict[int, shapely.Geometry]:
        """The features on and near a chip, whole and in its CRS, by their row."""
        area = reproject(_with_margin(grid), grid.crs, self._crs)
        rows = self.table.sindex.query(area, predicate="intersects")
        placed = reproject(np.asarray(self.table.geometry.values[rows]), self._crs, grid.crs)
        return dict(zip(rows.tolist(), shapely.make_valid(placed, method="structure"), strict=True))

    def covering(self, grid: Grid) -> list[int]:
        """The rows of the features that each hold a chip whole."""
        frame = grid.footprint
        near = self.near(grid)
        return [row for row in near if (near[row] & frame).area >= COVERED * frame.area]

    def lying_on(self, grid: Grid) -> list[int]:
        """The rows of the features that do more than spill over onto a chip from a neighbour."""
        frame = grid.footprint
        shared = {
            row: (shape & frame).area / min(shape.area, frame.area)
            for row, shape in self.near(grid).items()
        }
        return [row for row, share in shared.items() if share > 0.5]

    def around(self, grid: Grid, but_of: Collection[int] = ()) -> tuple[Polygon, ...]:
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
    """A file of fields and, if it has gaps, a file of the ground that it leaves unknown.

    A `labels.gpkg` of alearn's `is_ours`. It speaks only of some chips, which it lists in `chips`
    unless it is from before that layer. A `qgis` package that was made for one person lists their
    chips and name in `assigned`. Both kinds of file list the `patches` that they are limited to.
    """

    fields: Layer
    unknown: Layer | None
    presence_only: bool = False
    is_ours: bool = False
    chips: Layer | None = None
    assigned: Layer | None = None
    patches: Layer | None = None

    @classmethod
    def read(
        cls,
        fields: Path,
        unknown: Path | None,
        presence_only: bool = False,
        area: Area | None = None,
    ) -> "Survey":
        """A file with both layers, as labels.gpkg is, brings its own unknown ground."""
        names = set(layer_names(fields))
        has_both = {"fields", "unknown"} <= names
        unknown = unknown or (fields if has_both else None)
        layer = Layer(fields, "fields", area=area)
        is_ours = {"chip_id", "split", "origin"} <= set(layer.table.columns)
        chips = Layer(fields, "chips") if has_both and "chips" in names else None
        if chips and not chips.names_chips:
            chips = None
        gaps = Layer(unknown, "unknown", area=area) if unknown else None
        assigned = Layer(fields, ASSIGNED) if ASSIGNED in names else None
        patches = Layer(fields, PATCHES) if PATCHES in names and layer.names_chips else None
        is_ours = is_ours or chips is not None
        return cls(layer, gaps, presence_only, is_ours, chips, assigned, patches)

    @property
    def states_its_patches(self) -> bool:
        """Whether a chip for which it lists none is known to be traced whole."""
        return self.patches is not None or self.chips is not None

    @property
    def annotator(self) -> str | None:
        if self.assigned is None:
            return None
        return next(map(str, self.assigned.table.get("annotator", ())), None)

    def speaks_for(self, chip_id: int) -> bool:
        return self.assigned is None or chip_id in self.assigned.chip_ids()

    def on(self, grid: Grid, twins: Collection[int] = ()) -> Outlines:
        """What it says of a chip. `twins` are other chips on that ground, as of another year."""
        unknown = self.unknown.around(grid, twins) if self.unknown else ()
        is_partial = self.presence_only or self._lists_as_partial(grid, twins)
        outlines = Outlines(self.fields.around(grid, twins), unknown, is_partial)
        squares = self.patches.around(grid, twins) if self.patches else ()
        patch = next(filter(None, (Patch.under(square, grid) for square in squares)), None)
        return patch.label(outlines, grid) if patch else outlines

    def _lists_as_partial(self, grid: Grid, twins: Collection[int]) -> bool:
        if self.chips is None or "presence_only" not in self.chips.table:
            return False
        listed = self.chips.table.iloc[self.chips.covering(grid)]
        return bool(listed[~listed["chip_id"].isin(twins)]["presence_only"].any())


def _with_margin(grid: Grid) -> Polygon:
    return grid.to_ground(shapely.box(-MARGIN, -MARGIN, grid.size + MARGIN, grid.size + MARGIN))
