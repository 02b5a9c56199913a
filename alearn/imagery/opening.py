"""Opens the imagery that a user names as scenes."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from alearn.errors import ImageryError
from alearn.imagery import plausibility, radiometry
from alearn.imagery.bands import ONE_SEASON
from alearn.imagery.finding import BandSet, band_sets_at
from alearn.imagery.fingerprint import Fingerprint
from alearn.imagery.options import ImageryOptions, ReadingOptions
from alearn.imagery.radiometry import Calibration, Values
from alearn.imagery.scenes import Scene, check_same_grid
from alearn.imagery.seasons import check_year
from alearn.progress import track
from connectors import ftw, safe
from connectors.locations import Location, locate
from connectors.rasters import open_raster


@dataclass(frozen=True)
class Reading:
    """A user's instructions on how to read imagery. The files supply whatever is not given.

    `offsets` are subtracted from each window. `scales` are the values of full reflectance: one, or
    one for each window, colour or band. `bands` numbers R, G, B and NIR, once or for each window.
    `trusted` imagery is known to be reflectance, so it is not checked, however dark or bright.
    `known` looks a scene up among those added before, so that it is read the same way by default.
    """

    offsets: tuple[float | None, float | None] = (None, None)
    scales: tuple[float, ...] = ()
    nodata: float | None = None
    bands: tuple[int, ...] = ()
    year: int | None = None
    trusted: bool = False
    known: Callable[[Scene], Scene | None] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        is_positive = all(0 < scale < math.inf for scale in self.scales)
        if len(self.scales) not in (0, 1, 2, 4, 8) or not is_positive:
            raise ImageryError(
                "--reflectance-scale takes the value of full reflectance, such as 65535: one for "
                "all, or one for each window, for each of R, G, B and NIR, or for all eight bands."
            )
        if len(self.bands) not in (0, 4, 8):
            raise ImageryError(
                "--bands takes the numbers of red, green, blue and NIR, such as 3,2,1,4; or eight, "
                "for window A and then window B."
            )
        if self.year is not None:
            check_year(self.year)

    @classmethod
    def of(cls, options: ReadingOptions, year: int | None = None) -> Self:
        """Return the instructions that a command's options give."""
        offset = options.offset
        if len(offset) > 2:
            raise ImageryError("--offset takes one number or two, such as 1000 or 0,1000.")
        offsets = (offset[0], offset[-1]) if offset else (None, None)
        scales = tuple(options.reflectance_scale)
        return cls(offsets, scales, options.nodata, tuple(options.bands), year)

    @property
    def has_overrides(self) -> bool:
        """Return whether the user gave any option about the bands or their values."""
        has_offset = self.offsets != (None, None)
        return bool(has_offset or self.scales or self.bands or self.nodata is not None)

    def scales_of(self, window: int) -> tuple[float, ...]:
        """Return the values of full reflectance for a window's four bands, if they were given."""
        if len(self.scales) in (1, 2):
            return (self.scales[window % len(self.scales)],) * 4
        return self.scales[-4:] if window else self.scales[:4]


@dataclass(frozen=True)
class Imagery:
    """The imagery that a user named: stacks, folders of them, FTW folders or a pair of windows."""

    paths: Sequence[Location] = ()
    window_a: Location | None = None
    window_b: Location | None = None
    reading: Reading = Reading()

    @classmethod
    def of(cls, options: ImageryOptions, year: int | None = None) -> Self:
        """Return the imagery that a command's options name."""
        a, b = (locate(path) if path else None for path in (options.window_a, options.window_b))
        return cls([locate(path) for path in options.paths], a, b, Reading.of(options, year))

    def __bool__(self) -> bool:
        return bool(self.paths or self.window_a or self.window_b)

    def with_lookup(self, known: Callable[[Scene], Scene | None]) -> "Imagery":
        """Return the same imagery, with a function that looks up scenes that were added before."""
        return replace(self, reading=replace(self.reading, known=known))

    def scenes(self) -> list[Scene]:
        """Open all the files, and return their scenes."""
        if (self.window_a is None) != (self.window_b is None) or not self:
            raise ImageryError(
                f"Give 8-band stacks or folders, or both --window-a and --window-b. {ONE_SEASON}"
            )
        scenes = [scene for path in self.paths for scene in self._scenes_at(path)]
        if self.window_a:
            scenes += open_scenes(self.window_a, self.window_b, self.reading)
        return scenes

    def _scenes_at(self, path: Location) -> list[Scene]:
        if isinstance(path, Path) and path.is_dir() and not safe.is_product(path):
            chips = [chip for index in ftw.find_indexes(path) for chip in ftw.read_index(index)]
            if chips:
                return [self._ftw_scene(chip) for chip in track(chips, "Opening")]
        return open_scenes(path, None, self.reading)

    def _ftw_scene(self, chip: ftw.FtwChip) -> Scene:
        (scene,) = open_scenes(chip.window_a, chip.window_b, replace(self.reading, trusted=True))
        if chip.mask:
            with open_raster(chip.window_a) as imagery, open_raster(chip.mask) as mask:
                check_same_grid(imagery, mask)
        return replace(scene, mask=chip.mask, split=chip.split, retain=chip.retain)


