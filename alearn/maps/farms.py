"""Turns a map into the plots of a list of farms."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from alearn.checked.fields import NEAR, Checked
from alearn.checked.stored import checked_in
from alearn.errors import OutputError
from alearn.farms import eudr
from alearn.farms.lists import Farms, farm_list
from alearn.farms.plots import plots_of, progress
from alearn.farms.results import FarmStatus
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.years import area_of_scenes
from alearn.imagery.zones import Zones
from alearn.maps.checked import scenes_that_count
from alearn.maps.columns import CHECKED
from alearn.maps.results import Mapped
from alearn.store import OpenWorkspace
from connectors.geometry import DEGREES, EQUAL_AREA, reproject
from connectors.vectors import in_crs

log = logging.getLogger(__name__)

EUDR_CAVEAT = (
    "The file follows vendors' summaries of the EU's rules, and none like it has been tried on the "
    "EU's system. It says where the plots are, and not whether they were forest."
)


@dataclass(frozen=True)
class FarmMap:
    """A list of farms on the mapped imagery, with what is checked around them."""

    path: Path
    farms: Farms
    checked: list[Checked]
    statuses: list[FarmStatus]
    outside: list[str]
    min_area: float
    pixel_metres: float

    @classmethod
    def read(
        cls, workspace: OpenWorkspace, chips: Chips, mosaics: Sequence[Mosaic], path: Path
    ) -> Self:
        """Read the farms, and refuse them if none is on the imagery."""
        imagery = area_of_scenes(scene for mosaic in mosaics for scene in mosaic.scenes)
        farms = Farms.read(path, imagery)
        outside = farms.outside(imagery, path)
        area = shapely.GeometryCollection(list(farms.in_equal_area))
        checked = []
        for year, scenes in scenes_that_count(workspace, mosaics).items():
            mapped = [mosaic.footprint for mosaic in mosaics if mosaic.year == year]
            near = shapely.union_all(shapely.get_parts(area)) & shapely.union_all(mapped)
            checked += checked_in(workspace.store, chips, (row.id for row in scenes), near)
        statuses = [status for status, _ in progress(farms, checked)]
        pixel = max(mosaic.pixel_area for mosaic in mosaics) ** 0.5
        return cls(
            path, farms, checked, statuses, outside, workspace.settings.min_field_area, pixel
        )

    @property
    def as_zones(self) -> Zones:
        """The farms as named areas. A point becomes a dot."""
        shapes = np.where(
            self.farms.is_point, shapely.buffer(self.farms.shapes, 1e-4), self.farms.shapes
        )
        return Zones(self.path, DEGREES, shapes, self.farms.names)

    def plots(self, fields: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Return the plots of a layer, with their own areas and their farm's number."""
        is_whole = ((fields["source"] == CHECKED) | (fields["checked_share"] < 1)).to_numpy(bool)
        plots = plots_of(self.farms, fields, is_whole, self.min_area, self.pixel_metres)
        plots["area"] = in_crs(plots, EQUAL_AREA).area
        cut = plots.index[(plots["source"] != CHECKED) & (plots["checked_share"] > 0)]
        for row, day in self._days_checked(plots.geometry[cut]):
            plots.loc[row, ["source", "checked_on", "probability"]] = CHECKED, day, 1.0
            plots.loc[row, ["model", "confidence"]] = None
        plots["hectares"] = (plots["area"] / 10_000).round(3)
        self._warn_of_oddities(plots)
        return plots

    def write_eudr(self, path: Path) -> Mapped:
        """Write the checked plots for a statement, and refuse if any farm is not fully checked."""
        properties = eudr.properties_of(self.farms, self.path)
        if unchecked := [farm.name for farm in self.statuses if farm.checked < 1]:
            outside = " Add imagery of those outside it first." if self.outside else ""
            raise OutputError(
                f"An EUDR file needs checked outlines, and there is unchecked ground on "
                f"{farm_list(unchecked)} of {self.path}. Have it checked with `alearn select "
                f"--farms`, and then run `alearn pull` or `alearn import`.{outside}"
            )
        layers = [
            gpd.GeoSeries(each.fields, crs=each.crs).to_frame("geometry") for each in self.checked
        ]
        fields = pd.concat([in_crs(layer, DEGREES) for layer in layers], ignore_index=True)
        is_whole = np.concatenate([each.is_whole for each in self.checked])
        plots = plots_of(self.farms, fields, is_whole, self.min_area, self.pixel_metres)
        if plots.empty:
            raise OutputError(
                f"People found no field on any farm of {self.path}. Check its coordinates."
            )
        self._warn_of_oddities(plots)
        hectares = eudr.write(plots, properties, path)
        notes = [EUDR_CAVEAT]
        if not all("ProducerCountry" in farm for farm in properties):
            notes.append(
                f"To give every plot a ProducerCountry, fill in a column `country` in {self.path}."
            )
        total = round(sum(hectares), 1)
        return Mapped(
            path.resolve(),
            len(hectares),
            total,
            notes=notes,
            checked=len(hectares),
            farms=self.statuses,
        )

    def _days_checked(self, plots: gpd.GeoSeries) -> Iterator[tuple[int, str]]:
        """Yield the plots that are checked although their field goes on beyond the farm."""
        for checked in self.checked:
            for row, plot in zip(
                plots.index,
                reproject(plots.to_numpy(), plots.crs.to_wkt(), checked.crs),
                strict=True,
            ):
                for field in checked.field_tree.query(plot):
                    if (plot - checked.fields[field]).buffer(-NEAR * checked.pixel).is_empty:
                        yield row, checked.checked_on[field]

    def _warn_of_oddities(self, plots: gpd.GeoDataFrame) -> None:
        names = np.delete(self.farms.names, plots["farm"].unique()).tolist()
        if empty := [name for name in names if name not in self.outside]:
            log.warning("The file has no plot for %s, where there is no field.", farm_list(empty))
        outlines = plots.geometry.to_numpy()
        one, other = shapely.STRtree(outlines).query(outlines)
        is_shared = (one != other) & (
            shapely.area(outlines[one] & outlines[other]) > shapely.area(outlines[one]) / 10
        )
        if shared := [
            self.farms.names[farm] for farm in plots["farm"].iloc[one[is_shared]].unique()
        ]:
            log.warning("The same ground is a plot of more than one of %s.", farm_list(shared))
