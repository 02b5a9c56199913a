"""Puts what people have checked into a map."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from alearn.checked.fields import Checked
from alearn.checked.overlay import lay_over
from alearn.checked.stored import checked_in
from alearn.imagery.chip import BACKGROUND, BOUNDARY, INTERIOR, UNKNOWN, Classes
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.stored_scenes import SceneIndex
from alearn.imagery.workspace_chips import Chips
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.columns import CHECKED, MODEL
from alearn.maps.fields import HALO, columns_under
from alearn.store import OpenWorkspace, SceneRow
from connectors.geometry import rasterize, repaired


def scenes_that_count(
    workspace: OpenWorkspace, mosaics: Sequence[Mosaic]
) -> dict[int | None, list[SceneRow]]:
    """Return the scenes whose labels count, by mapped year: those mapped, and all of that year."""
    stored = workspace.store.scenes.all()
    index = SceneIndex(stored, workspace.root)
    found = {}
    for year in {mosaic.year for mosaic in mosaics}:
        found[year] = {row.id: row for row in stored if year and row.year == year}
    for mosaic in mosaics:
        found[mosaic.year] |= {row.id: row for row in map(index.row_for, mosaic.scenes) if row}
    return {year: list(rows.values()) for year, rows in found.items()}


class CheckedMap:
    """What is checked on some mosaics. With `is_used` false, that is nothing."""

    def __init__(
        self, workspace: OpenWorkspace, chips: Chips, mosaics: Sequence[Mosaic], is_used: bool
    ) -> None:
        self._by_year = {}
        for year, scenes in scenes_that_count(workspace, mosaics).items() if is_used else ():
            area = shapely.GeometryCollection([m.footprint for m in mosaics if m.year == year])
            self._by_year[year] = checked_in(workspace.store, chips, (s.id for s in scenes), area)

    def on(self, mosaic: Mosaic) -> list[Checked]:
        """Return what is checked on a mosaic, in its CRS."""
        found = (
            each.near(mosaic.extent, mosaic.crs) for each in self._by_year.get(mosaic.year, ())
        )
        return [each for each in found if len(each.areas)]

    def over(
        self,
        fields: gpd.GeoDataFrame,
        raster: ClassRaster,
        min_area: float,
        measured: Sequence[str],
    ) -> gpd.GeoDataFrame:
        """Return a raster's fields with the checked ones laid over them.

        Checked fields get the `measured` columns from the raster, and unfinished ones get all.
        """
        bands = list(fields.columns.drop(["margin", "year", "geometry"]))
        fields = fields.assign(source=MODEL, checked_on=None, checked_share=0.0)
        for checked in self.on(raster.mosaic):
            laid = lay_over(fields.geometry.to_numpy(), checked, min_area)
            is_drawn = laid.checked_rows >= 0
            is_whole = np.append(checked.is_whole, False)[laid.checked_rows]
            table = pd.DataFrame(fields.drop(columns="geometry")).reindex(laid.model_rows)
            table = table.reset_index(drop=True)
            table.loc[is_drawn, "source"] = np.where(is_whole[is_drawn], CHECKED, MODEL)
            table.loc[is_whole, "checked_on"] = checked.checked_on[laid.checked_rows[is_whole]]
            table.loc[is_drawn, "checked_share"] = laid.checked_shares[is_drawn]
            table["margin"] = np.where(is_whole, HALO + 1, table["margin"].fillna(0))
            table["year"] = pd.array([raster.mosaic.year] * len(table), "Int32")
            for rows, names in ((is_whole, measured), ((laid.model_rows < 0) & ~is_whole, bands)):
                if rows.any() and names:
                    for name, values in columns_under(
                        raster.path, laid.outlines[rows], names
                    ).items():
                        table.loc[rows, name] = values
            fields = gpd.GeoDataFrame(table, geometry=repaired(laid.outlines), crs=fields.crs)
        return fields.astype({"source": "string", "checked_on": "string"})


def classes_in(checked: Sequence[Checked], mosaic: Mosaic, window: Window) -> Classes:
    """Return the checked classes in a window of a mosaic, and `UNKNOWN` elsewhere."""
    part = mosaic.cropped(window)
    classes = np.full((part.height, part.width), UNKNOWN, np.uint8)
    for each in (each.near(part.extent, part.crs) for each in checked):
        known = rasterize(each.areas, classes.shape, part.transform) > 0
        classes[known] = BACKGROUND
        classes[known & (rasterize(each.fields, classes.shape, part.transform) > 0)] = INTERIOR
        edge = shapely.union_all(each.areas).boundary.buffer(each.pixel / 2)
        lines = shapely.boundary(each.fields)
        lines[~each.is_whole] -= edge
        classes[known & (rasterize(lines, classes.shape, part.transform, True) > 0)] = BOUNDARY
    return classes
