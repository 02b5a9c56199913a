"""Maps a chip and its surroundings as `predict` does, until the fields on it are whole."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import ndimage, special
from shapely import Polygon
from shapely.affinity import translate

from alearn.imagery.chip import INTERIOR, Classes
from alearn.imagery.mosaic import Mosaic
from alearn.labels import tracing
from alearn.labels.objects import regions
from alearn.model import blending
from alearn.model.engine import Engine
from alearn.model.prediction import classify
from connectors.landcover import LandCover

FIRST_MARGIN = 32
MIN_LAST_MARGIN = 128
"""Fields are followed for a chip's width, or this many pixels. Any that is longer is too large."""
MAX_TILES_KEPT = 100


@dataclass(frozen=True)
class MapPart:
    """A map's `classes` on a chip, and the whole `fields` that touch it, in the chip's pixels."""

    classes: Classes
    fields: list[Polygon]
    confidence: NDArray[np.float64]


@dataclass
class Surroundings:
    """A model's map around chips. With `landcover`, fields are limited to agriculture."""

    engine: Engine
    min_field_area: float
    averaged: bool = False
    landcover: LandCover | None = None
    _tiles: dict[tuple[int, int], blending.Tile] = field(default_factory=dict)
    _mosaic: Mosaic | None = None

    def of(self, mosaic: Mosaic, chip: Window) -> MapPart:
        """Return the map on a chip, which is given as a window of a mosaic."""
        if mosaic != self._mosaic or len(self._tiles) > MAX_TILES_KEPT:
            self._mosaic = mosaic
            self._tiles.clear()
        margins = np.full((2, 2), FIRST_MARGIN)
        last = max(chip.width, MIN_LAST_MARGIN)
        while True:
            wanted = np.array(chip.toranges()) + margins * (-1, 1)
            ranges = wanted.clip(0, [[mosaic.height], [mosaic.width]])
            classes, interior = self._predict(mosaic, Window.from_slices(*ranges.tolist()), chip)
            top, left = (np.array(chip.toranges()) - ranges)[:, 0]
            inside = np.s_[top : top + chip.height, left : left + chip.width]
            numbered, _ = ndimage.label(classes == INTERIOR)
            on_chip = np.setdiff1d(numbered[inside], 0)
            sides = numbered[0], numbered[-1], numbered[:, 0], numbered[:, -1]
            is_cut = np.reshape([np.isin(side, on_chip).any() for side in sides], (2, 2))
            is_cut &= (wanted == ranges) & (margins < last)
            if not is_cut.any():
                return map_part(classes, interior, inside, mosaic.pixel_area, self.min_field_area)
            margins[is_cut] = np.minimum(3 * margins[is_cut], last)

    def _predict(
        self, mosaic: Mosaic, window: Window, chip: Window
    ) -> tuple[Classes, NDArray[np.float32]]:
        tile = max(blending.TILE, chip.width)
        strips = [
            *blending.strips(mosaic, window, self.engine, tile, False, self.averaged, self._tiles)
        ]
        logits = np.concatenate([strip.logits for strip in strips], axis=1)
        valid = np.concatenate([strip.valid for strip in strips])
        agriculture = None
        if self.landcover:
            place = mosaic.crs, mosaic.cropped(window).transform, valid.shape
            agriculture = self.landcover.agriculture(*place, mosaic.year)
        return classify(logits, valid, agriculture), special.softmax(logits, axis=0)[INTERIOR]


def map_part(
    classes: Classes,
    interior: NDArray[np.float32],
    chip: tuple[slice, slice],
    pixel_area: float,
    min_field_area: float,
) -> MapPart:
    """Trace the fields that touch a chip, given the probability of `interior` around it."""
    min_pixels = min_field_area / pixel_area
    numbered = regions(classes == INTERIOR, min_pixels)
    grown = tracing.grow(classes, numbered)
    rows, cols = chip
    numbers = np.setdiff1d(grown[2 * rows.start : 2 * rows.stop, 2 * cols.start : 2 * cols.stop], 0)
    if not len(numbers):
        return MapPart(classes[chip], [], np.zeros(0))
    (needed,) = ndimage.find_objects(np.isin(grown, numbers).view(np.uint8))
    faces, owners = tracing.faces_of(grown[needed])
    faces = tracing.simplify(faces, tracing.map_tolerance(pixel_area))
    largest = dict(zip(owners[::-1], faces[::-1], strict=True))
    shift = needed[1].start / 2 - cols.start, needed[0].start / 2 - rows.start
    fields = [
        translate(tracing.without_small_holes(largest[n], min_pixels), *shift) for n in numbers
    ]
    confidence = np.asarray(ndimage.mean(interior, numbered, numbers))
    is_large = shapely.area(fields) >= min_pixels
    return MapPart(classes[chip], list(np.array(fields)[is_large]), confidence[is_large])
