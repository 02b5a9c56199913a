"""Reads chips by window."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from alearn.chips.chip import UNKNOWN, Chip, Classes
from alearn.chips.scenes import Scene
from alearn.errors import ImageryError
from connectors.rasters import open_raster, reading

MAX_OPEN_FILES = 32


class ChipReader:
    """Keeps the files that it last read open, since neighbouring chips share their blocks."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._open: dict[Path, DatasetReader] = {}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def chip(self, id: int, scene: Scene, row: int, col: int) -> Chip:
        files = [scene.window_a, scene.window_b] if scene.window_b else [scene.window_a]
        bands = np.ma.concatenate([self._read(file, row, col) for file in files])  # type: ignore[no-untyped-call]
        valid = _observed(bands[:4]) & _observed(bands[4:])
        pixels = np.where(valid, bands.data, 0).astype(np.float32)
        return Chip(id, scene.grid(row, col, self.size), pixels[:4], pixels[4:], valid)

    def mask(self, path: Path, row: int, col: int) -> Classes:
        """A three-class mask. Its no-data tag is ignored: Trazo's masks tag the background."""
        return np.asarray(np.minimum(self._read(path, row, col).data[0], UNKNOWN), np.uint8)

    def _read(self, path: Path, row: int, col: int) -> np.ma.MaskedArray:
        dataset = self._open[path] = self._open.pop(path, None) or open_raster(path)
        if len(self._open) > MAX_OPEN_FILES:
            self._open.pop(next(iter(self._open))).close()
        with reading(path):
            bands: np.ma.MaskedArray = dataset.read(
                window=Window(col, row, self.size, self.size), masked=True
            )
        if bands.shape[1:] != (self.size, self.size):
            raise ImageryError(f"{path} is smaller than when it was added. Put the original back.")
        return bands


def _observed(window: np.ma.MaskedArray) -> NDArray[np.bool_]:
    """Where a window has data. Zero in one band is a dark pixel; in all four it is a gap."""
    tagged = np.ma.getmaskarray(window) & (window.data != 0)
    gap = (tagged | ~np.isfinite(window.data)).any(axis=0) | (window.data == 0).all(axis=0)
    return np.asarray(~gap)
