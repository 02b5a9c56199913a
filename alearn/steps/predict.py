"""Maps whole scenes, and says how far the map can be trusted."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from alearn.campaign import years
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.farmland import NoEstimateError, estimate_farmland
from alearn.campaign.mapper import MapOptions, Mapper, input_files
from alearn.chips.opening import Imagery
from alearn.chips.scenes import Scene
from alearn.chips.zones import Zones
from alearn.errors import OutputError
from alearn.evaluation.reliability import FEWEST
from alearn.files import scratch_beside
from alearn.mapping import outputs, seams
from alearn.mapping.drafts import Draft
from alearn.mapping.mosaic import Mosaic, mosaics
from alearn.mapping.pictures import pictures_of
from alearn.report.map_page import BY_PROBABILITY, write_map
from alearn.results import FilterCost, Mapped
from alearn.states import Split
from connectors.rasters import small_cache

log = logging.getLogger(__name__)

CLASSES = {"background": (242, 242, 242), "interior": (86, 180, 233), "boundary": (20, 33, 61)}
COLUMNS = ["confidence", "hectares", "probability", "year", "model", "landcover", "zone"]
UNCALIBRATED = (
    f"that takes labelled val chips on which the model gets {FEWEST} fields right and as many wrong"
)


@dataclass(frozen=True)
class PredictOptions(MapOptions):
    """The options of `Workspace.predict`."""

    year: int | None = None
    within: Path | None = None
    min_probability: float | None = None
    zones: Path | None = None
    view: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise OutputError(
                f"A probability cannot be {self.min_probability:g}. Give --min-probability from 0 "
                "to 1, such as 0.5."
            )
        needs_fields = self.within or self.zones or self.view or self.min_probability is not None
        if needs_fields and outputs.is_raster(self.out):
            raise OutputError(
                f"--within, --min-probability, --zones and --view work on fields, and {self.out} "
                "is a raster of classes. Write a .gpkg, or leave them out."
            )

    @property
    def page(self) -> Path:
        return self.out.with_name(f"{self.out.stem}.map.html")


def predict(campaign: Campaign, imagery: Imagery, options: PredictOptions) -> Mapped:
    chips = Chips(campaign)
    parts = mosaics(_scenes(campaign, imagery, options.year))
    within = Zones.read(options.within, named=False) if options.within else None
    zones_file = None if outputs.is_raster(options.out) else campaign.zones_file(options.zones)
    zones = Zones.read(zones_file) if zones_file else None
    _check(chips, parts, options, within, zones)
    with (
        scratch_beside(options.out, "work") as scratch,
        scratch_beside(options.out, "blocks", resumable=True) as kept,
        small_cache(),
    ):
        mapper = Mapper(chips, parts, options, scratch)
        if outputs.is_raster(options.out):
            (draft,) = mapper.drafts(kept, options.scheduler, None, only_classes=True)
            outputs.write_cog(draft.path, options.out, CLASSES)
            return Mapped(options.out.resolve(), None, agreement=mapper.agreement())
        if options.min_probability and mapper.reliability is None:
            raise OutputError(
                f"The fields have no probability to filter by: {UNCALIBRATED}. Have more labelled "
                "with `alearn select --holdout N`, or leave out --min-probability."
            )
        drafts = mapper.drafts(kept, options.scheduler, within)
        return _deliver(mapper, drafts, options, within, zones)


def _scenes(campaign: Campaign, imagery: Imagery, year: int | None) -> list[Scene]:
    scenes = years.dated(campaign, imagery, year) if imagery else years.region_scenes(campaign)
    if year is not None:
        if imagery and (other := next((s for s in scenes if s.year != year), None)):
            log.info("Imagery of other years, such as %s, is not mapped.", other.name)
        return years.of_year(scenes, year)
    years.require_ground_once(scenes)
    return scenes


def _check(
    chips: Chips,
    parts: list[Mosaic],
    options: PredictOptions,
    within: Zones | None,
    zones: Zones | None,
) -> None:
    layers = [layer for layer in (within, zones) if layer]
    inputs = input_files(chips, parts) | {layer.path.resolve() for layer in layers}
    outputs.check_output(options.out, options.overwrite, inputs)
    if options.view:
        outputs.require_free(options.page, options.overwrite)
    if outputs.is_raster(options.out) and len(parts) > 1:
        raise OutputError(
            f"The imagery lies in {len(parts)} separate pieces or grids, which make no one raster. "
            "Name one scene, or write the fields of all as .gpkg or .parquet."
        )
    for layer in layers:
        if (layer is within or options.zones) and not _touches(layer, parts):
            raise OutputError(
                f"No polygon of {layer.path} touches the imagery. Check its CRS and its area."
            )


def _touches(layer: Zones, parts: Sequence[Mosaic]) -> bool:
    grounds = {crs: layer.ground(crs) for crs in {mosaic.crs for mosaic in parts}}
    return any(mosaic.window_over(grounds[mosaic.crs], 0) for mosaic in parts)


def _deliver(
    mapper: Mapper,
    drafts: list[Draft],
    options: PredictOptions,
    within: Zones | None,
    zones: Zones | None,
) -> Mapped:
    pictures = pictures_of(drafts) if options.view else None  # before the fields fill memory
    fields = mapper.described(seams.combine([mapper.fields(draft) for draft in drafts]))
    if fields.empty:
        log.warning("The model finds no field in this imagery, so the layer is empty.")
    notes = [] if mapper.reliability else [f"The fields have no probability: {UNCALIBRATED}."]
    try:
        farmland = estimate_farmland(mapper.sets, drafts, fields, within)
    except NoEstimateError as error:
        farmland = None
        notes.append(f"The hectares are not corrected, and have no interval: {error}.")
    costs = []
    if within:
        fields, cost = _within(fields, within)
        costs.append(cost)
    if options.min_probability:
        fields, cost = _probable(mapper, fields, options.min_probability)
        costs.append(cost)
    if zones:
        fields = fields.assign(zone=zones.at(_middles(fields), fields.crs.to_wkt())).astype(
            {"zone": "string"}
        )
    fields = fields.filter([*COLUMNS, "area", "geometry"]).reset_index(drop=True)
    outputs.write_fields(fields, options.out, mapper.job.model.digest, BY_PROBABILITY)
    hectares = round(float(fields["hectares"].sum()), 1)
    page = options.page.resolve() if options.view else None
    path = options.out.resolve()
    mapped = Mapped(path, len(fields), hectares, farmland, costs, page, notes, mapper.agreement())
    if pictures:
        settings = mapper.sets.chips.campaign.settings
        write_map(options.page, settings, mapped, fields, pictures, zones)
    return mapped


def _middles(fields: gpd.GeoDataFrame) -> np.ndarray:
    return np.asarray(shapely.get_coordinates(fields.representative_point().values))


def _within(fields: gpd.GeoDataFrame, within: Zones) -> tuple[gpd.GeoDataFrame, FilterCost]:
    """A field is kept whole or not at all, so that neighbouring areas share none."""
    crs = fields.crs.to_wkt()
    touching = fields.iloc[np.sort(fields.sindex.query(within.ground(crs), "intersects"))]
    is_inside = within.hold(_middles(touching), crs)
    likely_right = touching["probability"].fillna(1)
    lost = float(likely_right[~is_inside].sum() / (likely_right.sum() or 1))
    return touching[is_inside], _cost("within", touching[~is_inside], lost, None)


def _probable(
    mapper: Mapper, fields: gpd.GeoDataFrame, least: float
) -> tuple[gpd.GeoDataFrame, FilterCost]:
    assert mapper.reliability is not None
    split = Split.TEST
    outcomes = mapper.outcomes(split)
    if not outcomes.right.any():
        split = Split.VAL
        outcomes = mapper.outcomes(split)
    goes = mapper.reliability(outcomes.confidence, outcomes.area) < least
    is_kept = fields["probability"] >= least
    lost = float(np.average(goes[outcomes.right], weights=outcomes.weight[outcomes.right]))
    return fields[is_kept], _cost("min-probability", fields[~is_kept], lost, split.value)


def _cost(name: str, dropped: gpd.GeoDataFrame, lost: float, measured_on: str | None) -> FilterCost:
    hectares = round(float(dropped["hectares"].sum()), 1)
    return FilterCost(name, len(dropped), hectares, lost, measured_on)
