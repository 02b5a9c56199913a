"""Finds what changed between two years: by field, and as PRUE's mask (arXiv 2603.27101)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.windows import subdivide

from alearn.campaign import years
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.mapper import MapOptions, Mapper, input_files
from alearn.chips.chip import BACKGROUND, INTERIOR, Grid
from alearn.chips.opening import Imagery
from alearn.chips.scenes import Scene
from alearn.errors import ImageryError
from alearn.files import require_finished, scratch_beside
from alearn.mapping import changes, drafts, outputs, seams
from alearn.mapping.blocks import BANDS, Drafter
from alearn.mapping.changes import MIN_SHIFT, Kind
from alearn.mapping.drafts import Draft
from alearn.mapping.mosaic import Mosaic, on_shared_grids
from alearn.results import Changed
from connectors.geometry import EQUAL_AREA, reproject
from connectors.qgis import Rule, Style
from connectors.rasters import small_cache

MASK = {"unchanged": (242, 242, 242), "changed": (213, 94, 0)}
YEARS = ("earlier", "later")
CUT = 0.5
YEAR_BANDS = (*BANDS[:3], *changes.BANDS, "changed")
COLUMNS = ["confidence", "changed", "year", "change", "change_ha", "replaced", "hectares"]
COLUMNS += ["probability", "harvest_year", "model", "landcover", "area", "geometry"]

COLOURS = (213, 94, 0), (0, 158, 115), (0, 114, 178), (204, 121, 167)
STYLE = Style(
    "change",
    [
        *(
            Rule(kind, f"{{}} = '{kind}'", colour)
            for kind, colour in zip(Kind, COLOURS, strict=True)
        ),
        Rule("only touched by the mask", "ELSE", (107, 107, 107)),
    ],
)
ALIGN = "Warp one onto the other (QGIS: Raster > Align Rasters)."
CAVEAT = (
    "This compares a model's fields in two years. By itself it supports no deforestation-free "
    "claim: that takes a forest map of the cut-off date, and the outline of the whole farm."
)


@dataclass(frozen=True)
class _Difference:
    """Both years' drafts of one piece of ground, and the range of their logits' difference."""

    years: list[Draft]
    path: Path
    low: float
    high: float


def change(
    campaign: Campaign, imagery: Sequence[Imagery], named_years: Sequence[int], options: MapOptions
) -> Changed:
    """Write the mask and the fields that changed: one as `out`, and the other beside it."""
    chips = Chips(campaign)
    scenes = _scenes(campaign, imagery, named_years)
    pairs = _pairs(*scenes)
    grounds = [
        _shared_ground(*([scene for scene, _ in year.members] for year in pair)) for pair in pairs
    ]
    both = [mosaic for pair in pairs for mosaic in pair]
    layer, masks = _paths(options, len(pairs))
    inputs = input_files(chips, both)
    for path in (options.out, layer, *masks):
        outputs.check_output(path, options.overwrite, inputs)
    with scratch_beside(options.out, "work") as scratch, small_cache():
        mapper = Mapper(chips, both, options, scratch)
        drafter = mapper.job.start()
        pieces = [_compare(drafter, pair, scratch / str(n)) for n, pair in enumerate(pairs)]
        low = min(piece.low for piece in pieces)
        high = max(piece.high for piece in pieces)
        if low > high:
            raise mapper.no_data()
        hectares = sum(
            _cut(piece, low + CUT * (high - low), counted=shapely.union_all(grounds[:n]))
            for n, piece in enumerate(pieces)
        )
        fields = _changed_fields(mapper, pieces)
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
    replaced = counted.groupby("replaced")["change_ha"].sum().round(1).sort_values(ascending=False)
    written = [mask.resolve() for mask in masks]
    return Changed(
        written[0],
        layer.resolve(),
        len(fields),
        hectares,
        totals,
        replaced.to_dict(),
        written,
        [*_left_out(_shared_ground(*scenes), grounds), *unknown_cover, CAVEAT],
    )


def _scenes(
    campaign: Campaign, imagery: Sequence[Imagery], named_years: Sequence[int]
) -> list[list[Scene]]:
    """Of the earlier year, and of the later."""
    if named_years and (len(named_years) != 2 or named_years[0] >= named_years[1]):
        raise ImageryError("--years takes two years, the earlier first, as in 2023,2024.")
    if len(imagery) == 2:
        stated = named_years or (None, None)
        scenes = [years.dated(campaign, *pair) for pair in zip(imagery, stated, strict=True)]
        for found, year in zip(scenes, named_years, strict=False):
            if other := next((scene for scene in found if scene.year != year), None):
                raise ImageryError(
                    f"{other.name} is of {other.year}, and --years gives it as {year}. Name the "
                    "earlier imagery first, and check --years."
                )
    elif named_years and not imagery:
        scenes = [years.of_year(years.region_scenes(campaign), year) for year in named_years]
    else:
        raise ImageryError(
            "Name two years of the workspace, as in --years 2023,2024; or two stacks; or give "
            "--window-a and --window-b twice each, for the earlier year and then the later."
        )
    return scenes


def _pairs(earlier: list[Scene], later: list[Scene]) -> list[tuple[Mosaic, Mosaic]]:
    pairs = on_shared_grids(earlier, later)
    if not pairs:
        raise ImageryError(
            f"{earlier[0].name} and {later[0].name} are on different grids or show other ground, "
            f"so their pixels cannot be compared. {ALIGN}"
        )
    return pairs


def _shared_ground(earlier: list[Scene], later: list[Scene]) -> shapely.Geometry:
    return years.ground_of(earlier) & years.ground_of(later)


def _left_out(shared: shapely.Geometry, compared: list[shapely.Geometry]) -> list[str]:
    """A note on the ground that both years show, but on no one grid, if there is any."""
    area = (shared - shapely.union_all(compared)).area
    if area <= years.SHARED * shared.area:
        return []
    return [
        f"{area / 10_000:,.0f} ha were not compared: their years lie on different grids. {ALIGN}"
    ]


def _unknown_cover(mapper: Mapper, earlier: set[int | None]) -> list[str]:
    """A note on why `replaced` is empty, unless the land cover is of the earlier year."""
    landcover = mapper.sets.chips.landcover
    if not mapper.job.landcover or all(y and landcover.year_for(y) == y for y in earlier):
        return []
    if None in earlier:
        return ["What the new fields replaced is not given. Name the imagery's years with --years."]
    year = min(filter(None, earlier))
    return [
        f"What the new fields replaced is not given: that takes land cover of {year}. Add such "
        "a map to `path` under [landcover] in alearn.toml, with the year in its name."
    ]


def _paths(options: MapOptions, pieces: int) -> tuple[Path, list[Path]]:
    """Of the fields, and of a mask for each piece of ground."""
    out = options.out
    layer = out.with_suffix(".gpkg") if outputs.is_raster(out) else out
    mask = out if outputs.is_raster(out) else out.with_suffix(".tif")
    return layer, [mask, *(mask.with_stem(f"{mask.stem}-{n}") for n in range(2, pieces + 1))]


def _compare(drafter: Drafter, pair: tuple[Mosaic, Mosaic], folder: Path) -> _Difference:
    """Scaled to 0-1, the largest difference always passes the cut, however small it is. So the
    probability of a field must also have moved."""
    folder.mkdir()
    made = [Draft(mosaic, folder / f"{year}.tif") for mosaic, year in zip(pair, YEARS, strict=True)]
    low = np.inf
    high = -np.inf
    with (
        drafter.landcover() as landcover,
        drafts.create(made[0].path, pair[0], YEAR_BANDS) as earlier,
        drafts.create(made[1].path, pair[1], YEAR_BANDS) as later,
        drafts.create(folder / "difference.tif", pair[0], ["logits"], "float32") as differences,
    ):
        streams = [drafter.strips(mosaic, mosaic.window, mosaic is pair[0]) for mosaic in pair]
        for before, after in zip(*streams, strict=True):
            old = drafter.bands(pair[0], before, landcover)[:3]
            new = drafter.bands(pair[1], after, landcover)[:3]
            lost = changes.evidence([before, after], [old[0], new[0]], new[2])
            gained = changes.evidence([after, before], [new[0], old[0]], old[2])
            earlier.write(np.concatenate([old, lost]), range(1, 7), window=before.window)
            later.write(np.concatenate([new, gained]), range(1, 7), window=before.window)
            valid = before.valid & after.valid
            difference = abs(after.logits[INTERIOR] - before.logits[INTERIOR])
            low = min(low, difference.min(initial=np.inf, where=valid))
            high = max(high, difference.max(initial=-np.inf, where=valid))
            shift = abs(after.probabilities[BACKGROUND] - before.probabilities[BACKGROUND])
            difference = np.where(valid, difference * (shift >= MIN_SHIFT), np.nan)
            differences.write(difference.astype(np.float32), 1, window=before.window)
    require_finished(*folder.glob("*.tif"))
    return _Difference(made, folder / "difference.tif", float(low), float(high))


def _cut(piece: _Difference, threshold: float, counted: shapely.Geometry) -> float:
    """Draft the mask, and add it to both years' drafts. Return its hectares on ground that no
    other piece has `counted`."""
    mosaic = piece.years[0].mosaic
    grid = Grid(mosaic.crs, mosaic.transform, 1)
    overlap = reproject((counted & mosaic.footprint).segmentize(1000), EQUAL_AREA, mosaic.crs)
    shapely.prepare(overlap)
    count = 0
    with (
        rasterio.open(piece.path) as differences,
        rasterio.open(piece.years[0].path, "r+") as earlier,
        rasterio.open(piece.years[1].path, "r+") as later,
        drafts.create(piece.path.with_name("mask.tif"), mosaic, ["change"], "uint8") as mask,
    ):
        for window in subdivide(mosaic.window, 256, mosaic.width):
            difference = differences.read(1, window=window)
            changed = (difference > threshold).astype(np.uint8)
            rows, cols = np.nonzero(changed)
            centres = grid.centres(rows + window.row_off, cols)
            count += int((~shapely.intersects_xy(overlap, centres)).sum())
            mask.write(np.where(np.isnan(difference), drafts.NO_DATA, changed), 1, window=window)
            for draft in (earlier, later):
                draft.write(drafts.as_share(changed), len(YEAR_BANDS), window=window)
    require_finished(*piece.path.parent.glob("*.tif"))
    return count * mosaic.pixel_area / 10_000


def _changed_fields(mapper: Mapper, pieces: Sequence[_Difference]) -> gpd.GeoDataFrame:
    """Those of either year that have changed, or that the mask touches."""
    min_area = mapper.sets.protocol.min_field_area
    described = []
    for piece in pieces:
        earlier, later = map(mapper.fields, piece.years)
        described.append(changes.describe(earlier, later, piece.years[0].mosaic, min_area))
    layers = []
    for year, parts in zip(YEARS, zip(*described, strict=True), strict=True):
        fields = seams.combine(parts).rename(columns={"year": "harvest_year"}).assign(year=year)
        layers.append(fields[(fields["changed"] > 0) | fields["change"].notna()])
    fields = mapper.described(pd.concat(layers)).astype({"change": "string", "year": "string"})
    return fields.round({"change_ha": 3})[COLUMNS]
