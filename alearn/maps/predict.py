"""Maps whole scenes, and reports how accurate the map is."""

import logging

import geopandas as gpd
import numpy as np
import shapely

from alearn.errors import OutputError
from alearn.evaluation.reliability import MIN_FIELDS
from alearn.files import scratch_beside
from alearn.imagery import years
from alearn.imagery.opening import Imagery
from alearn.imagery.scenes import Scene
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.zones import Zones
from alearn.maps import outputs, seams
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.columns import PREDICT_COLUMNS
from alearn.maps.farmland import NoEstimateError, estimate_farmland
from alearn.maps.map_page import BY_PROBABILITY, write_map
from alearn.maps.mapper import Mapper, input_files
from alearn.maps.mosaic import Mosaic, mosaics
from alearn.maps.options import PredictOptions
from alearn.maps.pictures import pictures_of
from alearn.maps.results import FilterCost, Mapped
from alearn.model.workspace_models import LoadCheckpoint
from alearn.states import Split
from alearn.store import OpenWorkspace
from connectors.locations import Location
from connectors.rasters import small_cache

log = logging.getLogger(__name__)

CLASSES = {"background": (242, 242, 242), "interior": (86, 180, 233), "boundary": (20, 33, 61)}
NEEDS_VAL = (
    f"That needs {MIN_FIELDS} correct and {MIN_FIELDS} wrong fields in the labelled val chips."
)


def predict(workspace: OpenWorkspace, options: PredictOptions, load: LoadCheckpoint) -> Mapped:
    """Map the named imagery or else the workspace's, and write its fields or its classes."""
    _check_options(options)
    chips = Chips(workspace)
    parts = mosaics(_scenes(workspace, Imagery.of(options), options.year))
    within = Zones.read(options.within, named=False) if options.within else None
    zones_file = None if outputs.is_raster(options.out) else workspace.zones_file(options.zones)
    zones = Zones.read(zones_file) if zones_file else None
    layers = {layer.path.resolve() for layer in (within, zones) if layer}
    _check_outputs(options, parts, input_files(workspace, parts) | layers)
    if within:
        _require_overlap(within, parts)
    if zones and options.zones:
        _require_overlap(zones, parts)
    with (
        scratch_beside(options.out, "work") as scratch,
        scratch_beside(options.out, "blocks", resumable=True) as chunk_folder,
        small_cache(),
    ):
        mapper = Mapper(
            workspace, chips, parts, options, scratch, load, options.average_views, options.fast
        )
        if outputs.is_raster(options.out):
            (raster,) = mapper.predict(chunk_folder, options.scheduler, None, only_classes=True)
            outputs.write_cog(raster.path, options.out, CLASSES)
            return Mapped(options.out.resolve(), None, agreement=mapper.agreement())
        if options.min_probability and mapper.reliability is None:
            raise OutputError(
                f"The fields have no probability to filter by. {NEEDS_VAL} Label more with "
                "`alearn select --holdout N`, or leave out --min-probability."
            )
        rasters = mapper.predict(chunk_folder, options.scheduler, within)
        return _write_layer(workspace, mapper, rasters, options, within, zones)


def _check_options(options: PredictOptions) -> None:
    least = options.min_probability
    if least is not None and not 0 <= least <= 1:
        raise OutputError(f"--min-probability is {least:g}. Give it from 0 to 1, such as 0.5.")
    needs_fields = options.within or options.zones or options.view or least is not None
    if needs_fields and outputs.is_raster(options.out):
        raise OutputError(
            f"--within, --min-probability, --zones and --view work on fields, and {options.out} "
            "is a raster of classes. Write a .gpkg, or leave them out."
        )


def _scenes(workspace: OpenWorkspace, imagery: Imagery, year: int | None) -> list[Scene]:
    scenes = (
        years.open_with_years(workspace, imagery, year)
        if imagery
        else years.region_scenes(workspace)
    )
    if year is not None:
        if imagery and (other := next((s for s in scenes if s.year != year), None)):
            log.info("Imagery of other years, such as %s, is not mapped.", other.name)
        return years.of_year(scenes, year)
    years.require_one_year_per_area(scenes)
    return scenes


