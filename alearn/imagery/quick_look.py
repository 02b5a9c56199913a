"""The page of `add --sheet`, which shows each whole scene and how it is read."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window
from scipy import ndimage

from alearn.imagery.chip import Chip
from alearn.imagery.gaps import Gaps
from alearn.imagery.reader import ChipReader
from alearn.imagery.scenes import Scene
from alearn.imagery.views import WHITE, Picture, render, to_png, true_colour
from alearn.pages.pictures import data_uri
from alearn.pages.rendering import render_page
from alearn.settings import Settings
from strategies.table import is_hazy

SIDE = 512
CLOUD_EDGE = (255, 230, 0)


class Shown(NamedTuple):
    """A scene with its gaps, and one of its chips to show at full resolution."""

    scene: Scene
    gaps: Gaps
    chip: Chip


def render_quick_look(
    settings: Settings,
    reader: ChipReader,
    shown: Iterable[Shown],
    others: Mapping[str, Gaps],
    shares: tuple[float, float],
) -> str:
    """Return the page. The `others` are only listed, and `shares` are missing and cloudy in all."""
    scenes = []
    for scene, gaps, chip in shown:
        whole = [_whole_window(reader, scene.one_window(index)) for index in (0, 1)]
        pictures = {
            "window A": _picture(scene, chip.window_a, chip.valid),
            "window B": _picture(scene, chip.window_b, chip.valid),
            "false colour": render(chip, "nir"),
        }
        uris = {caption: data_uri(to_png(picture)) for caption, picture in pictures.items()}
        medians = [float(np.median(band[band != 0])) if band.any() else 0 for band in chip.bands]
        scenes.append((scene, gaps, whole, chip.id, medians, uris))
    page = "imagery/quick_look.html"
    return render_page(page, settings, scenes=scenes, others=others, shares=shares)


def _picture(scene: Scene, bands: NDArray[np.float32], valid: NDArray[np.bool_]) -> Picture:
    """Return a window on the fixed scale of reflectance. Other values are stretched to fit it."""
    if not scene.reflectance and valid.any():
        low, high = np.percentile(bands[:3, valid], [2, 98])
        bands = ((bands - low) / max(high - low, 1e-9) * WHITE).astype(np.float32)
    return true_colour(bands, valid)


def _whole_window(reader: ChipReader, scene: Scene) -> str:
    """Return a small picture of all of a scene's first window, with a line around each cloud."""
    step = max(scene.width / SIDE, scene.height / SIDE, 1)
    shape = math.ceil(scene.height / step), math.ceil(scene.width / step)
    bands, valid = reader.pixels(scene, Window(0, 0, scene.width, scene.height), shape)
    picture = _picture(scene, bands, valid)
    cloudy = is_hazy(bands[0], bands[2]) & scene.reflectance
    picture[cloudy & ~ndimage.binary_erosion(cloudy, iterations=2)] = CLOUD_EDGE
    return data_uri(to_png(picture))
