"""Limits a survey to what the tasks for the map asked for.

An annotator sees a task's whole square, with all that was checked there before. A survey was made
without that, and may hold only one client's farms, so it must not empty the rest of the square.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import shapely
from pyproj import CRS
from shapely import Geometry

from alearn.digests import digest
from alearn.errors import LabelError
from alearn.imagery.covering import chips_under, is_hairline
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing.completeness import MAX_EMPTY_SHARE
from alearn.labels.outlines import Outlines
from alearn.labels.patches import Patch
from alearn.labels.revisions import unknown_of
from alearn.labels.surveys import Survey
from alearn.store import Pick, Store
from alearn.words import counted
from connectors.geometry import DEGREES, repaired, reproject
from connectors.vectors import in_crs

OVERLAP = 0.5
"""A new area reaches this many pixels into those beside it, so that no gap is left between."""


def on_farms(
    store: Store, chips: Chips, survey: Survey, picks: Collection[Pick]
) -> dict[int, Outlines]:
    """Return a survey's outlines in the picks' farms, and the whole field at each farm's point.

    Such a field may reach chips that were not picked. A picked chip that it misses is released.
    """
    areas = {}
    fields = []
    for pick in picks:
        grid = chips.grid(pick.chip_id)
        asked = shapely.from_wkb(pick.farms)
        areas[pick.chip_id] = asked.buffer(OVERLAP, join_style="mitre")
        points = grid.to_crs(shapely.MultiPoint([part for part in asked.geoms if not part.area]))
        held = [field for field in survey.fields.whole(grid) if field.intersects(points)]
        fields += [repaired(reproject(field, grid.crs, DEGREES)) for field in held]
    years = {chips.year(pick.chip_id) for pick in picks}
    scenes = [row for row in store.scenes.all() if row.year in years and not row.retain]
    for id, part in chips_under(store, chips, scenes, shapely.union_all(fields)).items():
        areas[id] = part.buffer(OVERLAP, join_style="mitre") | areas.get(id, shapely.Polygon())
    for pick in picks:
        pick.released = is_hairline(areas[pick.chip_id])
    number = max(pick.round for pick in picks)
    return {
        id: _only_in(survey.on(chips.grid(id)), area, chips, id, number)
        for id, area in areas.items()
        if not is_hairline(area)
    }


def require_most_farms(
    store: Store, chips: Chips, survey: Survey, ids: Collection[int], advice: str
) -> None:
    """Refuse a survey that has no field on many of the latest list's farms on some chips."""
    last_file = [farm["file"] for farm in store.properties.get("farms", [])][-1:]
    farms = [farm for farm in store.properties.get("farms", []) if farm["file"] in last_file]
    if not ids or not farms:
        return
    shapes = shapely.from_wkb([farm["shape"] for farm in farms])
    is_asked = shapely.intersects(shapes, chips.area(ids).to(CRS(DEGREES)))
    fields = shapely.STRtree(in_crs(survey.fields.table, DEGREES).geometry.to_numpy())
    empty = np.setdiff1d(np.flatnonzero(is_asked), fields.query(shapes, "intersects")[0])
    if len(empty) > MAX_EMPTY_SHARE * is_asked.sum():
        raise LabelError(
            f"{survey.fields.path} has no polygon on {counted(len(empty), 'farm')}, such as "
            f"{farms[empty[0]]['name']}, so it may be a partial survey. If they truly have no "
            f"field, add --complete. {advice}"
        )


def where_unchecked(store: Store, chips: Chips, outlines: Outlines, pick: Pick) -> Outlines:
    """Return a pick's outlines without the area that other rounds have checked."""
    grid = chips.grid(pick.chip_id)
    earlier = [label for label in store.labels.stack(pick.chip_id) if label.round != pick.round]
    known = [grid.footprint - unknown_of(label) for label in earlier if not label.presence_only]
    if not known:
        return outlines
    square = (Patch.from_column(pick.patch) or Patch(0, 0, chips.size)).square
    rest = square - grid.to_pixels(shapely.union_all(known)).buffer(-OVERLAP, join_style="mitre")
    return _only_in(outlines, rest, chips, pick.chip_id, pick.round)


def _only_in(outlines: Outlines, area: Geometry, chips: Chips, id: int, round: int) -> Outlines:
    """The part is named after its round, so that a corrected file replaces it."""
    grid = chips.grid(id)
    return replace(outlines.only_in(grid.to_crs(area), grid), part=digest("round", round))
