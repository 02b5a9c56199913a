"""From imagery as a user names it to scenes."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from alearn.chips import plausibility, radiometry
from alearn.chips.finding import Tile, tiles_at
from alearn.chips.fingerprint import Fingerprint
from alearn.chips.radiometry import Calibration, Values
from alearn.chips.scenes import Part, Scene, check_same_grid, crs_of
from alearn.chips.seasons import check_year
from alearn.errors import ImageryError
from alearn.progress import track
from connectors import ftw, safe
from connectors.locations import Location
from connectors.rasters import open_raster


@dataclass(frozen=True)
class Reading:
    """What a user says of how to read imagery. What is not said is left to the files.

    `offsets` are to be taken off each window. `scales` are the values of full reflectance: one, or
    one for each window, colour or band. `bands` numbers R, G, B and NIR, once or for each window.
    `trusted` imagery is known to be reflectance, however dark or bright its little ground is.
    `known` finds a scene among those that were added. Unless told otherwise, it is read as then.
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

    @property
    def is_stated(self) -> bool:
        """Whether the user has said anything of the bands or their values."""
        has_offset = self.offsets != (None, None)
        return bool(has_offset or self.scales or self.bands or self.nodata is not None)

    def scales_of(self, window: int) -> tuple[float, ...]:
        if len(self.scales) in (1, 2):
            return (self.scales[window % len(self.scales)],) * 4
        return self.scales[-4:] if window else self.scales[:4]


@dataclass(frozen=True)
class Imagery:
    """Stacks, folders of them, FTW folders, and a pair of windows."""

    paths: Sequence[Location] = ()
    window_a: Location | None = None
    window_b: Location | None = None
    reading: Reading = Reading()

    def __bool__(self) -> bool:
        return bool(self.paths or self.window_a or self.window_b)

    def knowing(self, known: Callable[[Scene], Scene | None]) -> "Imagery":
        return replace(self, reading=replace(self.reading, known=known))

    def scenes(self) -> list[Scene]:
        if (self.window_a is None) != (self.window_b is None) or not self:
            raise ImageryError("Give 8-band stacks or folders, or both --window-a and --window-b.")
        scenes = [scene for path in self.paths for scene in self._scenes_at(path)]
        if self.window_a:
            scenes += open_scenes(self.window_a, self.window_b, self.reading)
        return scenes

    def _scenes_at(self, path: Location) -> list[Scene]:
        if not (isinstance(path, Path) and path.is_dir()) or safe.is_product(path):
            return open_scenes(path, None, self.reading)
        if indexes := ftw.find_indexes(path):
            chips = [chip for index in indexes for chip in ftw.read_index(index)]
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
    """A scene for each tile of a stack, or of two windows."""
    reading = reading or Reading()
    if second is None:
        groups = [[tile] for tile in tiles_at(first, 2, reading.bands)]
    else:
        earlier = tiles_at(first, 1, reading.bands[:4])
        groups = _paired(earlier, tiles_at(second, 1, reading.bands[-4:]))
    return [
        _scene(tiles, reading) for tiles in (track(groups, "Opening") if groups[1:] else groups)
    ]


def _paired(earlier: list[Tile], later: list[Tile]) -> list[list[Tile]]:
    if len(earlier) == len(later) == 1:
        return [earlier + later]
    by_grid: list[dict[object, Tile]] = [{}, {}]
    for tiles, known in zip((earlier, later), by_grid, strict=True):
        for tile in tiles:
            if (twin := known.setdefault(tile.grid, tile)) is not tile:
                raise ImageryError(
                    f"{twin.name} and {tile.name} show the same ground, and a window shows it "
                    "once. Keep one of them in the folder, or make a composite."
                )
    for tile in (*earlier, *later):
        if not all(tile.grid in known for known in by_grid):
            raise ImageryError(
                f"{tile.name} has no tile on its grid in the other window. Add the missing tile; "
                "or, if the windows are cut differently, join each (QGIS: Build Virtual Raster)."
            )
    return [[tile, by_grid[1][tile.grid]] for tile in earlier]


def _scene(tiles: list[Tile], reading: Reading) -> Scene:
    with ExitStack() as files:
        opened = [(files.enter_context(part.open()), part) for tile in tiles for part in tile.parts]
        lead = opened[0][0]
        for dataset, _ in opened:
            check_same_grid(lead, dataset)
        scene = Scene(
            tuple(replace(p, fingerprint=Fingerprint.of(data, p.bands)) for data, p in opened),
            crs_of(lead),
            lead.transform,
            lead.width,
            lead.height,
            reflectance=all(tile.reflectance for tile in tiles),
            nodata=reading.nodata,
            year=reading.year or tiles[-1].year,
            tagged_year=tiles[-1].year,
        )
        if reading.known and not reading.is_stated and (added := reading.known(scene)):
            return scene.read_as(added)
        for dataset, part in opened:
            if dataset.dtypes[part.bands[0] - 1] == "uint8" and not reading.scales:
                raise ImageryError(f"{dataset.name} {plausibility.picture_fault()}")
        samples = radiometry.sample([(data, part.bands) for data, part in opened], reading.nodata)
        a, b = (_calibration(n, tiles, samples[n], _tags(opened), reading) for n in (0, 1))
    if not reading.trusted:
        _refuse_blue_first(tiles, samples)
    return replace(
        scene,
        gains=(*a.gains.tolist(), *b.gains.tolist()),
        offsets=(*a.offsets.tolist(), *b.offsets.tolist()),
    )


def _refuse_blue_first(tiles: list[Tile], samples: list[Values]) -> None:
    if all(tile.unnamed for tile in tiles) and all(map(plausibility.seems_blue_first, samples)):
        swapped, plain = ("3,2,1,4,7,6,5,8", "1,2,3,4,5,6,7,8")
        if len(tiles) == 2:
            swapped, plain = ("3,2,1,4", "1,2,3,4")
        raise ImageryError(
            f"The bands of {tiles[0].name} have no names, and look like B, G, R, NIR where R, G, "
            f"B, NIR is expected. Give --bands {swapped} if blue comes first, or --bands {plain} "
            "if red does."
        )


def _tags(opened: list[tuple[DatasetReader, Part]]) -> Values:
    """The scale and the offset that each of the eight bands is tagged with."""
    return np.array(
        [(data.scales[n - 1], data.offsets[n - 1]) for data, part in opened for n in part.bands]
    )


def _calibration(
    window: int, tiles: list[Tile], values: Values, tags: Values, reading: Reading
) -> Calibration:
    tile = tiles[-1] if window else tiles[0]
    offset = tile.offset if reading.offsets[window] is None else reading.offsets[window]
    scales = reading.scales_of(window)
    calibration = Calibration.of(values, np.split(tags, 2)[window], scales, offset)
    if all(tile.reflectance for tile in tiles) and not reading.trusted:
        name = tile.name if tiles[1:] else f"Window {'AB'[window]} of {tile.name}"
        plausibility.check(values, calibration, name, bool(scales), offset is not None)
    return calibration
