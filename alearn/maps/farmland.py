"""Estimates the hectares of farmland in a mapped area, from the test labels."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.evaluation.sets import LabelledSets
from alearn.imagery.chip import UNKNOWN, Grid
from alearn.imagery.mosaic import Mosaic
from alearn.imagery.stored_scenes import SceneIndex
from alearn.imagery.zones import Zones
from alearn.labels.masks import burn
from alearn.labels.revisions import outlines_of
from alearn.maps.area import ErrorMatrix, farmland_share
from alearn.maps.checked import CheckedMap
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.coverage import covered_area
from alearn.maps.results import Farmland
from alearn.states import HeldOutBy, Split
from alearn.store import Label, OpenWorkspace
from connectors.geometry import EQUAL_AREA, reproject
from connectors.locations import public_name

MIN_SAMPLED = 0.8
"""The share of the mapped area of which the test labels must be a random sample."""


class NoEstimateError(Exception):
    """The test labels cannot correct this map. A client reads the reason on the map page."""


class SampleOfMap:
    """The model's own fields on the test chips, which a checked layer no longer shows."""

    def __init__(
        self, workspace: OpenWorkspace, sets: LabelledSets, mosaics: Sequence[Mosaic]
    ) -> None:
        self.sets = sets
        store = workspace.store
        index = SceneIndex([row for row in store.scenes.all() if not row.retain], workspace.root)
        self.rows = {scene: index.row_for(scene) for each in mosaics for scene in each.scenes}
        mapped = {row.id for row in self.rows.values() if row}
        complete = sets.of(Split.TEST).where(lambda label: not label.presence_only)
        self.labels = [
            one for one in complete.labels if store.chips.get(one.chip_id).scene_id in mapped
        ]
        self.sample = complete.sample
        self.fields = {label.chip_id: list[shapely.Geometry]() for label in self.labels}
        grids = (sets.chips.grid(id) for id in self.fields)
        self._frames = shapely.STRtree([reproject(g.footprint, g.crs, EQUAL_AREA) for g in grids])

    def add(self, mosaic: Mosaic, fields: gpd.GeoDataFrame) -> None:
        """Keep those of a mosaic's predicted fields that lie on a test chip, in its CRS."""
        for row in self._frames.query(mosaic.footprint):
            grid = self.sets.chips.grid(self.labels[row].chip_id)
            near = fields.sindex.query(reproject(grid.footprint, grid.crs, mosaic.crs))
            outlines = reproject(fields.geometry.to_numpy()[near], mosaic.crs, grid.crs)
            self.fields[self.labels[row].chip_id] += list(outlines)


def estimate_farmland(
    test: SampleOfMap,
    rasters: Sequence[ClassRaster],
    checked: CheckedMap,
    fields: gpd.GeoDataFrame,
    within: Zones | None,
) -> Farmland:
    """Return the corrected hectares, given all the unfiltered `fields` with their `area`.

    Farmland in checked areas is known. Only that of the rest is estimated.
    """
    area = covered_area(rasters, within, checked.on)
    inside = _shares_within(fields, within) * fields["area"].to_numpy()
    known = float(inside @ fields["checked_share"])
    if not area and known:
        return Farmland(round(known / 1e4, 1), (round(known / 1e4, 1),) * 2, 0)
    mapped = {}
    for scene, row in test.rows.items():
        if row is None:
            name = public_name(scene.name)
            raise NoEstimateError(f"{name} is not in the workspace, so its map was not checked")
        mapped[row.id] = row.held_out_by
    labels, sample = test.labels, test.sample
    if not labels or sample is None:
        raise NoEstimateError("no sample of this imagery (test chips) is labelled to check the map")
    if HeldOutBy.USER in mapped.values():
        raise NoEstimateError(
            "the places where the map was checked were not drawn at random. They were chosen, for "
            "example by --splits"
        )
    if (sampled := sample.share_of(set(mapped))) < MIN_SAMPLED:
        raise NoEstimateError(
            f"the map was checked on a random sample of only {sampled:.0%} of its area. Label the "
            "waiting test chips, or draw more with `alearn select --holdout N`"
        )
    share = farmland_share(
        min((inside.sum() - known) / area, 1) if area else 0,
        [_error_matrix(test, label, within) for label in labels],
        [sample.weights[label.chip_id] for label in labels],
        [test.sets.chips.block(label.chip_id) for label in labels],
    )
    if share.too_few_blocks or share.share_interval is None:
        raise NoEstimateError(
            f"the map was checked in too few places. It needs test chips in {MIN_BLOCKS} separate "
            "blocks, some with mapped fields. Draw more with `alearn select --holdout N`"
        )
    hectares, low, high = (
        round((known + s * area) / 1e4, 1) for s in (share.value, *share.share_interval)
    )
    return Farmland(hectares, (low, high), share.blocks)


def _shares_within(fields: gpd.GeoDataFrame, within: Zones | None) -> NDArray[np.float64]:
    if within is None:
        return np.ones(len(fields))
    zone = within.union(fields.crs.to_wkt())
    shapely.prepare(zone)
    outlines = fields.geometry.to_numpy()
    shares = shapely.intersects(zone, outlines).astype(np.float64)
    crossing = (shares > 0) & ~shapely.covers(zone, outlines)
    shares[crossing] = shapely.area(outlines[crossing] & zone) / shapely.area(outlines[crossing])
    return np.asarray(shares)


def _error_matrix(test: SampleOfMap, label: Label, within: Zones | None) -> ErrorMatrix:
    example = test.sets.example(label)
    grid = example.chip.grid
    known = example.truth != UNKNOWN
    if within:
        known[known] = within.contains(grid.centres(*np.nonzero(known)), grid.crs)
    mapped = _rasterized(test.fields[label.chip_id], grid)
    farmed = _rasterized(outlines_of(label).fields, grid)
    return ErrorMatrix.of(mapped[known], farmed[known], grid.pixel_area)


def _rasterized(outlines: Sequence[shapely.Geometry], grid: Grid) -> NDArray[np.bool_]:
    return burn([grid.to_pixels(outline) for outline in outlines], grid.size)
