"""Builds both windows of an area from a STAC API, as one file for each square of the area."""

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

from alearn.digests import digest
from alearn.errors import ImageryError
from alearn.files import atomic
from alearn.imagery import seasons, tiling
from alearn.imagery.opening import Reading, open_scenes
from alearn.imagery.options import FetchOptions
from alearn.imagery.results import Fetched
from alearn.imagery.scenes import Scene
from alearn.imagery.tiling import PIXEL
from alearn.parallel import bounded_map
from alearn.progress import track
from alearn.store import OpenWorkspace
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
"""This is for eight compressed bands of 16 bits."""

BANDS = [f"{window} {band}" for window in "AB" for band in safe.BANDS]
FIRST_YEAR = 2016

OVERLAP = 0.03
"""The degrees that are fetched in both of two UTM zones, so that each field is whole in one."""

SQUARES_AT_ONCE = 3
FILES_AT_ONCE = 32
COPERNICUS_FILES_AT_ONCE = 4
MAX_FAILURES_IN_A_ROW = 6
"""After this many squares in a row fail, on as many scenes, the connection is considered down."""


@dataclass(frozen=True)
class _Square:
    """One file to write, with the acquisitions that were `found` for each window."""

    path: Path
    raster: Raster
    found: list[list[stac.Acquisition]]


def fetch(workspace: OpenWorkspace, options: FetchOptions) -> tuple[Fetched, list[Scene]]:
    """Download the files of an area that are not there yet, and return all as scenes to add."""
    area = _read_area(options.area)
    if reproject(area.segmentize(1), DEGREES, EQUAL_AREA).area > MAX_SQUARE_KM * 1e6:
        raise ImageryError(f"The area is over {MAX_SQUARE_KM:,} km2. Fetch it in parts.")
    periods = _periods(options, area.centroid.y)
    catalogue = stac.Catalogue(stac.CATALOGUES.get(options.stac, options.stac), options.collection)
    central = gpd.GeoSeries([area], crs=DEGREES).estimate_utm_crs().to_string()
    key = digest(catalogue.url, options.collection, central, str(periods))[:6]
    folder = workspace.root / "imagery" / f"{options.year}-{key}"
    plan = _Plan(folder, central, workspace.settings.model.chip_size, options, periods, catalogue)
    squares = list(plan.squares(area))
    _log_size(squares)
    fetched = Fetched(folder, periods[0], periods[1], len(squares), None)
    if options.dry_run:
        return fetched, []
    missing = [square for square in squares if not square.path.exists()]
    if len(missing) < len(squares):
        log.info("%d files are already there from an earlier run.", len(squares) - len(missing))
    failures = _write_all(plan, missing)
    paths = [square.path for square in squares if square.path.exists()]
    if failures and not paths:
        raise _unreachable(catalogue, failures[0])
    if failures:
        failed = counted(len(failures), "file")
        log.warning("%s could not be fetched (%s). Run this again to retry.", failed, failures[0])
    if not paths:
        raise ImageryError(
            "In one of the windows, the area is all cloud or outside the scenes. Choose longer or "
            "other periods with --dates-a and --dates-b."
        )
    if unseen := len(squares) - len(paths) - len(failures):
        log.warning("%d files are left out, because a window has no cloud-free pixel.", unseen)
    reading = Reading(year=options.year, trusted=True)
    scenes = [scene for path in paths for scene in open_scenes(path, None, reading)]
    return replace(fetched, blocks=len(scenes)), scenes


@dataclass(frozen=True)
class _Plan:
    """The files of one fetch. Each is named by its UTM zone (unless `central`) and its bounds."""

    folder: Path
    central: str
    chip_size: int
    options: FetchOptions
    periods: list[seasons.Period]
    catalogue: stac.Catalogue

    def squares(self, area: shapely.Geometry) -> Iterator[_Square]:
        """Yield the squares that are already on disk, and new ones for the rest of the area."""
        remaining = area
        for crs, strip in tiling.zones_of(area).items():
            if (remaining & strip).area < 1e-8:
                continue
            overlap = 0 if remaining is area else OVERLAP
            wanted = area & (remaining & strip).buffer(overlap, join_style="mitre")
            projected = reproject(wanted.segmentize(0.1), DEGREES, crs)
            boxes = [box for box in self._existing(crs) if box.intersects(projected)]
            projected -= shapely.union_all(boxes)
            found = []
            if projected.area > PIXEL**2 and not self.options.dry_run:
                found = [self._search(wanted, period) for period in self.periods]
            tiles = (
                each.tile for window in found for each in window if each.tile and each.crs == crs
            )
            boxes += tiling.squares_of(projected, tiles, self.chip_size)
            yield from (self._square(box, crs, found) for box in boxes)
            covered = reproject(shapely.union_all(boxes).segmentize(5000), crs, DEGREES)
            remaining = remaining - strip - covered

    def _prefix(self, crs: str) -> str:
        return "" if crs == self.central else f"utm{crs[-2:]}_"

    def _existing(self, crs: str) -> list[shapely.Polygon]:
        pattern = re.compile(self._prefix(crs) + "_".join([r"(-?\d+)"] * 4))
        names = (pattern.fullmatch(path.stem) for path in sorted(self.folder.glob("*.tif")))
        return [shapely.box(*map(float, name.groups())) for name in names if name]

    def _square(
        self, box: shapely.Polygon, crs: str, found: list[list[stac.Acquisition]]
    ) -> _Square:
        west, south, east, north = box.bounds
        shape = round((north - south) / PIXEL), round((east - west) / PIXEL)
        name = f"{self._prefix(crs)}{west:.0f}_{south:.0f}_{east:.0f}_{north:.0f}.tif"
        raster = Raster(crs, Affine(PIXEL, 0, west, 0, -PIXEL, north), shape)
        return _Square(self.folder / name, raster, found)

    def _search(self, area: shapely.Geometry, period: seasons.Period) -> list[stac.Acquisition]:
        found = self.catalogue.search(area.bounds, period)
        if not found:
            raise ImageryError(
                f"{self.catalogue.url} has no scene of {self.options.collection} over this area "
                f"from {period[0]} to {period[1]} with under {stac.MAX_CLOUD}% cloud. Check the "
                "area and the year, or set other periods with --dates-a and --dates-b."
            )
        return found


