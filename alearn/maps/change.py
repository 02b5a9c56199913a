"""Finds what changed between two years, as fields and as PRUE's mask (arXiv 2603.27101)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.windows import subdivide

from alearn.errors import ImageryError
from alearn.files import require_finished, scratch_beside
from alearn.imagery import years
from alearn.imagery.chip import BACKGROUND, INTERIOR, UNKNOWN, Grid
from alearn.imagery.finding import year_in_name
from alearn.imagery.mosaic import Mosaic, on_shared_grids
from alearn.imagery.opening import Imagery, Reading
from alearn.imagery.scenes import Scene
from alearn.imagery.workspace_chips import Chips
from alearn.maps import field_changes, outputs, seams
from alearn.maps.checked import CheckedMap, classes_in
from alearn.maps.chunks import BANDS, Predictor
from alearn.maps.class_rasters import NO_DATA, ClassRaster, as_share, create_raster
from alearn.maps.columns import CHANGE_COLUMNS
from alearn.maps.field_changes import MIN_SHIFT, Kind, change_bands
from alearn.maps.mapper import Mapper, input_files
from alearn.maps.options import ChangeOptions
from alearn.maps.results import Changed
from alearn.model.workspace_models import LoadCheckpoint
from alearn.store import OpenWorkspace
from connectors.geometry import EQUAL_AREA, reproject
from connectors.locations import locate, public_name
from connectors.qgis import Rule, Style
from connectors.rasters import small_cache

MASK = {"unchanged": (242, 242, 242), "changed": (213, 94, 0)}
YEARS = ("earlier", "later")
THRESHOLD = 0.5
YEAR_BANDS = (*BANDS[:3], *field_changes.BANDS, "changed")
COLOURS = (213, 94, 0), (0, 158, 115), (0, 114, 178), (204, 121, 167)
RULES = [Rule(kind, f"{{}} = '{kind}'", rgb) for kind, rgb in zip(Kind, COLOURS, strict=True)]
STYLE = Style("change", [*RULES, Rule("only touched by the mask", "ELSE", (107, 107, 107))])
ALIGN = "Warp one onto the other (QGIS: Raster > Align Rasters)."
CAVEAT = (
    "This compares a model's fields in two years. By itself it supports no deforestation-free "
    "claim, which needs a forest map of the cut-off date and the outline of the whole farm."
)


@dataclass(frozen=True)
class _Difference:
    """Both years' rasters of one area, and the file and range of their logits' difference."""

    years: list[ClassRaster]
    path: Path
    low: float
    high: float


def change(workspace: OpenWorkspace, options: ChangeOptions, load: LoadCheckpoint) -> Changed:
    """Write the mask and the fields that changed: one as `out`, and the other beside it."""
    chips = Chips(workspace)
    scenes = _scenes(workspace, _imagery(options), options.years)
    pairs = on_shared_grids(*scenes)
    if not pairs:
        raise ImageryError(
            f"{scenes[0][0].name} and {scenes[1][0].name} are on different grids or do not "
            f"overlap, so their pixels cannot be compared. {ALIGN}"
        )
    compared = [_shared_area(earlier.scenes, later.scenes) for earlier, later in pairs]
    both = [mosaic for pair in pairs for mosaic in pair]
    layer, masks = _paths(options, len(pairs))
    inputs = input_files(workspace, both)
    for path in (options.out, layer, *masks):
        outputs.check_output(path, options.overwrite, inputs)
    with scratch_beside(options.out, "work") as scratch, small_cache():
        mapper = Mapper(workspace, chips, both, options, scratch, load)
        predictor = mapper.job.start()
        checked = [
            CheckedMap(workspace, chips, year, not options.model_only)
            for year in zip(*pairs, strict=True)
        ]
        pieces = [
            _compare(predictor, pair, checked, scratch / str(n)) for n, pair in enumerate(pairs)
        ]
        low = min(piece.low for piece in pieces)
        high = max(piece.high for piece in pieces)
        if low > high:
            raise mapper.no_data_error()
        threshold = low + THRESHOLD * (high - low)
        hectares = sum(
            _write_mask(piece, threshold, counted=shapely.union_all(compared[:n]))
            for n, piece in enumerate(pieces)
        )
        fields = _changed_fields(mapper, pieces, checked)
        unknown_cover = _unknown_cover(mapper, {earlier.year for earlier, _ in pairs})
        if unknown_cover:
            fields["replaced"] = pd.Series(dtype="string")
        outputs.write_fields(fields, layer, mapper.job.model.digest, STYLE)
        for piece, mask in zip(pieces, masks, strict=True):
            outputs.write_cog(piece.path.with_name("mask.tif"), mask, MASK)
    counted = fields[(fields["year"] == "later") | (fields["change"] == Kind.LOST)]
    totals = {
        kind.value: round(float(counted["change_ha"][counted["change"] == kind].sum()), 1)
        for kind in Kind
    }
    by_cover = counted.groupby("replaced")["change_ha"].sum().round(1)
    replaced = by_cover.sort_values(ascending=False).to_dict()
    written = [mask.resolve() for mask in masks]
    notes = [*_left_out(_shared_area(*scenes), compared), *unknown_cover, CAVEAT]
    return Changed(
        written[0], layer.resolve(), len(fields), hectares, totals, replaced, written, notes
    )


def _imagery(options: ChangeOptions) -> list[Imagery]:
    """Return the imagery that is named for each year, with that year's offset on both windows."""
    named = [([locate(stack)], None, None) for stack in (options.earlier, options.later) if stack]
    pairs = zip_longest(map(locate, options.window_a), map(locate, options.window_b))
    reading = Reading.of(options)
    return [
        Imagery(paths, a, b, replace(reading, offsets=(reading.offsets[min(index, 1)],) * 2))
        for index, (paths, a, b) in enumerate([*named, *(([], a, b) for a, b in pairs)])
    ]


