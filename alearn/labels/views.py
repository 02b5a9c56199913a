"""Pictures of a chip for people to trace on."""

import io
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from alearn.chips.chip import Chip
from alearn.labels.patches import Patch

Picture = NDArray[np.uint8]
"""Rows, columns, and red, green and blue."""

CLIPPED = 1.0
"""The percent of pixels given up to pure black, and as many to pure white."""

EQUALISED = 0.5
"""How far a straight stretch is bent toward giving every tone an equal number of pixels."""

MARGIN = 1 / 8
"""Of a chip's width, shown on each side of it, so that a field at its edge can be judged."""

DIMMED = 0.55
WHITE = 3000

MISSING = np.array([(255, 0, 255), (40, 0, 40)], np.uint8)
NIR_RED_GREEN = [3, 0, 1]

VIEWS: dict[str, Callable[[Chip], NDArray[np.float32]]] = {
    "a": lambda chip: chip.window_a[:3],
    "b": lambda chip: chip.window_b[:3],
    "nir": lambda chip: _greener_window(chip)[NIR_RED_GREEN],
    "change": lambda chip: (chip.window_b - chip.window_a)[NIR_RED_GREEN],
}


def render(chip: Chip, view: str) -> Picture:
    """One view, stretched to this chip alone. Missing pixels are a magenta chequer."""
    return _render(chip, view, np.ones_like(chip.valid))


def render_with_margin(surroundings: Chip, view: str, patch: Patch | None = None) -> Picture:
    """As `render`, with all dimmed that is not to be traced. A margin without imagery is black."""
    inside = without_margin(surroundings)
    picture = _render(surroundings, view, inside)
    picture[~inside & ~surroundings.valid] = 0
    if patch:
        return marked(picture, patch, margin=int(inside.any(axis=0).argmax()))
    picture[~inside] = picture[~inside] * DIMMED
    return picture


def marked(picture: Picture, patch: Patch, margin: int = 0) -> Picture:
    """Dimmed around a patch, and with a white frame, since a dark field is dim as it is."""
    left = patch.col + margin
    top = patch.row + margin
    bright = np.s_[top : top + patch.side, left : left + patch.side]
    shown = (picture * DIMMED).astype(np.uint8)
    shown[max(top - 1, 0) : top + patch.side + 1, max(left - 1, 0) : left + patch.side + 1] = 255
    shown[bright] = picture[bright]
    return shown


def true_colour(window: NDArray[np.float32], valid: NDArray[np.bool_]) -> Picture:
    """On one scale for all imagery, so that a wrong scale, offset or order of bands shows."""
    tones = np.moveaxis(window[:3] / WHITE, 0, -1).clip(0, 1) ** 0.7
    return np.asarray(np.where(valid[..., None], np.rint(tones * 255), MISSING[0]), np.uint8)


def without_margin(surroundings: Chip) -> NDArray[np.bool_]:
    """Which pixels are the chip's own."""
    size = round(surroundings.grid.size / (1 + 2 * MARGIN))
    return np.pad(np.ones((size, size), bool), (surroundings.grid.size - size) // 2)


def to_png(picture: Picture) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _render(chip: Chip, view: str, stretched_to: NDArray[np.bool_]) -> Picture:
    rows, cols = np.indices(chip.valid.shape) // 4
    picture: Picture = MISSING[(rows + cols) % 2]
    if (sample := chip.valid & stretched_to).any():
        bands = [_stretch(band[chip.valid], band[sample]) for band in VIEWS[view](chip)]
        picture[chip.valid] = np.round(np.column_stack(bands) * 255)
    return picture


def _stretch(values: NDArray[np.float32], sample: NDArray[np.float32]) -> NDArray[np.float64]:
    """To 0-1. Equalising spends tones on the fields even when a town or a cloud sets the range."""
    levels = np.percentile(sample, np.linspace(CLIPPED, 100 - CLIPPED, 33))
    if levels[0] == levels[-1]:
        return np.asarray(0.5 + np.sign(values - levels[0]) / 2)
    straight = (levels - levels[0]) / (levels[-1] - levels[0])
    tones = (1 - EQUALISED) * straight + EQUALISED * np.linspace(0, 1, len(levels))
    return np.asarray(np.interp(values, levels, tones))


def _greener_window(chip: Chip) -> NDArray[np.float32]:
    """False colour tells crops apart, so it shows the window in which more is growing."""
    return max(chip.window_a, chip.window_b, key=lambda bands: float((bands[3] - bands[0]).mean()))
