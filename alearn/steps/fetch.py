"""Builds both windows of an area from a STAC API, block by block."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from alearn.campaign.campaign import Campaign
from alearn.chips import seasons, tiling
from alearn.chips.opening import Reading, open_scenes
from alearn.chips.scenes import Scene
from alearn.chips.tiling import PIXEL
from alearn.digests import digest
from alearn.errors import ImageryError
from alearn.files import atomic
from alearn.parallel import in_order
from alearn.progress import track
from alearn.results import Fetched
from alearn.words import counted
from connectors import composites, safe, stac
from connectors.acquisitions import Raster, Reader
from connectors.composites import NoCompositeError
from connectors.geometry import DEGREES, EQUAL_AREA, reproject
from connectors.rasters import small_cache, writing
from connectors.vectors import in_crs, read_polygons

log = logging.getLogger(__name__)

MAX_SQUARE_KM = 2_000_000
BYTES_PER_PIXEL = 11
"""Eight bands of 16 bits, compressed."""

BANDS = [f"{window} {band}" for window in "AB" for band in safe.BANDS]
FIRST_YEAR = 2016

OVERLAP = 0.03
"""Degrees that are fetched in both of two zones, so that one holds each field whole."""

BLOCKS_AT_ONCE = 3
FILES_AT_ONCE = 32
COPERNICUS_FILES_AT_ONCE = 4
GIVE_UP = 6
"""After so many blocks in a row fail, on as many scenes, the connection is taken to be down."""


@dataclass(frozen=True)
class FetchOptions:
    """The options of `Workspace.fetch`."""

    area: str | Path | Sequence[float]
    year: int
    dates: tuple[str | None, str | None]
    stac: str
    collection: str
    dry_run: bool


@dataclass(frozen=True)
class _Block:
    """`found` holds each window's acquisitions."""

    path: Path
    raster: Raster
    found: Sequence[Sequence[stac.Acquisition]] = ()


def fetch(campaign: Campaign, options: FetchOptions) -> tuple[Fetched, list[Scene]]:
    """Write the blocks that are missing, and return all as scenes to add."""
    area = _area(options.area)
    periods = _periods(options, area.centroid.y)
    catalogue = stac.Catalogue(stac.NAMED.get(options.stac, options.stac), options.collection)
    central = gpd.GeoSeries([area], crs=DEGREES).estimate_utm_crs().to_string()
    key = digest(catalogue.url, options.collection, central, str(periods))[:6]
    folder = campaign.root / "imagery" / f"{options.year}-{key}"
    plan = _Plan(folder, central, campaign.settings.model.chip_size, options, periods, catalogue)
    blocks = list(plan.blocks(area))
    _announce(blocks)
    fetched = Fetched(folder, periods[0], periods[1], len(blocks), None)
    if options.dry_run:
        return fetched, []
    missing = [block for block in blocks if not block.path.exists()]
    if len(missing) < len(blocks):
        log.info("%d blocks are there from an earlier run.", len(blocks) - len(missing))
    failures = _write_all(missing, catalogue, options.year, periods)
    paths = [block.path for block in blocks if block.path.exists()]
    if failures and not paths:
        raise _unreachable(catalogue, failures[0])
    if failures:
        log.warning(
            "%s could not be read (%s). Run this again to fetch them.",
            counted(len(failures), "block"),
            failures[0],
        )
    if not paths:
        raise ImageryError(
            "No scene shows the ground in both windows: it is all cloud or outside them. Choose "
            "longer or other periods with --dates-a and --dates-b."
        )
    if unseen := len(blocks) - len(paths) - len(failures):
        log.warning(
            "%d blocks have no clear ground in one of the windows, and are left out.", unseen
        )
    reading = Reading(year=options.year, trusted=True)
    scenes = [scene for path in paths for scene in open_scenes(path, None, reading)]
    return replace(fetched, blocks=len(scenes)), scenes


