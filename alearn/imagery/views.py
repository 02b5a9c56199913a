"""Renders pictures of a chip for annotators to trace on."""

import io
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from alearn.imagery.chip import Chip

Picture = NDArray[np.uint8]
"""An image whose axes are rows, columns, and red, green and blue."""

Square = tuple[int, int, int]
"""The column, the row and the side of a patch, in pixels."""

CLIPPED = 1.0
"""The percentage of pixels that become pure black. As many become pure white."""

EQUALISED = 0.5
"""The blend between a linear stretch (0) and histogram equalisation (1)."""

MARGIN = 1 / 8
"""The share of a chip's width that is shown on each side, to help with fields at its edge."""

MIN_SHOWN = 16
"""At least this many pixels are shown around a patch, which is enlarged to fill the screen."""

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
    """Return one view of a chip, with its own stretch. Missing pixels are a magenta chequer."""
    return _render(chip, view, np.ones_like(chip.valid))


def render_with_margin(surroundings: Chip, view: str, patch: Square | None = None) -> Picture:
    """Return a view that is dimmed outside the chip or patch. A margin without data is black."""
    inside = chip_mask(surroundings)
    picture = _render(surroundings, view, inside)
    picture[~inside & ~surroundings.valid] = 0
    if patch:
        return marked(picture, patch, margin=int(inside.any(axis=0).argmax()))
    picture[~inside] = picture[~inside] * DIMMED
    return picture


def shown_around(patch: Square | None, size: int) -> int:
    """Return how many pixels a task shows around its patch, or around a whole chip of `size`."""
    widest = round(MARGIN * size)
    return min(max(patch[2] // 5, MIN_SHOWN), widest) if patch else widest


def render_task(surroundings: Chip, view: str, patch: Square | None) -> Picture:
    """Return a view of the framed square that a task asks for, and of a little around it."""
    size = round(surroundings.grid.size / (1 + 2 * MARGIN))
    col, row, side = square = patch or (0, 0, size)
    around = shown_around(patch, size)
    start = (surroundings.grid.size - size) // 2 - around
    picture = render_with_margin(surroundings, view, square)
    return picture[start + row :, start + col :][: side + 2 * around, : side + 2 * around]


def marked(picture: Picture, patch: Square, margin: int = 0) -> Picture:
    """Dim a picture around a patch, and frame it in white, since a dark field also looks dim."""
    col, row, side = patch
    left = col + margin
    top = row + margin
    bright = np.s_[top : top + side, left : left + side]
    shown = (picture * DIMMED).astype(np.uint8)
    shown[max(top - 1, 0) : top + side + 1, max(left - 1, 0) : left + side + 1] = 255
    shown[bright] = picture[bright]
    return shown


def true_colour(window: NDArray[np.float32], valid: NDArray[np.bool_]) -> Picture:
    """Return a picture with a fixed stretch, which reveals a wrong scale, offset or band order."""
    tones = np.moveaxis(window[:3] / WHITE, 0, -1).clip(0, 1) ** 0.7
    return np.asarray(np.where(valid[..., None], np.rint(tones * 255), MISSING[0]), np.uint8)


def chip_mask(surroundings: Chip) -> NDArray[np.bool_]:
    """Return a mask of the pixels that belong to the chip and not to its margin."""
    size = round(surroundings.grid.size / (1 + 2 * MARGIN))
    return np.pad(np.ones((size, size), bool), (surroundings.grid.size - size) // 2)


def to_png(picture: Picture) -> bytes:
    """Encode a picture as a PNG."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _render(chip: Chip, view: str, stretch_mask: NDArray[np.bool_]) -> Picture:
    rows, cols = np.indices(chip.valid.shape) // 4
    picture: Picture = MISSING[(rows + cols) % 2]
    if (sample := chip.valid & stretch_mask).any():
        bands = [_stretch(band[chip.valid], band[sample]) for band in VIEWS[view](chip)]
        picture[chip.valid] = np.round(np.column_stack(bands) * 255)
    return picture


def _stretch(values: NDArray[np.float32], sample: NDArray[np.float32]) -> NDArray[np.float64]:
    """Stretch values to 0-1. Equalising keeps contrast in fields beside a bright town or cloud."""
    levels = np.percentile(sample, np.linspace(CLIPPED, 100 - CLIPPED, 33))
    if levels[0] == levels[-1]:
        return np.asarray(0.5 + np.sign(values - levels[0]) / 2)
    linear = (levels - levels[0]) / (levels[-1] - levels[0])
    tones = (1 - EQUALISED) * linear + EQUALISED * np.linspace(0, 1, len(levels))
    return np.asarray(np.interp(values, levels, tones))


def _greener_window(chip: Chip) -> NDArray[np.float32]:
    """Return the window with more vegetation, in which false colour tells crops apart best."""
    return max(chip.window_a, chip.window_b, key=lambda bands: float((bands[3] - bands[0]).mean()))