def _scenes(
    workspace: OpenWorkspace, imagery: Sequence[Imagery], named_years: Sequence[int]
) -> list[list[Scene]]:
    """Return the scenes of the earlier year, and those of the later."""
    if named_years and (len(named_years) != 2 or named_years[0] >= named_years[1]):
        raise ImageryError("--years takes two years, the earlier first, as in 2023,2024.")
    if named_years and not imagery:
        return [years.of_year(years.region_scenes(workspace), year) for year in named_years]
    if len(imagery) != 2:
        raise ImageryError(
            "Name two years of the workspace, as in --years 2023,2024; or two stacks; or give "
            "--window-a and --window-b twice each, for the earlier year and then the later."
        )
    stated = named_years or (None, None)
    scenes = [years.open_with_years(workspace, *pair) for pair in zip(imagery, stated, strict=True)]
    likely = ([each.year or year_in_name(public_name(each.name)) for each in s] for s in scenes)
    first, second = (list(filter(None, found)) for found in likely)
    if not named_years and first and second and max(first) > min(second):
        raise ImageryError(
            f"{scenes[0][0].name} is from {max(first)}, and {scenes[1][0].name} from "
            f"{min(second)}. Name the earlier imagery first, or give their years with --years."
        )
    for found, year in zip(scenes, named_years, strict=False):
        if other := next((scene for scene in found if scene.year != year), None):
            raise ImageryError(
                f"{other.name} is from {other.year}, but --years gives it as {year}. Name the "
                "earlier imagery first, and check --years."
            )
    return scenes


def _shared_area(earlier: list[Scene], later: list[Scene]) -> shapely.Geometry:
    return years.area_of_scenes(earlier) & years.area_of_scenes(later)


def _left_out(shared: shapely.Geometry, compared: list[shapely.Geometry]) -> list[str]:
    area = (shared - shapely.union_all(compared)).area
    note = f"{area / 10_000:,.0f} ha were not compared, as the years' grids differ there. {ALIGN}"
    return [note] if area > years.SHARED * shared.area else []


def _unknown_cover(mapper: Mapper, earlier: set[int | None]) -> list[str]:
    """Return a note on why `replaced` is empty, unless there is land cover of the earlier year."""
    landcover = mapper.sets.chips.landcover
    if not mapper.job.landcover or all(y and landcover.year_for(y) == y for y in earlier):
        return []
    if None in earlier:
        return ["To see what land cover the new fields replaced, give the years with --years."]
    year = min(filter(None, earlier))
    return [
        f"To see what the new fields replaced, add land cover of {year} to `path` under "
        "[landcover] in alearn.toml, with the year in its file name."
    ]


def _paths(options: ChangeOptions, pieces: int) -> tuple[Path, list[Path]]:
    """Return the path of the fields, and that of a mask for each separate area."""
    out = options.out
    layer = out.with_suffix(".gpkg") if outputs.is_raster(out) else out
    mask = out if outputs.is_raster(out) else out.with_suffix(".tif")
    return layer, [mask, *(mask.with_stem(f"{mask.stem}-{n}") for n in range(2, pieces + 1))]