@dataclass(frozen=True)
class _Plan:
    """A file is named for its bounds, after its zone unless that is the `central` one."""

    folder: Path
    central: str
    chip_size: int
    options: FetchOptions
    periods: list[seasons.Period]
    catalogue: stac.Catalogue

    def blocks(self, area: shapely.Geometry) -> Iterator[_Block]:
        """Those that are there already, and new ones for the rest of the area."""
        left = area
        for crs, strip in tiling.zones_of(area).items():
            if (left & strip).area < 1e-8:
                continue
            wanted = area & (left & strip).buffer(OVERLAP * (left is not area), join_style="mitre")
            ground = reproject(wanted.segmentize(0.1), DEGREES, crs)
            squares = [square for square in self._held(crs) if square.intersects(ground)]
            ground -= shapely.union_all(squares)
            found = []
            if ground.area > PIXEL**2 and not self.options.dry_run:
                found = [self._search(wanted, period) for period in self.periods]
            tiles = (
                each.tile for window in found for each in window if each.tile and each.crs == crs
            )
            squares += tiling.blocks_of(ground, tiles, self.chip_size)
            yield from (self._block(square, crs, found) for square in squares)
            left = (
                left - strip - reproject(shapely.union_all(squares).segmentize(5000), crs, DEGREES)
            )

    def _prefix(self, crs: str) -> str:
        return "" if crs == self.central else f"utm{crs[-2:]}_"

    def _held(self, crs: str) -> list[shapely.Polygon]:
        pattern = re.compile(self._prefix(crs) + "_".join([r"(-?\d+)"] * 4))
        names = (pattern.fullmatch(path.stem) for path in sorted(self.folder.glob("*.tif")))
        return [shapely.box(*map(float, name.groups())) for name in names if name]

    def _block(
        self, square: shapely.Polygon, crs: str, found: list[list[stac.Acquisition]]
    ) -> _Block:
        west, south, east, north = square.bounds
        shape = round((north - south) / PIXEL), round((east - west) / PIXEL)
        name = f"{self._prefix(crs)}{west:.0f}_{south:.0f}_{east:.0f}_{north:.0f}.tif"
        return _Block(
            self.folder / name, Raster(crs, Affine(PIXEL, 0, west, 0, -PIXEL, north), shape), found
        )

    def _search(self, area: shapely.Geometry, period: seasons.Period) -> list[stac.Acquisition]:
        found = self.catalogue.search(area.bounds, period)
        if not found:
            raise ImageryError(
                f"{self.catalogue.url} has no scene of {self.options.collection} over this area "
                f"from {period[0]} to {period[1]} with under {stac.MAX_CLOUD}% cloud. Check the "
                "area and the year, or set other periods with --dates-a and --dates-b."
            )
        return found


def _area(given: str | Path | Sequence[float]) -> shapely.Geometry:
    """In longitude and latitude."""
    area = _polygons_or_box(given)
    if reproject(area.segmentize(1), DEGREES, EQUAL_AREA).area > MAX_SQUARE_KM * 1e6:
        raise ImageryError(f"The area is over {MAX_SQUARE_KM:,} km2. Fetch it in parts.")
    return area


def _polygons_or_box(given: str | Path | Sequence[float]) -> shapely.Geometry:
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        west, south, east, north = map(float, numbers)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        area = in_crs(read_polygons(Path(str(given))), DEGREES).union_all()
        if area.is_empty:
            raise ImageryError(f"{given} holds no polygon. Draw the area, and save it.") from None
        return area
    if not (-180 <= west < east <= 180 and -80 <= south < north <= 84):
        raise ImageryError(
            f"{given} is no box on Sentinel-2's Earth. Give WEST,SOUTH,EAST,NORTH in degrees."
        )
    return shapely.box(west, south, east, north)


