"""Estimates the hectares of farmland under a map, from the test labels."""

from collections.abc import Sequence

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from alearn.campaign.labelling import outlines_of
from alearn.campaign.sets import LabelledSets
from alearn.campaign.sources import SceneIndex
from alearn.chips.chip import UNKNOWN, Grid
from alearn.chips.zones import Zones
from alearn.evaluation.area import ErrorMatrix, farmed_share
from alearn.evaluation.metrics import MIN_BLOCKS
from alearn.labels.masks import burn
from alearn.mapping.coverage import covered_area
from alearn.mapping.drafts import Draft
from alearn.results import Farmland
from alearn.states import HeldOutBy, Split
from alearn.store.tables import Label, Source
from connectors.geometry import reproject
from connectors.locations import public_name

LEAST_SAMPLED = 0.8
"""The share of the mapped ground that the test labels must stand for."""


class NoEstimateError(Exception):
    """The test labels cannot correct this map. The message says why."""


def estimate_farmland(
    sets: LabelledSets, drafts: Sequence[Draft], fields: gpd.GeoDataFrame, within: Zones | None
) -> Farmland:
    """`fields` are all that were mapped on the drafts, with their `area`."""
    store = sets.chips.store
    sources = _sources_of(sets, drafts)
    mapped = {source.id for source in sources}
    complete = sets.of(Split.TEST).where(lambda label: not label.presence_only)
    labels = [one for one in complete.labels if store.chips.get(one.chip_id).source_id in mapped]
    if not labels or complete.sample is None:
        raise NoEstimateError("no test chip of this imagery is labelled")
    if any(source.held_out_by is HeldOutBy.USER for source in sources):
        raise NoEstimateError("the test ground was chosen, as by --splits, and not at random")
    if (sampled := complete.sample.share_of(mapped)) < LEAST_SAMPLED:
        raise NoEstimateError(
            f"the labelled test chips are a random sample of only {sampled:.0%} of this ground; "
            "label those that wait, or draw more with `alearn select --holdout N`"
        )
    ground = covered_area(drafts, within)
    share = farmed_share(
        min(_area_of(fields, within) / ground, 1) if ground else 0,
        [_error_matrix(sets, label, fields, within) for label in labels],
        [complete.sample.weights[label.chip_id] for label in labels],
        [sets.chips.block(label.chip_id) for label in labels],
    )
    if share.too_few_blocks or share.share_interval is None:
        raise NoEstimateError(
            f"that takes test chips in {MIN_BLOCKS} blocks of this ground, with mapped fields in "
            "some; `alearn select --holdout N` draws more"
        )
    hectares, low, high = (
        round(s * ground / 10_000, 1) for s in (share.value, *share.share_interval)
    )
    return Farmland(hectares, (low, high), share.blocks)


def _sources_of(sets: LabelledSets, drafts: Sequence[Draft]) -> list[Source]:
    root = sets.chips.campaign.root
    region = [source for source in sets.chips.store.sources.all() if not source.retain]
    scenes = [scene for draft in drafts for scene, _ in draft.mosaic.members]
    sources = list(map(SceneIndex(region, root).source_for, scenes))
    if None in sources:
        name = public_name(scenes[sources.index(None)].name)  # a client reads this on the map
        raise NoEstimateError(f"{name} is not in the workspace, so it has no test chips")
    return list(filter(None, sources))


def _area_of(fields: gpd.GeoDataFrame, within: Zones | None) -> float:
    if within is None:
        return float(fields["area"].sum())
    ground = within.ground(fields.crs.to_wkt())
    shapely.prepare(ground)
    shapes = fields.geometry.to_numpy()
    shares = shapely.intersects(ground, shapes).astype(np.float64)
    crossing = (shares > 0) & ~shapely.covers(ground, shapes)
    shares[crossing] = shapely.area(shapes[crossing] & ground) / shapely.area(shapes[crossing])
    return float(shares @ fields["area"])


def _error_matrix(
    sets: LabelledSets, label: Label, fields: gpd.GeoDataFrame, within: Zones | None
) -> ErrorMatrix:
    example = sets.example(label)
    grid = example.chip.grid
    known = example.truth != UNKNOWN
    if within:
        known[known] = within.hold(grid.centres(*np.nonzero(known)), grid.crs)
    crs = fields.crs.to_wkt()
    near = fields.sindex.query(reproject(grid.footprint, grid.crs, crs), "intersects")
    mapped = _burnt(reproject(fields.geometry.to_numpy()[near], crs, grid.crs), grid)
    farmed = _burnt(outlines_of(label).fields, grid)
    return ErrorMatrix.of(mapped[known], farmed[known], grid.pixel_area)


def _burnt(shapes: Sequence[shapely.Geometry], grid: Grid) -> NDArray[np.bool_]:
    return burn([grid.to_pixels(shape) for shape in shapes], grid.size)
