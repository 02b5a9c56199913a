"""Builds both windows of an area from a STAC API, block by block."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from alearn.campaign.campaign import Campaign
from alearn.chips import seasons
from alearn.chips.chip import DEGREES, reproject
from alearn.chips.scenes import Scene, open_scene
from alearn.digests import digest
from alearn.errors import ImageryError
from alearn.files import atomic
from alearn.progress import track
from alearn.results import Fetched
from connectors import stac
from connectors.rasters import writing
from connectors.vectors import read_polygons

log = logging.getLogger(__name__)

PIXEL = 10
BLOCK = 1024
MAX_SQUARE_KM = 2_000_000
BYTES_PER_PIXEL = 11
"""Eight bands of 16 bits, compressed."""

BANDS = [f"{window} {band}" for window in "AB" for band in ("B04", "B03", "B02", "B08")]
FIRST_YEAR = 2016


@dataclass(frozen=True)
class FetchOptions:
    """The options of `Workspace.fetch`."""

    area: str | Path | Sequence[float]
    year: int
    dates: tuple[str | None, str | None]
    stac: str
    collection: str
    dry_run: bool


def fetch(campaign: Campaign, options: FetchOptions) -> tuple[Fetched, list[Scene]]:
    """Write the blocks that are missing, and return all as scenes to add."""
    area = _area(options.area)
    crs = gpd.GeoSeries([area], crs=DEGREES).estimate_utm_crs().to_string()
    periods = _periods(options, area.centroid.y)
    blocks = _blocks(
        reproject(area.segmentize(0.1), DEGREES, crs), campaign.settings.model.chip_size
    )
    pixels = sum(block.area for block in blocks) / PIXEL**2
    log.info(
        "%s km2 in %d blocks: about %s MB to keep, and up to %d times that to download.",
        f"{pixels * PIXEL**2 / 1e6:,.0f}",
        len(blocks),
        f"{math.ceil(pixels * BYTES_PER_PIXEL / 1e6):,}",
        stac.MAX_DAYS,
    )
    key = digest(options.stac, options.collection, crs, str(periods))[:6]
    folder = campaign.root / "imagery" / f"{options.year}-{key}"
    if options.dry_run:
        return Fetched(folder, periods[0], periods[1], len(blocks), None), []
    paths = {folder / "{:.0f}_{:.0f}_{:.0f}_{:.0f}.tif".format(*b.bounds): b for b in blocks}
    missing = {path: block for path, block in paths.items() if not path.exists()}
    if len(missing) < len(paths):
        log.info("%d blocks are there from an earlier run.", len(paths) - len(missing))
    found = [_search(options, area, period) for period in periods] if missing else []
    unseen = sum(
        not _write(path, b, crs, found, periods) for path, b in track(missing.items(), "Fetching")
    )
    if unseen == len(paths):
        raise ImageryError(
            "No scene shows the ground in both windows: it is all cloud or outside them. Choose "
            "longer or other periods with --dates-a and --dates-b."
        )
    if unseen:
        log.warning(
            "%d blocks have no clear ground in one of the windows, and are left out.", unseen
        )
    scenes = [open_scene(path, trusted=True) for path in paths if path.exists()]
    return Fetched(folder, periods[0], periods[1], len(scenes), None), scenes


def _area(given: str | Path | Sequence[float]) -> shapely.Geometry:
    """In longitude and latitude."""
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        west, south, east, north = map(float, numbers)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        area = read_polygons(Path(str(given))).to_crs(DEGREES).union_all()
        if area.is_empty:
            raise ImageryError(f"{given} holds no polygon. Draw the area, and save it.") from None
        return area
    if not (-180 <= west < east <= 180 and -80 <= south < north <= 84):
        raise ImageryError(
            f"{given} is no box on Sentinel-2's Earth. Give WEST,SOUTH,EAST,NORTH in degrees."
        )
    return shapely.box(west, south, east, north)


def _periods(options: FetchOptions, latitude: float) -> list[seasons.Period]:
    if not FIRST_YEAR <= options.year < 2100:
        raise ImageryError(f"Sentinel-2 has no year {options.year}. Give one from {FIRST_YEAR} on.")
    usual = seasons.windows(latitude, options.year)
    periods = [seasons.period(t) if t else p for t, p in zip(options.dates, usual, strict=True)]
    log.info("Window A: %s to %s. Window B: %s to %s.", *periods[0], *periods[1])
    return periods


def _blocks(area: shapely.Geometry, chip_size: int) -> list[shapely.Polygon]:
    """Squares of one grid, each cut down to the whole chips that the area needs of it."""
    if not area.is_valid or not area.area <= MAX_SQUARE_KM * 1e6:
        raise ImageryError(
            f"The area is too wide for one UTM zone, or over {MAX_SQUARE_KM:,} km2. "
            "Fetch it in parts."
        )
    chip = chip_size * PIXEL
    side = max(BLOCK // chip_size, 1) * chip
    west, south, east, north = (math.floor(edge / side) * side for edge in area.bounds)
    blocks = []
    for y in range(north, south - 1, -side):
        for x in range(west, east + 1, side):
            part = shapely.clip_by_rect(area, x, y, x + side, y + side)
            if part.area > 0:
                low, high = np.reshape(part.bounds, (2, 2)) / chip
                blocks.append(shapely.box(*np.floor(low) * chip, *np.ceil(high) * chip))
    return blocks


def _search(options: FetchOptions, area: shapely.Geometry, period: seasons.Period) -> stac.Items:
    items = stac.search(options.stac, options.collection, area.bounds, period)
    if not items:
        raise ImageryError(
            f"{options.stac} has no scene of {options.collection} over this area from {period[0]} "
            f"to {period[1]} with under {stac.MAX_CLOUD}% cloud. Check the area and the year, or "
            "set other periods with --dates-a and --dates-b."
        )
    return items


def _write(
    path: Path,
    block: shapely.Polygon,
    crs: str,
    found: list[stac.Items],
    periods: list[seasons.Period],
) -> bool:
    """Write a block as an 8-band COG, unless one window shows nothing of it."""
    west, south, east, north = block.bounds
    transform = Affine(PIXEL, 0, west, 0, -PIXEL, north)
    height = round((north - south) / PIXEL)
    width = round((east - west) / PIXEL)
    outline = reproject(block, crs, DEGREES)
    windows = [
        stac.composite(stac.covering(items, outline), crs, transform, (height, width))
        for items in found
    ]
    if not all(window.bands.any() for window in windows):
        return False
    layout = {"blocksize": 256, "compress": "deflate", "predictor": 2, "nodata": 0}
    with (
        atomic(path) as scratch,
        writing(path),
        rasterio.open(
            scratch, "w", "COG", width, height, 8, crs, transform, "uint16", **layout
        ) as cog,
    ):
        cog.write(np.concatenate([window.bands for window in windows]))
        cog.descriptions = BANDS
        cog.update_tags(CREDIT="Contains modified Copernicus Sentinel data")
        for name, window, period in zip("AB", windows, periods, strict=True):
            about = {"PERIOD": "/".join(map(str, period)), "SCENES": " ".join(window.scenes)}
            about["DATES"] = " ".join(map(str, window.days))
            cog.update_tags(**{f"WINDOW_{name}_{key}": value for key, value in about.items()})
    return True
