"""Works out the figures of each zone or farm on a map, and writes them as a table."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from alearn.files import atomic
from alearn.imagery.zones import Zones
from alearn.maps.coverage import Coverage
from alearn.maps.farmland import NoEstimateError, SampleOfMap, estimate_farmland
from alearn.maps.farms import FarmMap
from alearn.maps.results import Farmland, ZoneFigures
from alearn.words import as_cell
from connectors.geometry import EQUAL_AREA

PREDICATES = "contains", "touches"
"""A middle that lies exactly on the border of two zones counts in the first of them."""


@dataclass(frozen=True)
class ZoneTable:
    """The source of each zone's figures. `fields` are all of the map's, before any filter."""

    sample: SampleOfMap
    coverage: Coverage
    fields: gpd.GeoDataFrame

    def of_zones(
        self,
        zones: Zones,
        within: Geometry | None,
        layer: gpd.GeoDataFrame,
        is_kept: NDArray[np.bool_],
    ) -> Iterator[ZoneFigures]:
        """Yield each zone on the map. It has the fields of the `layer` whose middle lies in it."""
        middles = shapely.STRtree(layer.representative_point().to_crs(zones.crs).to_numpy())
        hectares = layer["hectares"].to_numpy()
        is_counted = np.zeros(len(layer), bool)
        for name, zone in zones.by_name().items():
            area = zone.union(EQUAL_AREA) if within is None else zone.union(EQUAL_AREA) & within
            if any(ground := self.coverage.of(area)):
                inside, touching = (middles.query(zone.shapes, how)[1] for how in PREDICATES)
                rows = np.union1d(inside, touching[~is_counted[touching]])
                is_counted[rows] = True
                covered = ground.checked + ground.unchecked
                is_whole = covered > 0.999 * area.area
                total = covered if is_whole else area.area
                shares = ground.checked / total, 1 - covered / total
                yield _figures(name, hectares[rows], is_kept[rows], shares, self._estimate(area))

    def of_farms(
        self, farms: FarmMap, plots: gpd.GeoDataFrame, is_kept: NDArray[np.bool_]
    ) -> Iterator[ZoneFigures]:
        """Yield every farm of the list, with its `plots`."""
        hectares = plots["hectares"].to_numpy()
        areas = farms.farms.in_equal_area
        for number, (status, area) in enumerate(zip(farms.statuses, areas, strict=True)):
            rows = np.flatnonzero(plots["farm"].to_numpy() == number)
            missing = float(status.name in farms.outside)
            if area.area:
                ground = self.coverage.of(area)
                missing = max(1 - (ground.checked + ground.unchecked) / area.area, 0)
            estimate: Farmland | str = "the farm is given as a point, and has no boundary"
            if status.checked == 1:
                known = round(float(hectares[rows].sum()), 1)
                estimate, missing = Farmland(known, (known, known), 0), 0
            elif area.area or missing:
                estimate = self._estimate(area)
            yield _figures(
                status.name, hectares[rows], is_kept[rows], (status.checked, missing), estimate
            )

    def _estimate(self, area: Geometry) -> Farmland | str:
        """Return the farmland of an area, or the reason why it cannot be estimated."""
        try:
            return estimate_farmland(self.sample, self.fields, self.coverage.of(area), area)
        except NoEstimateError as error:
            return error.reason


def _figures(
    name: str,
    hectares: NDArray[np.float64],
    is_kept: NDArray[np.bool_],
    shares: tuple[float, float],
    estimate: Farmland | str,
) -> ZoneFigures:
    kept, left_out = (round(float(hectares[rows].sum()), 1) for rows in (is_kept, ~is_kept))
    checked, missing = shares
    farmland, reason = (None, estimate) if isinstance(estimate, str) else (estimate, None)
    return ZoneFigures(
        name,
        int(is_kept.sum()),
        kept,
        round(checked, 4),
        round(missing, 3),
        left_out,
        farmland,
        reason,
    )


def write_table(path: Path, zones: Sequence[ZoneFigures]) -> None:
    """Write the figures as a CSV file that spreadsheets open as UTF-8."""
    columns = ["fields", "hectares", "checked", "missing", "left_out"]
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", *columns, "farmland", "farmland_low", "farmland_high", "reason"])
        for zone in zones:
            farmland = (
                (zone.farmland.hectares, *zone.farmland.interval) if zone.farmland else [None] * 3
            )
            figures = (getattr(zone, column) for column in columns)
            writer.writerow([as_cell(zone.name), *figures, *farmland, zone.reason])
