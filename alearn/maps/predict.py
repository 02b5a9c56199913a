"""Maps whole scenes, and reports how accurate the map is."""

import logging

import geopandas as gpd
import numpy as np
import shapely

from alearn.errors import OutputError
from alearn.evaluation.advice import to_hold_out_more
from alearn.evaluation.reliability import MIN_FIELDS
from alearn.farms.plots import with_attributes
from alearn.files import scratch_beside
from alearn.imagery import years
from alearn.imagery.gaps import cloudy_share
from alearn.imagery.mosaic import Mosaic, mosaics
from alearn.imagery.opening import Imagery
from alearn.imagery.scenes import Scene
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.zones import Zones
from alearn.maps import outputs, seams
from alearn.maps.checked import CheckedMap
from alearn.maps.class_rasters import ClassRaster
from alearn.maps.columns import CHECKED, IN_SHAPEFILES, PREDICT_COLUMNS
from alearn.maps.coverage import Coverage
from alearn.maps.farmland import NoEstimateError, SampleOfMap, estimate_farmland
from alearn.maps.farms import FarmMap
from alearn.maps.map_page import BY_PROBABILITY, MapPage
from alearn.maps.mapper import Mapper, input_files
from alearn.maps.options import PredictOptions
from alearn.maps.pictures import pictures_of
from alearn.maps.results import FilterCost, Mapped
from alearn.maps.zone_table import ZoneTable, write_table
from alearn.model.workspace_models import LoadCheckpoint
from alearn.states import Split
from alearn.store import OpenWorkspace
from connectors.geometry import EQUAL_AREA
from connectors.locations import Location
from connectors.rasters import small_cache
from connectors.vectors.formats import FORMATS, format_of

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
    farms = FarmMap.read(workspace, chips, parts, options.farms) if options.farms else None
    layers = {layer.path.resolve() for layer in (within, zones, farms) if layer}
    _check_outputs(options, parts, input_files(workspace, parts) | layers)
    if farms and options.eudr:
        return farms.write_eudr(options.out)
    if zones or farms:
        if options.table.resolve() in layers:
            raise OutputError(
                f"{options.table} is an input, and would be replaced. Choose another --out."
            )
        outputs.require_free(options.table, options.overwrite)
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
            ground = Coverage([raster], lambda _: []).of(None)
            gaps = round(ground.missing / sum(ground), 3), round(cloudy_share(parts), 3)
            agreement = mapper.agreement()
            return Mapped(
                options.out.resolve(), None, agreement=agreement, missing=gaps[0], cloudy=gaps[1]
            )
        if options.min_probability and mapper.reliability is None:
            raise OutputError(
                f"The fields have no probability to filter by. {NEEDS_VAL} "
                f"{to_hold_out_more(workspace.store, Split.VAL)} Or leave out --min-probability."
            )
        rasters = mapper.predict(
            chunk_folder, options.scheduler, farms.as_zones if farms else within
        )
        return _write_layer(workspace, mapper, rasters, options, within, zones, farms)


