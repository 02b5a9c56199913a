"""A scene is one piece of two-window imagery, whatever files it lies in."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from alearn.chips import bands, radiometry
from alearn.chips.chip import Grid
from alearn.errors import ImageryError
from alearn.progress import track
from connectors import ftw
from connectors.locations import Location
from connectors.rasters import open_raster, rasters_in

Offsets = tuple[float | None, float | None]
"""What to take off each window's values. None leaves it to the file."""


class Gridded(Protocol):
    """A raster of any kind."""

    @property
    def crs(self) -> object: ...
    @property
    def transform(self) -> Affine: ...
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...


@dataclass(frozen=True)
class Part:
    """Some bands of one file."""

    location: Location
    bands: tuple[int, ...]


@dataclass(frozen=True)
class Scene:
    """The `parts` hold R, G, B and NIR of window A, then of window B.

    A band's values times its gain, plus its offset, are reflectance x 10000, unless the bands are
    no `reflectance` at all. Only a chip of an FTW folder has a `mask`, a `split` or `retain`.
    """

    parts: tuple[Part, ...]
    crs: str
    transform: Affine
    width: int
    height: int
    gains: tuple[float, ...] = (1.0,) * 8
    offsets: tuple[float, ...] = (0.0,) * 8
    reflectance: bool = True
    mask: Location | None = None
    split: str | None = None
    retain: bool = False

    @property
    def name(self) -> str:
        return str(self.parts[0].location)

    @property
    def extent(self) -> shapely.Polygon:
        """Its outline, with vertices enough to keep its shape in another CRS."""
        return self.grid(0, 0, 1).to_ground(
            shapely.box(0, 0, self.width, self.height).segmentize(256)
        )

    def origins(self, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The top row and left column of every whole chip, row by row from the top left."""
        rows, cols = np.mgrid[: self.height // size, : self.width // size] * size
        return rows.ravel(), cols.ravel()

    def grid(self, row: int, col: int, size: int) -> Grid:
        return Grid(self.crs, self.transform @ Affine.translation(col, row), size)

    def on_ground(self, pixels: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (column, row) in the last axis to (x, y)."""
        matrix = np.array(self.transform).reshape(3, 3)
        return np.asarray(pixels @ matrix[:2, :2].T + matrix[:2, 2])


@dataclass(frozen=True)
class Imagery:
    """Imagery as a user names it: stacks, folders of them, FTW folders, and a pair of windows."""

    paths: Sequence[Location] = ()
    window_a: Location | None = None
    window_b: Location | None = None
    offsets: Offsets = (None, None)

    def __bool__(self) -> bool:
        return bool(self.paths or self.window_a or self.window_b)

    def scenes(self) -> list[Scene]:
        if (self.window_a is None) != (self.window_b is None) or not self:
            raise ImageryError("Give 8-band stacks or folders, or both --window-a and --window-b.")
        scenes = [scene for path in self.paths for scene in self._scenes_at(path)]
        if self.window_a:
            scenes.append(open_scene(self.window_a, self.window_b, self.offsets))
        return scenes

    def _scenes_at(self, path: Location) -> list[Scene]:
        if not (isinstance(path, Path) and path.is_dir()):
            return [open_scene(path, None, self.offsets)]
        if indexes := ftw.find_indexes(path):
            chips = [chip for index in indexes for chip in ftw.read_index(index)]
            scenes = [self._ftw_scene(chip) for chip in track(chips, "Opening")]
        else:
            files = track(rasters_in(path), "Opening")
            scenes = [open_scene(file, None, self.offsets) for file in files]
        if not scenes:
            raise ImageryError(
                f"{path} holds no imagery. Give a folder of 8-band GeoTIFFs, or an FTW folder with "
                "chips_<country>.parquet and s2_images in it."
            )
        return scenes

    def _ftw_scene(self, chip: ftw.FtwChip) -> Scene:
        scene = open_scene(chip.window_a, chip.window_b, self.offsets, trusted=True)
        if chip.mask:
            with open_raster(chip.window_a) as imagery, open_raster(chip.mask) as mask:
                check_same_grid(imagery, mask)
        return replace(scene, mask=chip.mask, split=chip.split, retain=chip.retain)


def open_scene(
    first: Location,
    second: Location | None = None,
    offsets: Offsets = (None, None),
    trusted: bool = False,
) -> Scene:
    """A stack, or two windows, each a file or a folder with a file for each band.

    A `trusted` scene is known to be reflectance, however dark or bright its little ground is.
    """
    with ExitStack() as files:
        if second is None:
            parts = list(_open(first, 2, files))
        else:
            parts = [*_open(first, 1, files), *_open(second, 1, files)]
        lead = parts[0][0]
        for dataset, part in parts:
            check_same_grid(lead, dataset)
            if dataset.dtypes[part.bands[0] - 1] == "uint8":
                raise radiometry.not_reflectance(dataset.name)
        reflectance = all(bands.holds_reflectance(dataset) for dataset, _ in parts)
        values = radiometry.sample([(dataset, part.bands) for dataset, part in parts])
        checked = reflectance and not trusted
        tags = np.array([(d.scales[n - 1], d.offsets[n - 1]) for d, p in parts for n in p.bands])
        names = (first, second) if second else (f"Window {name} of {first}" for name in "AB")
        a, b = (
            radiometry.calibrate(values[n : n + 4], tags[n : n + 4], offset, checked, str(name))
            for n, offset, name in zip((0, 4), offsets, names, strict=True)
        )
        return Scene(
            tuple(part for _, part in parts),
            crs_of(lead),
            lead.transform,
            lead.width,
            lead.height,
            gains=(*a[0], *b[0]),
            offsets=(*a[1], *b[1]),
            reflectance=reflectance,
        )


def crs_of(dataset: DatasetReader) -> str:
    code = dataset.crs.to_epsg(confidence_threshold=100)
    return f"EPSG:{code}" if code else str(dataset.crs.to_wkt())


def grid_difference(first: Gridded, second: Gridded) -> str | None:
    """How two rasters' grids differ, in words, if they do."""
    offset = ~first.transform @ second.transform
    corners = [(0, 0), (first.width, 0), (0, first.height)]
    if first.crs != second.crs:
        return "their CRS differs"
    if (first.width, first.height) != (second.width, second.height):
        return f"{first.width} x {first.height} px against {second.width} x {second.height}"
    if not np.allclose([offset @ corner for corner in corners], corners, rtol=0, atol=0.01):
        return "their origin or pixel size differs"
    return None


def check_same_grid(first: DatasetReader, second: DatasetReader) -> None:
    if difference := grid_difference(first, second):
        raise ImageryError(
            f"{first.name} and {second.name} are on different grids: {difference}. Warp one onto "
            "the other (QGIS: Raster > Align Rasters)."
        )


def _open(
    location: Location, windows: int, files: ExitStack
) -> Iterator[tuple[DatasetReader, Part]]:
    if isinstance(location, Path) and location.is_dir():
        paths = rasters_in(location)
        for number in bands.by_name([path.stem for path in paths], windows, location):
            path = paths[number - 1]
            yield files.enter_context(open_raster(path)), Part(path, (1,))
    else:
        dataset = files.enter_context(open_raster(location))
        yield dataset, Part(location, tuple(bands.find_bands(dataset, windows)))
