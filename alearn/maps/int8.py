"""Supports `predict --fast`, which runs the model in 8-bit integers (int8).

It chooses the tiles from which that model's value ranges are set (calibration), and compares the
model with the exact one.
"""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from alearn.evaluation.counts import Matching
from alearn.imagery.chip import MAX_MISSING
from alearn.imagery.mosaic import Mosaic
from alearn.maps.results import Agreement
from alearn.model.engine import Engine
from alearn.model.prediction import classify

CALIBRATION_TILES = 24
CHECK_TILES = 12
MAX_TRIES = 400


def sample_tiles(mosaics: Sequence[Mosaic], size: int) -> list[Mosaic]:
    """Return random tiles to calibrate and check a model, or none if too few have imagery."""
    places = [
        (mosaic, row, col)
        for mosaic in mosaics
        for row in range(0, mosaic.height - size + 1, size)
        for col in range(0, mosaic.width - size + 1, size)
    ]
    tiles = []
    for index in np.random.default_rng(0).permutation(len(places))[:MAX_TRIES]:
        mosaic, row, col = places[index]
        tile = mosaic.cropped(Window(col, row, size, size))
        _, valid = tile.read(tile.window)
        if np.mean(~valid) <= MAX_MISSING:
            tiles.append(tile)
        if len(tiles) == CALIBRATION_TILES + CHECK_TILES:
            return tiles
    return []


def agreement(
    fast: Engine, exact: Engine, tiles: Sequence[Mosaic], min_field_area: float
) -> Agreement:
    """Return how closely the fast model matches the exact one on the tiles."""
    same = []
    found = []
    for tile in tiles:
        bands, valid = tile.read(tile.window)
        ours, truth = (classify(e.logits(bands[None])[0], valid, None) for e in (fast, exact))
        same.append((ours == truth)[valid])
        found.append(Matching.of(truth, ours, min_field_area / tile.pixel_area).found)
    fields = np.concatenate(found)
    return Agreement(len(tiles), float(np.concatenate(same).mean()), len(fields), int(fields.sum()))