def _check_options(options: PredictOptions) -> None:
    least = options.min_probability
    if least is not None and not 0 <= least <= 1:
        raise OutputError(f"--min-probability is {least:g}. Give it from 0 to 1, such as 0.5.")
    if options.farms and options.within:
        raise OutputError("--farms and --within both say what to map. Leave out one of them.")
    if options.eudr and not (options.farms and format_of(options.out) is FORMATS[".geojson"]):
        raise OutputError("--eudr writes farms' plots as GeoJSON. Give --farms, and a .geojson.")
    if options.eudr and (options.model_only or options.view or least is not None):
        raise OutputError(
            "An EUDR file has every checked plot and nothing else. Leave out --model-only, "
            "--min-probability and --view."
        )
    needs_fields = (
        options.farms or options.within or options.zones or options.view or least is not None
    )
    if needs_fields and outputs.is_raster(options.out):
        raise OutputError(
            f"--farms, --within, --min-probability, --zones and --view work on fields, and "
            f"{options.out} is a raster of classes. Write a .gpkg, or leave them out."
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
    farms: FarmMap | None,
) -> Mapped:
    pictures = pictures_of(rasters) if options.view else None  # before the fields fill memory
    areas = [raster.mosaic for raster in rasters]
    checked = CheckedMap(workspace, mapper.sets.chips, areas, not options.model_only)
    sample = SampleOfMap(workspace, mapper, areas)
    layers = []
    for raster in rasters:
        predicted = mapper.fields(raster)
        sample.add(raster.mosaic, predicted)
        measured = ["landcover"] if mapper.job.landcover else []
        layers.append(
            checked.over(predicted, raster, mapper.sets.protocol.min_field_area, measured)
        )
    fields = mapper.with_columns(seams.combine(layers))
    if fields.empty:
        log.warning("There is no field in this imagery, so the layer is empty.")
    notes = [] if mapper.reliability else [f"The model's fields have no probability. {NEEDS_VAL}"]
    table = ZoneTable(sample, Coverage(rasters, checked.on), fields)
    area = within.union(EQUAL_AREA) if within else None
    ground = table.coverage.of(farms.as_zones.union(EQUAL_AREA) if farms else area)
    farmland = no_estimate = None
    try:
        if not farms:
            farmland = estimate_farmland(sample, fields, ground, area)
    except NoEstimateError as error:
        no_estimate = error.reason
        notes.append(
            "The hectares are the sum of the mapped fields. They are not corrected for the map's "
            f"errors and have no confidence interval, because {error.reason}. "
            f"{error.advice}".strip()
        )
    if farms:
        fields = farms.plots(fields)
    costs = []
    if within:
        fields, cost = _keep_within(fields, within)
        costs.append(cost)
    is_kept = ~(fields["probability"].to_numpy() < (options.min_probability or 0))
    figures = list(table.of_farms(farms, fields, is_kept)) if farms else []
    if zones and not farms:
        figures = list(table.of_zones(zones, area, fields, is_kept))
    del table  # with its index of all the fields
    if options.min_probability:
        costs.append(_cost_of_doubt(mapper, fields[~is_kept], options.min_probability))
        fields = fields[is_kept]
    if zones:
        names = zones.at(_middles(fields), fields.crs.to_wkt())
        fields = fields.assign(zone=names).astype({"zone": "string"})
    fields = fields.filter([*PREDICT_COLUMNS, "farm", "area", "geometry"]).reset_index(drop=True)
    if farms:
        fields = with_attributes(
            fields, farms.farms, ["id", "fid", "bbox", "geom", *PREDICT_COLUMNS, *IN_SHAPEFILES]
        )
    outputs.write_fields(fields, options.out, mapper.job.model.digest, BY_PROBABILITY)
    if figures:
        write_table(options.table, figures)
    mapped = Mapped(
        options.out.resolve(),
        len(fields),
        round(float(fields["hectares"].sum()), 1),
        farmland,
        costs,
        options.page.resolve() if options.view else None,
        notes,
        mapper.agreement(),
        checked=int((fields["source"] == CHECKED).sum()),
        farms=farms.statuses if farms else [],
        zones=figures,
        table=options.table.resolve() if figures else None,
        missing=round(ground.missing / max(sum(ground), 1), 3),
        cloudy=round(cloudy_share(areas), 3),
    )
    if pictures:
        page = MapPage(mapped, fields, pictures, options.min_probability, no_estimate)
        page.write(options.page, workspace.settings, farms.as_zones if farms else zones)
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


def _cost_of_doubt(mapper: Mapper, dropped: gpd.GeoDataFrame, least: float) -> FilterCost:
    """Return the cost of dropping the fields whose probability is under `least`."""
    assert mapper.reliability is not None
    split = Split.TEST
    outcomes = mapper.outcomes(split)
    if not outcomes.right.any():
        split = Split.VAL
        outcomes = mapper.outcomes(split)
    lost = mapper.reliability.share_lost(outcomes, least)
    return _cost("min-probability", dropped, lost, split.value)


def _cost(name: str, dropped: gpd.GeoDataFrame, lost: float, measured_on: str | None) -> FilterCost:
    hectares = round(float(dropped["hectares"].sum()), 1)
    return FilterCost(name, len(dropped), hectares, lost, measured_on)