def _compare(
    predictor: Predictor, pair: tuple[Mosaic, Mosaic], checked: list[CheckedMap], folder: Path
) -> _Difference:
    """Write both years' rasters, and the difference of their logits."""
    folder.mkdir()
    made = [ClassRaster(pair[n], folder / f"{year}.tif") for n, year in enumerate(YEARS)]
    labelled = [each.on(mosaic) for each, mosaic in zip(checked, pair, strict=True)]
    low = np.inf
    high = -np.inf
    with (
        predictor.landcover() as landcover,
        create_raster(made[0].path, pair[0], YEAR_BANDS) as earlier,
        create_raster(made[1].path, pair[1], YEAR_BANDS) as later,
        create_raster(folder / "difference.tif", pair[0], ["logits"], "float32") as differences,
    ):
        streams = [predictor.strips(mosaic, mosaic.window, mosaic is pair[0]) for mosaic in pair]
        for before, after in zip(*streams, strict=True):
            old = predictor.bands(pair[0], before, landcover)[:3]
            new = predictor.bands(pair[1], after, landcover)[:3]
            known = [classes_in(labelled[n], pair[n], before.window) for n in (0, 1)]
            is_known = [classes != UNKNOWN for classes in known]
            classes = [
                np.where(is_known[0], known[0], old[0]),
                np.where(is_known[1], known[1], new[0]),
            ]
            is_sure = is_known[0] & is_known[1]
            lost = change_bands([before, after], classes, is_sure, new[2])
            gained = change_bands([after, before], classes[::-1], is_sure, old[2])
            earlier.write(np.concatenate([old, lost]), range(1, 7), window=before.window)
            later.write(np.concatenate([new, gained]), range(1, 7), window=before.window)
            valid = before.valid & after.valid
            difference = abs(after.logits[INTERIOR] - before.logits[INTERIOR])
            low = min(low, difference.min(initial=np.inf, where=valid))
            high = max(high, difference.max(initial=-np.inf, where=valid))
            shift = abs(after.probabilities[BACKGROUND] - before.probabilities[BACKGROUND])
            agrees = (classes[0] == BACKGROUND) == (classes[1] == BACKGROUND)
            shift[(is_known[0] | is_known[1]) & agrees] = 0
            # The largest difference always passes the threshold, so the probability must move too.
            difference = np.where(valid, difference * (shift >= MIN_SHIFT), np.nan)
            differences.write(difference.astype(np.float32), 1, window=before.window)
    require_finished(*folder.glob("*.tif"))
    return _Difference(made, folder / "difference.tif", float(low), float(high))


def _write_mask(piece: _Difference, threshold: float, counted: shapely.Geometry) -> float:
    """Write the mask, also into both years' rasters. Return its hectares outside `counted`."""
    mosaic = piece.years[0].mosaic
    grid = Grid(mosaic.crs, mosaic.transform, 1)
    overlap = reproject((counted & mosaic.footprint).segmentize(1000), EQUAL_AREA, mosaic.crs)
    shapely.prepare(overlap)
    count = 0
    with (
        rasterio.open(piece.path) as differences,
        rasterio.open(piece.years[0].path, "r+") as earlier,
        rasterio.open(piece.years[1].path, "r+") as later,
        create_raster(piece.path.with_name("mask.tif"), mosaic, ["change"], "uint8") as mask,
    ):
        for window in subdivide(mosaic.window, 256, mosaic.width):
            difference = differences.read(1, window=window)
            changed = (difference > threshold).astype(np.uint8)
            rows, cols = np.nonzero(changed)
            centres = grid.centres(rows + window.row_off, cols)
            count += int((~shapely.intersects_xy(overlap, centres)).sum())
            mask.write(np.where(np.isnan(difference), NO_DATA, changed), 1, window=window)
            for raster in (earlier, later):
                raster.write(as_share(changed), len(YEAR_BANDS), window=window)
    require_finished(*piece.path.parent.glob("*.tif"))
    return count * mosaic.pixel_area / 10_000


def _changed_fields(
    mapper: Mapper, pieces: Sequence[_Difference], checked: list[CheckedMap]
) -> gpd.GeoDataFrame:
    """Return the fields of either year that changed, or that the mask touches."""
    min_area = mapper.sets.protocol.min_field_area
    described = []
    for piece in pieces:
        earlier, later = (
            each.over(mapper.fields(raster), raster, min_area, YEAR_BANDS[2:])
            for each, raster in zip(checked, piece.years, strict=True)
        )
        described.append(field_changes.describe(earlier, later, piece.years[0].mosaic, min_area))
    layers = []
    for year, parts in zip(YEARS, zip(*described, strict=True), strict=True):
        fields = seams.combine(parts).rename(columns={"year": "harvest_year"}).assign(year=year)
        layers.append(fields[(fields["changed"] > 0) | fields["change"].notna()])
    fields = mapper.with_columns(pd.concat(layers)).astype({"change": "string", "year": "string"})
    return fields.round({"change_ha": 3})[[*CHANGE_COLUMNS, "area", "geometry"]]