def open_scenes(
    first: Location, second: Location | None = None, reading: Reading | None = None
) -> list[Scene]:
    """Return a scene for each grid in a stack or a folder of them, or in a pair of windows."""
    reading = reading or Reading()
    if second is None:
        groups = [[stack] for stack in band_sets_at(first, 2, reading.bands)]
    else:
        earlier = band_sets_at(first, 1, reading.bands[:4])
        groups = _paired(earlier, band_sets_at(second, 1, reading.bands[-4:]))
    tracked = track(groups, "Opening") if len(groups) > 1 else groups
    return [_scene(group, reading) for group in tracked]


def _paired(earlier: list[BandSet], later: list[BandSet]) -> list[list[BandSet]]:
    if len(earlier) == len(later) == 1:
        return [earlier + later]
    by_grid: list[dict[object, BandSet]] = [{}, {}]
    for band_sets, known in zip((earlier, later), by_grid, strict=True):
        for band_set in band_sets:
            if (twin := known.setdefault(band_set.grid, band_set)) is not band_set:
                raise ImageryError(
                    f"{twin.name} and {band_set.name} show the same area in one window. Keep one "
                    "of them in the folder, or make a composite."
                )
    for band_set in (*earlier, *later):
        if not all(band_set.grid in known for known in by_grid):
            raise ImageryError(
                f"{band_set.name} has no tile on its grid in the other window. Add that tile; "
                "or, if the windows are cut differently, join each (QGIS: Build Virtual Raster)."
            )
    return [[band_set, by_grid[1][band_set.grid]] for band_set in earlier]


def _scene(band_sets: list[BandSet], reading: Reading) -> Scene:
    parts = [part for band_set in band_sets for part in band_set.parts]
    with ExitStack() as files:
        opened = [(files.enter_context(part.open()), part) for part in parts]
        first = opened[0][0]
        for dataset, _ in opened:
            check_same_grid(first, dataset)
        code = first.crs.to_epsg(confidence_threshold=100)
        scene = Scene(
            tuple(replace(p, fingerprint=Fingerprint.of(data, p.bands)) for data, p in opened),
            f"EPSG:{code}" if code else str(first.crs.to_wkt()),
            first.transform,
            first.width,
            first.height,
            reflectance=all(band_set.reflectance for band_set in band_sets),
            nodata=reading.nodata,
            year=reading.year or band_sets[-1].year,
            tagged_year=band_sets[-1].year,
        )
        if reading.known and not reading.has_overrides and (added := reading.known(scene)):
            return scene.read_as(added)
        for dataset, part in opened:
            if dataset.dtypes[part.bands[0] - 1] == "uint8" and not reading.scales:
                raise ImageryError(f"{dataset.name} {plausibility.EIGHT_BIT}")
        samples = radiometry.sample([(data, part.bands) for data, part in opened], reading.nodata)
        tags = np.array(
            [(data.scales[n - 1], data.offsets[n - 1]) for data, part in opened for n in part.bands]
        )
        a, b = (_calibration(n, band_sets, samples[n], tags, reading) for n in (0, 1))
    earlier, later = band_sets[0].year, band_sets[-1].year
    if earlier and later and abs(later - earlier) > 1 and not (reading.year or reading.trusted):
        raise ImageryError(
            f"{band_sets[0].name} is from {earlier}, and {band_sets[-1].name} from {later}, but "
            "the two windows should show one crop year. If they are the right files, give --year."
        )
    if not reading.trusted and all(band_set.unnamed for band_set in band_sets):
        calibrated = [a(samples[0]), b(samples[1])]
        if len(band_sets) == 1:
            plausibility.check_two_seasons(calibrated, band_sets[0].name)
        plausibility.check_band_order(calibrated, band_sets[0].name, is_stack=len(band_sets) == 1)
    return replace(
        scene,
        gains=(*a.gains.tolist(), *b.gains.tolist()),
        offsets=(*a.offsets.tolist(), *b.offsets.tolist()),
    )


def _calibration(
    window: int, band_sets: list[BandSet], values: Values, tags: Values, reading: Reading
) -> Calibration:
    band_set = band_sets[-1] if window else band_sets[0]
    offset = band_set.offset if reading.offsets[window] is None else reading.offsets[window]
    scales = reading.scales_of(window)
    calibration = Calibration.of(values, np.split(tags, 2)[window], scales, offset)
    if all(band_set.reflectance for band_set in band_sets) and not reading.trusted:
        name = band_set.name if band_sets[1:] else f"Window {'AB'[window]} of {band_set.name}"
        plausibility.check(values, calibration, name, bool(scales), offset is not None)
    return calibration