def _read_area(given: str | Path | Sequence[float]) -> shapely.Geometry:
    """Return the area of a vector file or a bounding box, in longitude and latitude."""
    try:
        numbers = given.replace(",", " ").split() if isinstance(given, str) else given
        west, south, east, north = map(float, numbers)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        area = in_crs(read_polygons(Path(str(given))), DEGREES).union_all()
        if area.is_empty:
            raise ImageryError(f"{given} has no polygon. Draw the area, and save it.") from None
        return area
    if not (-180 <= west < east <= 180 and -80 <= south < north <= 84):
        raise ImageryError(
            f"{given} is not a box that Sentinel-2 covers. Give WEST,SOUTH,EAST,NORTH in degrees."
        )
    return shapely.box(west, south, east, north)


def _periods(options: FetchOptions, latitude: float) -> list[seasons.Period]:
    seasons.check_year(options.year, FIRST_YEAR)
    a, b = seasons.windows(latitude, options.year)
    a = seasons.period(options.dates_a) if options.dates_a else a
    b = seasons.period(options.dates_b) if options.dates_b else b
    log.info("Window A: %s to %s. Window B: %s to %s.", *a, *b)
    if a[0].year < options.year:
        log.info(
            "That is the season sown in %d and harvested in %d. alearn names a season for its "
            "harvest; Fields of The World names it for its sowing.",
            a[0].year,
            options.year,
        )
    return [a, b]


def _log_size(squares: Sequence[_Square]) -> None:
    pixels = sum(math.prod(square.raster.shape) for square in squares)
    log.info(
        "The %s km2 make %d files. They take about %s MB, and up to %d times that to download.",
        f"{pixels * PIXEL**2 / 1e6:,.0f}",
        len(squares),
        f"{math.ceil(pixels * BYTES_PER_PIXEL / 1e6):,}",
        composites.MAX_DAYS,
    )


def _write_all(plan: _Plan, squares: Sequence[_Square]) -> list[NoCompositeError]:
    """Write the squares, and return the error of each one that could not be read."""
    is_rate_limited = plan.catalogue.url == stac.CATALOGUES["copernicus"]
    unreadable: dict[str, str] = {}
    failures = []
    in_a_row: list[NoCompositeError] = []
    with (
        small_cache(),
        ThreadPoolExecutor(COPERNICUS_FILES_AT_ONCE if is_rate_limited else FILES_AT_ONCE) as files,
        ThreadPoolExecutor(SQUARES_AT_ONCE) as pool,
    ):
        write = partial(_write, plan, Reader(plan.catalogue), files)
        outcomes = bounded_map(pool, write, squares, 2 * SQUARES_AT_ONCE)
        for outcome in track(outcomes, "Fetching", len(squares)):
            if isinstance(outcome, dict):
                unreadable |= outcome
                in_a_row.clear()
                continue
            failures.append(outcome)
            in_a_row.append(outcome)
            scenes = {id for failure in in_a_row for id in failure.unreadable}
            if min(len(in_a_row), len(scenes)) >= MAX_FAILURES_IN_A_ROW:
                raise _unreachable(plan.catalogue, outcome)
    for id, cause in unreadable.items():
        log.warning("The scene %s cannot be read (%s), so others are used instead.", id, cause)
    return failures


def _unreachable(catalogue: stac.Catalogue, failure: NoCompositeError) -> ImageryError:
    return ImageryError(
        f"The files of {catalogue.url} cannot be read ({failure}). Check the connection and any "
        "keys, and run this again; finished files are kept."
    )


def _write(
    plan: _Plan, reader: Reader, files: Executor, square: _Square
) -> dict[str, str] | NoCompositeError:
    """Write an 8-band COG unless a window is empty. Return the unreadable scenes, or the error."""
    raster = square.raster
    try:
        windows = [composites.composite(found, raster, reader, files) for found in square.found]
    except NoCompositeError as error:
        return error
    tags = {"CREDIT": safe.CREDIT, "YEAR": str(plan.options.year)}
    for name, window, period in zip("AB", windows, plan.periods, strict=True):
        tags[f"WINDOW_{name}_PERIOD"] = "/".join(map(str, period))
        tags[f"WINDOW_{name}_SCENES"] = " ".join(used.id for used in window.used)
        tags[f"WINDOW_{name}_DATES"] = " ".join(sorted({str(used.day) for used in window.used}))
    if all(window.bands.any() for window in windows):
        grid = *raster.shape[::-1], len(BANDS), raster.crs, raster.transform
        layout = {"blocksize": 256, "compress": "deflate", "predictor": 2, "nodata": 0}
        with (
            atomic(square.path) as scratch,
            writing(scratch) as name,
            rasterio.open(name, "w", "COG", *grid, "uint16", **layout) as cog,
        ):
            cog.write(np.concatenate([window.bands for window in windows]))
            cog.descriptions = BANDS
            cog.update_tags(**tags)
    return windows[0].unreadable | windows[1].unreadable
