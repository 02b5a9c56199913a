"""Finds each farm's plots in a layer of fields, and the part of it that is not checked."""

from collections.abc import Iterator, Sequence

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely import Geometry, Polygon

from alearn.checked.fields import NEAR, Checked
from alearn.farms.lists import Farms
from alearn.farms.results import FarmStatus
from alearn.labels.outlines import polygons_of
from connectors.geometry import EQUAL_AREA, reproject

MIN_WIDTH = 20
"""A register and a field's outline may differ by this many metres, or else by a pixel."""


def plots_of(
    farms: Farms,
    fields: gpd.GeoDataFrame,
    is_whole: NDArray[np.bool_],
    min_area: float,
    pixel_metres: float,
) -> gpd.GeoDataFrame:
    """Return a row for each plot: its field's columns, and the farm's number in `farm`.

    A polygon's plots are the fields in it, cut at its boundary. A point's is the field around it.
    A small or thin part is dropped as a sliver, unless it is most of a field that `is_whole`.
    """
    crs = fields.crs.to_wkt()
    outlines = fields.geometry.to_numpy()
    boundaries = farms.in_crs(crs)
    width = max(MIN_WIDTH, pixel_metres)
    farm_rows, field_rows = shapely.STRtree(outlines).query(boundaries, "intersects")
    found = []
    for farm, row in sorted(zip(farm_rows.tolist(), field_rows.tolist(), strict=True)):
        boundary, field = boundaries[farm], outlines[row]
        inside = field & boundary
        if not boundary.area or (is_whole[row] and inside.area > (1 - 1e-6) * field.area):
            found.append((farm, row, field))
            continue
        for part in polygons_of([inside]):
            in_metres = reproject(part, crs, EQUAL_AREA)
            is_thin = in_metres.buffer(-width / 2).is_empty
            if (is_whole[row] and part.area > field.area / 2) or not (
                is_thin or in_metres.area < min_area
            ):
                found.append((farm, row, part))
    numbers, rows, plots = np.array(found, object).reshape(-1, 3).T
    table = fields.iloc[rows.astype(int)].reset_index(drop=True).assign(farm=numbers.astype(int))
    return table.set_geometry(gpd.array.from_shapely(plots, fields.crs))


def with_attributes(
    plots: gpd.GeoDataFrame, farms: Farms, taken: Sequence[str]
) -> gpd.GeoDataFrame:
    """Add the name and the columns of each plot's farm. A `taken` name gets the prefix `farm_`."""
    used = {str(name).lower() for name in (*taken, *plots)}
    columns = {"farm": pd.array(np.array(farms.names, object)[plots["farm"]], "string")}
    for name, values in farms.attributes.iloc[plots["farm"]].reset_index(drop=True).items():
        if str(name).lower() != "farm" or values.tolist() != list(columns["farm"]):
            while str(name).lower() in used:
                name = f"farm_{name}"
            used.add(str(name).lower())
            columns[str(name)] = values
    return plots.assign(**columns)


def progress(farms: Farms, checked: Sequence[Checked]) -> Iterator[tuple[FarmStatus, Geometry]]:
    """Yield each farm's status, and its unchecked area or points in the equal-area CRS."""
    for name, shape in zip(farms.names, farms.in_equal_area, strict=True):
        near = [each.near(shape, EQUAL_AREA) for each in checked if shape]
        near = [each for each in near if len(each.areas)]
        yield _of_area(name, shape, near) if shape.area else _of_points(name, shape, near)


def _of_area(name: str, area: Geometry, checked: list[Checked]) -> tuple[FarmStatus, Geometry]:
    rest = area
    for each in checked:
        rest -= shapely.union_all(shapely.buffer(each.areas, NEAR * each.pixel, join_style="mitre"))
    share = 0 if rest is area else min(round(1 - rest.area / area.area, 4), 0.9999 if rest else 1)
    return FarmStatus(name, round(area.area / 10_000, 2), float(share)), rest


def _of_points(name: str, shape: Geometry, checked: list[Checked]) -> tuple[FarmStatus, Geometry]:
    """A point is checked if it lies in a whole checked field, or is known to lie in none."""
    fields = set[Polygon]()
    rest = []
    points = shapely.get_parts(shape)
    for point in points:
        held = [(each, each.field_tree.query(point, "intersects")) for each in checked]
        whole = {field for each, rows in held for field in each.fields[rows[each.is_whole[rows]]]}
        is_known = any(len(each.area_tree.query(point, "intersects")) for each in checked)
        fields |= whole
        if not whole and (not is_known or any(len(rows) for _, rows in held)):
            rest.append(point)
    is_checked = len(points) and not rest
    hectares = round(sum(field.area for field in fields) / 10_000, 2) if is_checked else None
    share = 1 - len(rest) / len(points) if len(points) else 0.0
    return FarmStatus(name, hectares, share), shapely.MultiPoint(rest)
