"""The page of `add --sheet`, which shows how each scene is read."""

from collections.abc import Iterable

import numpy as np

from alearn.imagery.chip import Chip
from alearn.imagery.views import render, to_png, true_colour
from alearn.pages.pictures import data_uri
from alearn.pages.rendering import render_page
from alearn.settings import Settings


def render_quick_look(
    settings: Settings, shown: Iterable[tuple[str, str, Chip]], total: int
) -> str:
    """Return the page for some of `total` scenes, given as (name, description, chip)."""
    scenes = []
    for name, description, chip in shown:
        pictures = {
            "window A": true_colour(chip.window_a, chip.valid),
            "window B": true_colour(chip.window_b, chip.valid),
            "false colour": render(chip, "nir"),
        }
        uris = {caption: data_uri(to_png(picture)) for caption, picture in pictures.items()}
        medians = [float(np.median(band[band != 0])) if band.any() else 0 for band in chip.bands]
        scenes.append((name, description, chip.id, medians, uris))
    return render_page("imagery/quick_look.html", settings, scenes=scenes, total=total)