def _check_outputs(options: PredictOptions, parts: list[Mosaic], inputs: set[Location]) -> None:
    outputs.check_output(options.out, options.overwrite, inputs)
    if options.view:
        outputs.require_free(options.page, options.overwrite)
    if outputs.is_raster(options.out) and len(parts) > 1:
        raise OutputError(
            f"The imagery lies in {len(parts)} separate areas or grids, so it cannot be written as "
            "one raster. Name one scene, or write the fields of all as .gpkg or .parquet."
        )


def _require_overlap(layer: Zones, parts: list[Mosaic]) -> None:
    areas = {crs: layer.union(crs) for crs in {mosaic.crs for mosaic in parts}}
    if not any(mosaic.window_over(areas[mosaic.crs], 0) for mosaic in parts):
        raise OutputError(
            f"No polygon of {layer.path} touches the imagery. Check its CRS and extent."
        )


def _write_layer(
    workspace: OpenWorkspace,
    mapper: Mapper,
    rasters: list[ClassRaster],
    options: PredictOptions,
    within: Zones | None,
    zones: Zones | None,
) -> Mapped:
    pictures = pictures_of(rasters) if options.view else None  # before the fields fill memory
    fields = mapper.with_columns(seams.combine([mapper.fields(raster) for raster in rasters]))
    if fields.empty:
        log.warning("The model finds no field in this imagery, so the layer is empty.")
    notes = [] if mapper.reliability else [f"The fields have no probability. {NEEDS_VAL}"]
    try:
        farmland = estimate_farmland(workspace, mapper.sets, rasters, fields, within)
    except NoEstimateError as error:
        farmland = None
        notes.append(
            "The hectares are the sum of the mapped fields. They are not corrected for the map's "
            f"errors and have no confidence interval, because {error}."
        )
    costs = []
    if within:
        fields, cost = _keep_within(fields, within)
        costs.append(cost)
    if options.min_probability:
        fields, cost = _keep_probable(mapper, fields, options.min_probability)
        costs.append(cost)
    if zones:
        names = zones.at(_middles(fields), fields.crs.to_wkt())
        fields = fields.assign(zone=names).astype({"zone": "string"})
    fields = fields.filter([*PREDICT_COLUMNS, "area", "geometry"]).reset_index(drop=True)
    outputs.write_fields(fields, options.out, mapper.job.model.digest, BY_PROBABILITY)
    hectares = round(float(fields["hectares"].sum()), 1)
    page = options.page.resolve() if options.view else None
    path = options.out.resolve()
    mapped = Mapped(path, len(fields), hectares, farmland, costs, page, notes, mapper.agreement())
    if pictures:
        write_map(options.page, workspace.settings, mapped, fields, pictures, zones)
    return mapped


def _middles(fields: gpd.GeoDataFrame) -> np.ndarray:
    return np.asarray(shapely.get_coordinates(fields.representative_point().values))


def _keep_within(fields: gpd.GeoDataFrame, within: Zones) -> tuple[gpd.GeoDataFrame, FilterCost]:
    """Keep or drop each field whole, so that neighbouring areas share none."""
    crs = fields.crs.to_wkt()
    touching = fields.iloc[np.sort(fields.sindex.query(within.union(crs), "intersects"))]
    is_inside = within.contains(_middles(touching), crs)
    weights = touching["probability"].fillna(1)
    lost = float(weights[~is_inside].sum() / (weights.sum() or 1))
    return touching[is_inside], _cost("within", touching[~is_inside], lost, None)


def _keep_probable(
    mapper: Mapper, fields: gpd.GeoDataFrame, least: float
) -> tuple[gpd.GeoDataFrame, FilterCost]:
    assert mapper.reliability is not None
    split = Split.TEST
    outcomes = mapper.outcomes(split)
    if not outcomes.right.any():
        split = Split.VAL
        outcomes = mapper.outcomes(split)
    is_removed = mapper.reliability(outcomes.confidence, outcomes.area) < least
    is_kept = fields["probability"] >= least
    lost = float(np.average(is_removed[outcomes.right], weights=outcomes.weight[outcomes.right]))
    return fields[is_kept], _cost("min-probability", fields[~is_kept], lost, split.value)


def _cost(name: str, dropped: gpd.GeoDataFrame, lost: float, measured_on: str | None) -> FilterCost:
    hectares = round(float(dropped["hectares"].sum()), 1)
    return FilterCost(name, len(dropped), hectares, lost, measured_on)
