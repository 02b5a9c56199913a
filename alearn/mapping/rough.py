"""Mapping in int8: the tiles that calibrate it, and how far it strays on others."""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from alearn.chips.chip import MAX_MISSING
from alearn.evaluation.counts import Matching
from alearn.mapping.mosaic import Mosaic
from alearn.model.engine import Engine
from alearn.model.prediction import classify
from alearn.results import Agreement

CALIBRATING = 24
CHECKING = 12
TRIES = 400


def sample_tiles(mosaics: Sequence[Mosaic], size: int) -> list[Mosaic]:
    """Enough tiles with imagery to calibrate and to check on, at random; or else none."""
    places = [
        (mosaic, row, col)
        for mosaic in mosaics
        for row in range(0, mosaic.height - size + 1, size)
        for col in range(0, mosaic.width - size + 1, size)
    ]
    tiles = []
    for index in np.random.default_rng(0).permutation(len(places))[:TRIES]:
        mosaic, row, col = places[index]
        tile = mosaic.cropped(Window(col, row, size, size))
        _, valid = tile.read(tile.window)
        if np.mean(~valid) <= MAX_MISSING:
            tiles.append(tile)
        if len(tiles) == CALIBRATING + CHECKING:
            return tiles
    return []


def agreement(
    rough: Engine, exact: Engine, tiles: Sequence[Mosaic], min_field_area: float
) -> Agreement:
    same = []
    found = []
    for tile in tiles:
        bands, valid = tile.read(tile.window)
        ours, truth = (classify(e.logits(bands[None])[0], valid, None) for e in (rough, exact))
        same.append((ours == truth)[valid])
        found.append(Matching.of(truth, ours, min_field_area / tile.pixel_area).found)
    fields = np.concatenate(found)
    return Agreement(len(tiles), float(np.concatenate(same).mean()), len(fields), int(fields.sum()))
