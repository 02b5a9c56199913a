"""Reads parts of scenes as reflectance x 10000."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from alearn.imagery.chip import UNKNOWN, Chip, Classes
from alearn.imagery.radiometry import POSSIBLE, is_fill
from alearn.imagery.scenes import Part, Scene
from connectors.landcover import LandCover
from connectors.locations import Location
from connectors.rasters import mask_bands, open_raster, reading

MAX_OPEN_FILES = 32

Shape = tuple[int, int] | None

Pixels = tuple[NDArray[np.float32], NDArray[np.bool_]]
"""Eight bands, which are 0 where data is missing, and a mask of the pixels that have data."""


class ChipReader:
    """A reader that keeps recent files open, since neighbouring chips share cached data."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._open: dict[tuple[Location, str], DatasetReader] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def chip(
        self, id: int, scene: Scene, row: int, col: int, landcover: LandCover | None = None
    ) -> Chip:
        """Read the chip at a row and column of a scene, with its land cover if a map is given."""
        pixels, valid = self.pixels(scene, Window(col, row, self.size, self.size))
        grid = scene.grid(row, col, self.size)
        agriculture = None
        if landcover:
            agriculture = landcover.agriculture(grid.crs, grid.transform, valid.shape, scene.year)
        return Chip(id, grid, pixels, valid, agriculture)

    def surroundings(self, id: int, scene: Scene, row: int, col: int, margin: int) -> Chip:
        """Read a chip with `margin` more pixels on each side, marked missing beyond its scene."""
        side = self.size + 2 * margin
        wanted = Window(col - margin, row - margin, side, side)
        within = wanted.intersection(Window(0, 0, scene.width, scene.height))
        pixels, valid = self.pixels(scene, within)
        top = within.row_off - wanted.row_off
        left = within.col_off - wanted.col_off
        padding = (top, side - top - within.height), (left, side - left - within.width)
        grid = scene.grid(row - margin, col - margin, side)
        return Chip(id, grid, np.pad(pixels, ((0, 0), *padding)), np.pad(valid, padding))

    def pixels(self, scene: Scene, window: Window, shape: Shape = None) -> Pixels:
        """Read a rectangle of a scene as reflectance x 10000, with a mask of its valid pixels.

        With a smaller `shape`, only some of the pixels are read.
        """
        parts = [self._part(part, window, shape) for part in scene.parts]
        pixels = np.concatenate([bands for bands, _ in parts], dtype=np.float32)
        valid = np.logical_and.reduce([present for _, present in parts])
        # Zero in one band is a dark pixel; in all four of a window it is a gap.
        valid &= pixels[:4].any(axis=0) & pixels[4:].any(axis=0)
        if scene.nodata:
            valid &= ~(is_fill(pixels[:4], scene.nodata) | is_fill(pixels[4:], scene.nodata))
        np.copyto(pixels, 0, where=~valid)
        if any(scene.offsets) or set(scene.gains) != {1}:
            pixels *= np.array(scene.gains, np.float32)[:, None, None]
            pixels += np.array(scene.offsets, np.float32)[:, None, None] * valid
        if scene.reflectance and not POSSIBLE[0] < pixels.min() <= pixels.max() < POSSIBLE[1]:
            valid &= ((pixels > POSSIBLE[0]) & (pixels < POSSIBLE[1])).all(axis=0)
            pixels *= valid
        return pixels, valid

    def mask(self, location: Location, row: int, col: int) -> Classes:
        """Read a three-class mask, ignoring its no-data tag, which Trazo sets to background."""
        with reading(location):
            mask = self.dataset(location).read(1, window=Window(col, row, self.size, self.size))
        return np.asarray(np.minimum(mask, UNKNOWN), np.uint8)

    def open(self, scene: Scene) -> None:
        """Open a scene's files now, so that a missing file is not mistaken for a damaged chip."""
        for part in scene.parts:
            self.dataset(part.location, part.member)

    def dataset(self, location: Location, member: str = "") -> DatasetReader:
        """Return an open raster, and close the least recently used if too many are open."""
        key = location, member
        dataset = self._open[key] = self._open.pop(key, None) or open_raster(location, member)
        if len(self._open) > MAX_OPEN_FILES:
            self._open.pop(next(iter(self._open))).close()
        return dataset

    def _part(self, part: Part, window: Window, shape: Shape) -> Pixels:
        dataset = self.dataset(part.location, part.member)
        with reading(part.location):
            bands = dataset.read(part.bands, window=window, out_shape=shape)
            present = np.ones(bands.shape[1:], bool)
            if MaskFlags.per_dataset in dataset.mask_flag_enums[part.bands[0] - 1]:
                present = dataset.read_masks(part.bands[0], window=window, out_shape=shape) > 0
            if dataset.count > len(part.bands):
                # GDAL often tags the NIR band of four as alpha, so bands in use are no mask.
                for band in set(mask_bands(dataset)) - set(part.bands):
                    present &= dataset.read(band, window=window, out_shape=shape) > 0
        if dataset.nodata:
            present &= (bands != dataset.nodata).all(axis=0)
        if bands.dtype.kind == "f":
            present &= (abs(bands) < 1e30).all(axis=0)  # neither NaN nor an untagged -3.4e38
        return bands, present


class Place(NamedTuple):
    """A chip's id, its scene, and the row and column of its top left pixel."""

    id: int
    scene: Scene
    row: int
    col: int
