"""Predicts a mosaic in large, independent chunks, so that any machine can do any of them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from alearn.imagery.chip import INTERIOR, UNKNOWN
from alearn.imagery.mosaic import Mosaic
from alearn.maps.class_rasters import NO_DATA, as_share, create_raster
from alearn.model import blending
from alearn.model.blending import Strip
from alearn.model.engine import InferenceSpec
from alearn.model.prediction import classify
from connectors.landcover import LandCover, LandCoverArguments

BANDS = ("class", "confidence", "landcover", "uncertainty")
SIDE = 4608
"""A chunk's side in pixels. Tiles on its edge are predicted twice, which adds a twelfth."""


@dataclass(frozen=True)
class Chunk:
    """A window of a mosaic, with the `name` of its file and only the scenes that it needs."""

    name: str
    mosaic: Mosaic
    window: Window


def chunks_of(mosaic: Mosaic, frame: Window, name: str, tile: int) -> Iterator[Chunk]:
    """Yield the chunks within `frame` that have imagery."""
    for window in subdivide(frame, SIDE, SIDE):
        if mosaic.near(window, 0).members:
            place = "-".join(map(str, window.flatten()))
            yield Chunk(f"{name}-{place}.tif", mosaic.near(window, tile), window)


@dataclass(frozen=True)
class Job:
    """The settings that all chunks of one map share.

    If `masked`, fields are restricted to farmland. With `calibration` tiles, it runs in int8.
    """

    model: InferenceSpec
    averaged: bool
    landcover: LandCoverArguments | None
    masked: bool
    calibration: tuple[Mosaic, ...] = ()

    def start(self) -> "Predictor":
        """Load the model."""
        return Predictor(self)


class Predictor:
    """A job's loaded model."""

    def __init__(self, job: Job) -> None:
        from alearn.model.fastest import fastest_engine  # torch takes seconds to import

        self._job = job
        stacks = [tile.read(tile.window)[0] for tile in job.calibration]
        self.engine = fastest_engine(job.model, stacks)

    def __call__(self, chunk: Chunk, progress: bool = False) -> tuple[str, bytes | None]:
        """Return the chunk's name, and the bytes of its raster or None if it has no data."""
        has_data = False
        with self.landcover() as landcover, MemoryFile() as file:
            with create_raster(file.name, chunk.mosaic.cropped(chunk.window), BANDS) as raster:
                for strip in self.strips(chunk.mosaic, chunk.window, progress):
                    has_data |= bool(strip.valid.any())
                    rows = strip.window.row_off - chunk.window.row_off
                    window = Window(0, rows, strip.window.width, strip.window.height)
                    raster.write(self.bands(chunk.mosaic, strip, landcover), window=window)
            return chunk.name, file.read() if has_data else None

    def landcover(self) -> AbstractContextManager[LandCover | None]:
        """Open the job's land cover, if it has any."""
        return LandCover(*self._job.landcover) if self._job.landcover else nullcontext()

    def strips(self, mosaic: Mosaic, window: Window, progress: bool) -> Iterator[Strip]:
        """Yield the prediction of a window in strips."""
        tile = self._job.model.size
        return blending.strips(mosaic, window, self.engine, tile, progress, self._job.averaged)

    def bands(
        self, mosaic: Mosaic, strip: Strip, landcover: LandCover | None
    ) -> NDArray[np.uint16]:
        """Return the `BANDS` of a strip. Uncertainty is 1 where no class exceeds 50%."""
        codes = np.zeros(strip.valid.shape, np.float32)
        agriculture = None
        if landcover:
            transform = mosaic.cropped(strip.window).transform
            codes = landcover.on_grid(mosaic.crs, transform, codes.shape, mosaic.year)
            agriculture = landcover.is_agriculture(codes) if self._job.masked else None
        classes = classify(strip.logits, strip.valid, agriculture)
        classes[classes == UNKNOWN] = NO_DATA
        confidence = as_share(strip.probabilities[INTERIOR])
        uncertainty = as_share(np.minimum(2 - 2 * strip.probabilities.max(axis=0), 1))
        return np.array([classes, confidence, np.nan_to_num(codes), uncertainty], np.uint16)
