"""Estimates the hectares of farmland in a mapped area, from the test labels."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.evaluation.sets import LabelledSets
from alearn.imagery.chip import UNKNOWN, Grid
from alearn.imagery.stored_scenes import SceneIndex
from alearn.imagery.zones import Zones
from alearn.labels.masks import burn
from alearn.labels.revisions import outlines_of
from alearn.maps.area import ErrorMatrix, farmland_share
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.coverage import covered_area
from alearn.maps.results import Farmland
from alearn.states import HeldOutBy, Split
from alearn.store import Label, OpenWorkspace
from connectors.geometry import reproject
from connectors.locations import public_name

MIN_SAMPLED = 0.8
"""The share of the mapped area of which the test labels must be a random sample."""


class NoEstimateError(Exception):
    """The test labels cannot correct this map. A client reads the reason on the map page."""


def estimate_farmland(
    workspace: OpenWorkspace,
    sets: LabelledSets,
    rasters: Sequence[ClassRaster],
    fields: gpd.GeoDataFrame,
    within: Zones | None,
) -> Farmland:
    """Return the corrected hectares, given all the unfiltered `fields` with their `area`."""
    store = workspace.store
    index = SceneIndex([row for row in store.scenes.all() if not row.retain], workspace.root)
    mapped = {}
    for scene in (scene for raster in rasters for scene in raster.mosaic.scenes):
        if (row := index.row_for(scene)) is None:
            name = public_name(scene.name)
            raise NoEstimateError(f"{name} is not in the workspace, so its map was not checked")
        mapped[row.id] = row.held_out_by
    complete = sets.of(Split.TEST).where(lambda label: not label.presence_only)
    labels = [one for one in complete.labels if store.chips.get(one.chip_id).scene_id in mapped]
    if not labels or complete.sample is None:
        raise NoEstimateError("no sample of this imagery (test chips) is labelled to check the map")
    if HeldOutBy.USER in mapped.values():
        raise NoEstimateError(
            "the places where the map was checked were not drawn at random. They were chosen, for "
            "example by --splits"
        )
    if (sampled := complete.sample.share_of(set(mapped))) < MIN_SAMPLED:
        raise NoEstimateError(
            f"the map was checked on a random sample of only {sampled:.0%} of its area. Label the "
            "waiting test chips, or draw more with `alearn select --holdout N`"
        )
    area = covered_area(rasters, within)
    share = farmland_share(
        min(_area_of(fields, within) / area, 1) if area else 0,
        [_error_matrix(sets, label, fields, within) for label in labels],
        [complete.sample.weights[label.chip_id] for label in labels],
        [sets.chips.block(label.chip_id) for label in labels],
    )
    if share.too_few_blocks or share.share_interval is None:
        raise NoEstimateError(
            f"the map was checked in too few places. It needs test chips in {MIN_BLOCKS} separate "
            "blocks, some with mapped fields. Draw more with `alearn select --holdout N`"
        )
    hectares, low, high = (round(s * area / 1e4, 1) for s in (share.value, *share.share_interval))
    return Farmland(hectares, (low, high), share.blocks)


def _area_of(fields: gpd.GeoDataFrame, within: Zones | None) -> float:
    if within is None:
        return float(fields["area"].sum())
    zone = within.union(fields.crs.to_wkt())
    shapely.prepare(zone)
    outlines = fields.geometry.to_numpy()
    shares = shapely.intersects(zone, outlines).astype(np.float64)
    crossing = (shares > 0) & ~shapely.covers(zone, outlines)
    shares[crossing] = shapely.area(outlines[crossing] & zone) / shapely.area(outlines[crossing])
    return float(shares @ fields["area"])


def _error_matrix(
    sets: LabelledSets, label: Label, fields: gpd.GeoDataFrame, within: Zones | None
) -> ErrorMatrix:
    example = sets.example(label)
    grid = example.chip.grid
    known = example.truth != UNKNOWN
    if within:
        known[known] = within.contains(grid.centres(*np.nonzero(known)), grid.crs)
    crs = fields.crs.to_wkt()
    near = fields.sindex.query(reproject(grid.footprint, grid.crs, crs), "intersects")
    mapped = _rasterized(reproject(fields.geometry.to_numpy()[near], crs, grid.crs), grid)
    farmed = _rasterized(outlines_of(label).fields, grid)
    return ErrorMatrix.of(mapped[known], farmed[known], grid.pixel_area)


def _rasterized(outlines: Sequence[shapely.Geometry], grid: Grid) -> NDArray[np.bool_]:
    return burn([grid.to_pixels(outline) for outline in outlines], grid.size)
