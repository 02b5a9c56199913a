"""Cloud-masked medians of Sentinel-2, in reflectance x 10000."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import date

import numpy as np
import shapely
from numpy.typing import NDArray

from connectors.acquisitions import CLASSES, CLEAR, Pixels, Raster, Reader, UnreadableError
from connectors.geometry import DEGREES, reproject
from connectors.stac import Acquisition

MAX_DAYS = 12
FRESH = 4
"""A clear look at a pixel is worth this many times the next one."""

Mask = NDArray[np.bool_]


class NoCompositeError(Exception):
    """Most of what shows the ground cannot be read. `unreadable` has causes, by id."""

    def __init__(self, unreadable: dict[str, str]) -> None:
        super().__init__(next(iter(unreadable.values())))
        self.unreadable = unreadable


@dataclass(frozen=True)
class Composite:
    """R, G, B and NIR, with 0 where nothing saw the ground. `unreadable` has causes, by id."""

    bands: Pixels
    used: list[Acquisition]
    unreadable: dict[str, str]


def composite(
    acquisitions: Sequence[Acquisition], raster: Raster, reader: Reader, pool: Executor
) -> Composite:
    """The scene classes are read first, and the bands only of the days that they favour.

    What cannot be read is left out, unless that is most of it: then it is the connection.
    """
    needed = covering(acquisitions, raster)
    unreadable: dict[str, str] = {}
    clear = {}
    for acquisition, classes in [(a, pool.submit(reader.read, a, CLASSES, raster)) for a in needed]:
        try:
            clear[acquisition] = np.isin(classes.result(), CLEAR)
        except UnreadableError as error:
            unreadable[acquisition.id] = str(error)
    ground: dict[Acquisition, Pixels] = {}
    while len(unreadable) <= len(needed) / 2:
        chosen = choose(clear)
        if all(acquisition in ground for acquisition in chosen):
            return Composite(_median_of_days(chosen, ground, raster), chosen, unreadable)
        reads = {a: _request(a, raster, reader, pool) for a in chosen if a not in ground}
        while reads:
            acquisition, (offset, bands) = reads.popitem()
            try:
                pixels = np.stack([band.result() for band in bands])
                is_seen = clear[acquisition] & pixels.all(axis=0)
                ground[acquisition] = (pixels.clip(offset.result() + 1) - offset.result()) * is_seen
            except UnreadableError as error:
                unreadable[acquisition.id] = str(error)
                del clear[acquisition]
    raise NoCompositeError(unreadable)


def covering(acquisitions: Sequence[Acquisition], raster: Raster) -> list[Acquisition]:
    """Of each day, as few as show the raster's ground. Tiles overlap, and each is read for less."""
    outline = reproject(shapely.box(*raster.bounds), raster.crs, DEGREES)
    touching = [found for found in acquisitions if found.footprint.intersects(outline)]

    def misfit(found: Acquisition) -> tuple[float, bool, bool]:
        west, _, _, north = found.tile or (0, 0, 0, 0)
        is_aligned = west <= raster.bounds[0] and north >= raster.bounds[3]
        return (
            round((outline - found.footprint).area / outline.area, 3),
            found.crs != raster.crs,
            not is_aligned,
        )

    unseen: dict[date, shapely.Geometry] = defaultdict(lambda: outline)
    needed = set()
    for found in sorted(touching, key=misfit):
        if (unseen[found.day] & found.footprint).area > 0.001 * outline.area:
            unseen[found.day] -= found.footprint
            needed.add(found.id)
    return [found for found in touching if found.id in needed]


def choose(clear: Mapping[Acquisition, Mask]) -> list[Acquisition]:
    """Those of the days that add most, one after another, to the ground that was seen least."""
    by_day: dict[date, Mask] = {}
    for acquisition, mask in clear.items():
        by_day[acquisition.day] = by_day.get(acquisition.day, False) | mask[::4, ::4]
    days: list[date] = []
    worth = np.ones(next(iter(by_day.values())).shape) if by_day else np.ones(0)
    while by_day and len(days) < MAX_DAYS:
        days.append(max(by_day, key=lambda day: worth.sum(where=by_day[day])))
        worth[by_day.pop(days[-1])] /= FRESH
    return [found for found, mask in clear.items() if found.day in days and mask.any()]


def median(stack: Pixels) -> Pixels:
    """Along the first axis, of the values that are not 0."""
    ordered = np.sort(stack, axis=0)
    gaps = (stack == 0).sum(axis=0, dtype=np.int16)[None]
    last = len(stack) - 1
    low, high = (
        np.take_along_axis(ordered, np.minimum((gaps + last + up) // 2, last), axis=0)[0]
        for up in (0, 1)
    )
    return np.asarray((low.astype(np.uint32) + high) // 2, np.uint16)


def _request(
    acquisition: Acquisition, raster: Raster, reader: Reader, pool: Executor
) -> tuple[Future[int], list[Future[Pixels]]]:
    offset = pool.submit(reader.offset, acquisition)
    return offset, [pool.submit(reader.read, acquisition, band, raster) for band in range(4)]


def _median_of_days(
    chosen: Sequence[Acquisition], ground: Mapping[Acquisition, Pixels], raster: Raster
) -> Pixels:
    """Tiles of one day overlap, and that day counts once."""
    days = list(dict.fromkeys(acquisition.day for acquisition in chosen))
    bands = []
    for band in range(4):
        stack = np.zeros((max(len(days), 1), *raster.shape), np.uint16)
        for acquisition in chosen:
            layer = stack[days.index(acquisition.day)]
            np.copyto(layer, ground[acquisition][band], where=layer == 0)
        bands.append(median(stack))
    return np.stack(bands)
