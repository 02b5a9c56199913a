"""Builds cloud-masked median composites of Sentinel-2, in reflectance x 10000."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import date

import numpy as np
import shapely
from numpy.typing import NDArray

from connectors.acquisitions import CLEAR_CLASSES, SCL_FILE, Pixels, Raster, Reader, UnreadableError
from connectors.geometry import DEGREES, reproject
from connectors.stac import Acquisition

MAX_DAYS = 12
REPEAT_DISCOUNT = 4  # each further clear observation of a pixel counts this many times less

Mask = NDArray[np.bool_]


class NoCompositeError(Exception):
    """Most acquisitions cannot be read. `unreadable` maps their ids to the causes."""

    def __init__(self, unreadable: dict[str, str]) -> None:
        super().__init__(next(iter(unreadable.values())))
        self.unreadable = unreadable


@dataclass(frozen=True)
class Composite:
    """A composite is the median of the clear observations of each pixel."""

    bands: Pixels  # red, green, blue and NIR, with 0 where no observation was clear
    used: list[Acquisition]
    unreadable: dict[str, str]  # the cause, by the acquisition's id


def composite(
    acquisitions: Sequence[Acquisition], raster: Raster, reader: Reader, pool: Executor
) -> Composite:
    """Return the composite on a grid, reading the bands of only the days that the SCL favours.

    Unreadable acquisitions are skipped. If most are unreadable, `NoCompositeError` is raised.
    """

    def submit_reads(acquisition: Acquisition) -> tuple[Future[int], list[Future[Pixels]]]:
        offset = pool.submit(reader.offset, acquisition)
        return offset, [pool.submit(reader.read, acquisition, band, raster) for band in range(4)]

    needed = _covering(acquisitions, raster)
    unreadable: dict[str, str] = {}
    clear = {}
    for acquisition, scl in [(a, pool.submit(reader.read, a, SCL_FILE, raster)) for a in needed]:
        try:
            clear[acquisition] = np.isin(scl.result(), CLEAR_CLASSES)
        except UnreadableError as error:
            unreadable[acquisition.id] = str(error)
    masked: dict[Acquisition, Pixels] = {}
    while len(unreadable) <= len(needed) / 2:
        chosen = _best_days(clear)
        if all(acquisition in masked for acquisition in chosen):
            return Composite(_median_of_days(chosen, masked, raster), chosen, unreadable)
        reads = {each: submit_reads(each) for each in chosen if each not in masked}
        while reads:
            acquisition, (offset, bands) = reads.popitem()
            try:
                pixels = np.stack([band.result() for band in bands])
                valid = clear[acquisition] & pixels.all(axis=0)
                masked[acquisition] = (pixels.clip(offset.result() + 1) - offset.result()) * valid
            except UnreadableError as error:
                unreadable[acquisition.id] = str(error)
                del clear[acquisition]
    raise NoCompositeError(unreadable)


def _covering(acquisitions: Sequence[Acquisition], raster: Raster) -> list[Acquisition]:
    """Return, for each day, as few of its overlapping tiles as are needed to cover the grid."""
    outline = reproject(shapely.box(*raster.bounds), raster.crs, DEGREES)
    touching = [each for each in acquisitions if each.footprint.intersects(outline)]

    def preference(each: Acquisition) -> tuple[float, bool, bool]:
        west, _, _, north = each.tile or (0, 0, 0, 0)
        is_aligned = west <= raster.bounds[0] and north >= raster.bounds[3]
        share_missed = round((outline - each.footprint).area / outline.area, 3)
        return share_missed, each.crs != raster.crs, not is_aligned

    uncovered: dict[date, shapely.Geometry] = defaultdict(lambda: outline)
    needed = set()
    for each in sorted(touching, key=preference):
        if (uncovered[each.day] & each.footprint).area > 0.001 * outline.area:
            uncovered[each.day] -= each.footprint
            needed.add(each.id)
    return [each for each in touching if each.id in needed]


def _best_days(clear: Mapping[Acquisition, Mask]) -> list[Acquisition]:
    """Return the acquisitions of the days that, chosen greedily, best cover unobserved pixels."""
    by_day: dict[date, Mask] = {}
    for acquisition, mask in clear.items():
        by_day[acquisition.day] = by_day.get(acquisition.day, False) | mask[::4, ::4]
    days: list[date] = []
    weights = np.ones(next(iter(by_day.values())).shape) if by_day else np.ones(0)
    while by_day and len(days) < MAX_DAYS:
        days.append(max(by_day, key=lambda day: weights.sum(where=by_day[day])))
        weights[by_day.pop(days[-1])] /= REPEAT_DISCOUNT
    return [each for each, mask in clear.items() if each.day in days and mask.any()]


def median(stack: Pixels) -> Pixels:
    """Return the median along the first axis, ignoring zeros."""
    ordered = np.sort(stack, axis=0)
    gaps = (stack == 0).sum(axis=0, dtype=np.int16)[None]
    last = len(stack) - 1
    low, high = (
        np.take_along_axis(ordered, np.minimum((gaps + last + up) // 2, last), axis=0)[0]
        for up in (0, 1)
    )
    return np.asarray((low.astype(np.uint32) + high) // 2, np.uint16)


def _median_of_days(
    chosen: Sequence[Acquisition], masked: Mapping[Acquisition, Pixels], raster: Raster
) -> Pixels:
    """Return the median over days, so that a day counts once where its tiles overlap."""
    days = list(dict.fromkeys(acquisition.day for acquisition in chosen))
    bands = []
    for band in range(4):
        stack = np.zeros((max(len(days), 1), *raster.shape), np.uint16)
        for acquisition in chosen:
            layer = stack[days.index(acquisition.day)]
            np.copyto(layer, masked[acquisition][band], where=layer == 0)
        bands.append(median(stack))
    return np.stack(bands)
