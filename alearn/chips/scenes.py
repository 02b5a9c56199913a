"""A scene is one piece of two-window imagery: an 8-band stack, or a pair of 4-band files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from alearn.chips.chip import Grid
from alearn.errors import ImageryError
from connectors import ftw
from connectors.rasters import open_raster

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2")


@dataclass(frozen=True)
class Scene:
    """`window_b` is None for a stack. An FTW chip has a `split`, and often a `mask`."""

    window_a: Path
    window_b: Path | None
    crs: str
    transform: Affine
    width: int
    height: int
    mask: Path | None = None
    split: str | None = None

    def origins(self, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The top row and left column of every whole chip, row by row from the top left."""
        rows, cols = np.mgrid[: self.height // size, : self.width // size] * size
        return rows.ravel(), cols.ravel()

    def grid(self, row: int, col: int, size: int) -> Grid:
        return Grid(self.crs, self.transform @ Affine.translation(col, row), size)


def find_scenes(path: Path) -> list[Scene]:
    """The scenes of a stack, a folder of stacks, or an FTW folder."""
    if not path.is_dir():
        return [open_scene(path)]
    if indexes := ftw.find_indexes(path):
        chips = [chip for index in indexes for chip in ftw.read_index(index)]
        scenes = [open_scene(c.window_a, c.window_b, c.mask, c.split) for c in chips]
    else:
        files = (file for file in path.iterdir() if file.suffix.lower() in RASTER_SUFFIXES)
        scenes = [open_scene(file) for file in sorted(files) if not file.name.startswith(".")]
    if not scenes:
        raise ImageryError(
            f"{path} holds no imagery. Give a folder of 8-band GeoTIFFs, or an FTW folder with "
            "chips_<country>.parquet and s2_images in it."
        )
    return scenes


def open_scene(
    window_a: Path, window_b: Path | None = None, mask: Path | None = None, split: str | None = None
) -> Scene:
    """Check the files' headers, without reading a pixel."""
    with open_raster(window_a) as first:
        _check_bands(first, 8 if window_b is None else 4)
        if window_b is not None:
            with open_raster(window_b) as second:
                _check_bands(second, 4)
                _check_same_grid(first, second)
        if mask is not None:
            with open_raster(mask) as labels:
                _check_same_grid(first, labels)
        code = first.crs.to_epsg(confidence_threshold=100)
        return Scene(
            window_a.resolve(),
            window_b and window_b.resolve(),
            f"EPSG:{code}" if code else first.crs.to_wkt(),
            first.transform,
            first.width,
            first.height,
            mask and mask.resolve(),
            split,
        )


def _check_bands(dataset: DatasetReader, expected: int) -> None:
    if dataset.count == expected:
        return
    advice = {
        8: "A stack needs 8: R, G, B and NIR of window A, then of window B. Give two 4-band "
        "files as --window-a and --window-b.",
        4: "A window needs 4: R, G, B and NIR. Give an 8-band stack as a plain path.",
    }
    bands = "1 band" if dataset.count == 1 else f"{dataset.count} bands"
    raise ImageryError(f"{dataset.name} has {bands}. {advice[expected]}")


def _check_same_grid(first: DatasetReader, second: DatasetReader) -> None:
    offset = ~first.transform @ second.transform
    corners = [(0, 0), (first.width, 0), (0, first.height)]
    if first.crs != second.crs:
        difference = "their CRS differs"
    elif first.shape != second.shape:
        difference = f"{first.width} x {first.height} px against {second.width} x {second.height}"
    elif not np.allclose([offset @ corner for corner in corners], corners, rtol=0, atol=0.01):
        difference = "their origin or pixel size differs"
    else:
        return
    raise ImageryError(
        f"{first.name} and {second.name} are on different grids: {difference}. Warp one onto the "
        "other (QGIS: Raster > Align Rasters)."
    )