def _periods(options: FetchOptions, latitude: float) -> list[seasons.Period]:
    seasons.check_year(options.year, FIRST_YEAR)
    usual = seasons.windows(latitude, options.year)
    periods = [seasons.period(t) if t else p for t, p in zip(options.dates, usual, strict=True)]
    log.info("Window A: %s to %s. Window B: %s to %s.", *periods[0], *periods[1])
    if periods[0][0].year < options.year:
        log.info(
            "That is the season sown in %d and harvested in %d. alearn names a season for its "
            "harvest; Fields of The World names it for its sowing.",
            periods[0][0].year,
            options.year,
        )
    return periods


def _announce(blocks: Sequence[_Block]) -> None:
    pixels = sum(math.prod(block.raster.shape) for block in blocks)
    log.info(
        "%s km2 in %d blocks: about %s MB to keep, and up to %d times that to download.",
        f"{pixels * PIXEL**2 / 1e6:,.0f}",
        len(blocks),
        f"{math.ceil(pixels * BYTES_PER_PIXEL / 1e6):,}",
        composites.MAX_DAYS,
    )


def _write_all(
    blocks: Sequence[_Block], catalogue: stac.Catalogue, year: int, periods: list[seasons.Period]
) -> list[NoCompositeError]:
    """Return the failure of each block that could not be read."""
    is_rationed = catalogue.url == stac.NAMED["copernicus"]
    unreadable: dict[str, str] = {}
    failures = []
    in_a_row: list[NoCompositeError] = []
    with (
        small_cache(),
        ThreadPoolExecutor(COPERNICUS_FILES_AT_ONCE if is_rationed else FILES_AT_ONCE) as files,
        ThreadPoolExecutor(BLOCKS_AT_ONCE) as pool,
    ):
        write = partial(_write, Reader(catalogue), files, year, periods)
        for outcome in track(
            in_order(pool, write, blocks, 2 * BLOCKS_AT_ONCE), "Fetching", len(blocks)
        ):
            if isinstance(outcome, dict):
                unreadable |= outcome
                in_a_row.clear()
                continue
            failures.append(outcome)
            in_a_row.append(outcome)
            scenes = {id for failure in in_a_row for id in failure.unreadable}
            if min(len(in_a_row), len(scenes)) >= GIVE_UP:
                raise _unreachable(catalogue, outcome)
    for id, cause in unreadable.items():
        log.warning("The scene %s cannot be read (%s), and others stand in for it.", id, cause)
    return failures


def _unreachable(catalogue: stac.Catalogue, failure: NoCompositeError) -> ImageryError:
    return ImageryError(
        f"The files of {catalogue.url} cannot be read ({failure}). Check the connection and any "
        "keys, and run this again; finished blocks are kept."
    )


def _write(
    reader: Reader, files: Executor, year: int, periods: list[seasons.Period], block: _Block
) -> dict[str, str] | NoCompositeError:
    """Write an 8-band COG, unless a window shows nothing. Return the scenes that it did without."""
    raster = block.raster
    try:
        windows = [composites.composite(found, raster, reader, files) for found in block.found]
    except NoCompositeError as error:
        return error
    tags = {"CREDIT": safe.CREDIT, "YEAR": str(year)}
    for name, window, period in zip("AB", windows, periods, strict=True):
        tags[f"WINDOW_{name}_PERIOD"] = "/".join(map(str, period))
        tags[f"WINDOW_{name}_SCENES"] = " ".join(used.id for used in window.used)
        tags[f"WINDOW_{name}_DATES"] = " ".join(sorted({str(used.day) for used in window.used}))
    if all(window.bands.any() for window in windows):
        grid = *raster.shape[::-1], len(BANDS), raster.crs, raster.transform
        layout = {"blocksize": 256, "compress": "deflate", "predictor": 2, "nodata": 0}
        with (
            atomic(block.path) as scratch,
            writing(scratch) as name,
            rasterio.open(name, "w", "COG", *grid, "uint16", **layout) as cog,
        ):
            cog.write(np.concatenate([window.bands for window in windows]))
            cog.descriptions = BANDS
            cog.update_tags(**tags)
    return windows[0].unreadable | windows[1].unreadable
