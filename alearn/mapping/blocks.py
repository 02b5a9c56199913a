"""From a block of a mosaic to its draft. A block needs no other, so any machine can map it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.windows import Window, subdivide

from alearn.chips.chip import INTERIOR, UNKNOWN
from alearn.mapping import blending, drafts
from alearn.mapping.blending import Strip
from alearn.mapping.mosaic import Mosaic
from alearn.model.engine import InferenceSpec
from alearn.model.prediction import classify
from connectors.landcover import LandCover, LandCoverTerms

BANDS = ("class", "confidence", "landcover", "doubt")
SIDE = 4608
"""In pixels. Tiles on a block's edge are predicted for both sides, which adds a twelfth."""


@dataclass(frozen=True)
class Block:
    """`name` is that of its file. Its `mosaic` has only the scenes that it needs."""

    name: str
    mosaic: Mosaic
    window: Window


def blocks_of(mosaic: Mosaic, frame: Window, name: str, tile: int) -> Iterator[Block]:
    """Those within `frame` that have imagery."""
    for window in subdivide(frame, SIDE, SIDE):
        if mosaic.near(window, 0).members:
            place = "-".join(map(str, window.flatten()))
            yield Block(f"{name}-{place}.tif", mosaic.near(window, tile), window)


@dataclass(frozen=True)
class Job:
    """All that the blocks of one map share. If `masked`, fields are kept to agricultural land.

    With tiles for `calibration`, the model runs in int8.
    """

    model: InferenceSpec
    averaged: bool
    landcover: LandCoverTerms | None
    masked: bool
    calibration: tuple[Mosaic, ...] = ()

    def start(self) -> "Drafter":
        return Drafter(self)


class Drafter:
    """Holds a job's model."""

    def __init__(self, job: Job) -> None:
        from alearn.model.fastest import fastest_engine  # torch takes seconds to import

        self._job = job
        stacks = [tile.read(tile.window)[0] for tile in job.calibration]
        self.engine = fastest_engine(job.model, stacks)

    def __call__(self, block: Block, progress: bool = False) -> tuple[str, bytes | None]:
        """The block's name, and its draft as a file's content unless it has no data."""
        has_data = False
        with self.landcover() as landcover, MemoryFile() as file:
            with drafts.create(file.name, block.mosaic.cropped(block.window), BANDS) as draft:
                for strip in self.strips(block.mosaic, block.window, progress):
                    has_data |= bool(strip.valid.any())
                    rows = strip.window.row_off - block.window.row_off
                    window = Window(0, rows, strip.window.width, strip.window.height)
                    draft.write(self.bands(block.mosaic, strip, landcover), window=window)
            return block.name, file.read() if has_data else None

    def landcover(self) -> AbstractContextManager[LandCover | None]:
        return LandCover(*self._job.landcover) if self._job.landcover else nullcontext()

    def strips(self, mosaic: Mosaic, window: Window, progress: bool) -> Iterator[Strip]:
        tile = self._job.model.size
        return blending.strips(mosaic, window, self.engine, tile, progress, self._job.averaged)

    def bands(
        self, mosaic: Mosaic, strip: Strip, landcover: LandCover | None
    ) -> NDArray[np.uint16]:
        """The `BANDS` of a strip. Doubt is 1 where no class is likelier than a half."""
        codes = np.zeros(strip.valid.shape, np.float32)
        agriculture = None
        if landcover:
            transform = mosaic.cropped(strip.window).transform
            codes = landcover.on_grid(mosaic.crs, transform, codes.shape, mosaic.year)
            agriculture = landcover.is_agriculture(codes) if self._job.masked else None
        classes = classify(strip.logits, strip.valid, agriculture)
        classes[classes == UNKNOWN] = drafts.NO_DATA
        confidence = drafts.as_share(strip.probabilities[INTERIOR])
        doubt = drafts.as_share(np.minimum(2 - 2 * strip.probabilities.max(axis=0), 1))
        return np.array([classes, confidence, np.nan_to_num(codes), doubt], np.uint16)
