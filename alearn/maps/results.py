"""The results of `predict` and `change`."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.base_result import Result
from alearn.errors import OutputError
from alearn.farms.results import FarmStatus

if TYPE_CHECKING:
    import geopandas as gpd


class Farmland(Result):
    """The farmland in the mapped area, corrected with test `blocks`, and its 95% interval.

    If all the area is checked, the hectares are known, and `blocks` is 0.
    """

    hectares: float
    interval: tuple[float, float]
    blocks: int


class ZoneFigures(Result):
    """The mapped `fields` and their `hectares` in a zone or on a farm.

    `checked` and `missing` are the shares of its area that people have checked and that lack
    imagery. `left_out` has the hectares that `min_probability` removed. If there is no `farmland`
    estimate, `reason` says why.
    """

    name: str
    fields: int
    hectares: float
    checked: float
    missing: float
    left_out: float
    farmland: Farmland | None
    reason: str | None


class FilterCost(Result):
    """The `fields` that a filter removed, and the share of all correct fields that it removed.

    That share is measured on a `set` of held-out chips, or else estimated from the probabilities.
    """

    filter: str
    fields: int
    hectares: float
    recall_lost: float
    set: str | None


class Agreement(Result):
    """A comparison of a fast map with the exact one, on a sample of `tiles`.

    `pixels` is the share with the same class, and `matched` counts the exact `fields` found again.
    """

    tiles: int
    pixels: float
    fields: int
    matched: int


class Mapped(Result):
    """A written map, with the `hectares` of its fields. `fields` is None for a raster.

    If there is no `farmland` estimate, the `notes` say why. `view` is the map page. `checked`
    counts the fields that people have checked. `zones` has the figures of each zone or farm, and
    `table` is their CSV file. `missing` and `cloudy` are shares of the imagery that was mapped.
    """

    path: Path
    fields: int | None
    hectares: float | None = None
    farmland: Farmland | None = None
    filters: list[FilterCost] = field(default_factory=list)
    view: Path | None = None
    notes: list[str] = field(default_factory=list)
    agreement: Agreement | None = None
    checked: int = 0
    farms: list[FarmStatus] = field(default_factory=list)
    zones: list[ZoneFigures] = field(default_factory=list)
    table: Path | None = None
    missing: float = 0
    cloudy: float = 0

    def to_frame(self) -> "gpd.GeoDataFrame":
        """Read the fields that were written."""
        if self.fields is None:
            raise OutputError(f"{self.path} is a raster. To get a table, write a .gpkg.")
        return _read(self.path)


class Changed(Result):
    """A `layer` of the `fields` of either year that changed or that the mask touches.

    `hectares` is the mask's area. `changes` has the hectares of each kind of change, and `replaced`
    the new ones by their earlier land cover. Each separate area has its own file in `masks`.
    """

    mask: Path
    layer: Path
    fields: int
    hectares: float
    changes: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, float] = field(default_factory=dict)
    masks: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_frame(self) -> "gpd.GeoDataFrame":
        """Read the changed fields that were written."""
        return _read(self.layer)


def _read(path: Path) -> "gpd.GeoDataFrame":
    import geopandas as gpd

    from connectors.vectors.formats import format_of

    return gpd.read_parquet(path) if format_of(path).is_parquet else gpd.read_file(path)
