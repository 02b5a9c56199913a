"""The contact sheet: what a round would ask annotators to trace, and why."""

from collections.abc import Iterable

import numpy as np

from alearn.chips.chip import UNKNOWN, Chip, Classes
from alearn.labels.patches import Patch
from alearn.labels.views import marked, render, to_png, true_colour
from alearn.report.charts import data_uri
from alearn.report.gallery import LEGEND, PALETTE
from alearn.report.rendering import render_page
from alearn.settings import Settings
from strategies import STRATEGIES, Choice

HELD_OUT = "Held out: it measures the model, and is traced from nothing."


def render_sheet(
    settings: Settings,
    shown: Iterable[tuple[Choice, Chip, Classes | None, Patch | None]],
    total: int,
) -> str:
    """`shown` holds some of the `total` picks, each with its chip, prediction and patch."""
    exhibits = []
    for choice, chip, predicted, patch in shown:
        pictures = {"window A": render(chip, "a"), "window B": render(chip, "b")}
        if patch:
            pictures = {name: marked(picture, patch) for name, picture in pictures.items()}
        if predicted is not None:
            pictures["prediction"] = PALETTE[predicted]
        if chip.agriculture is not None:
            classes = np.nan_to_num(chip.agriculture, nan=UNKNOWN).astype(int)
            pictures["land cover"] = PALETTE[classes]
        uris = {name: data_uri(to_png(picture)) for name, picture in pictures.items()}
        reason = HELD_OUT if choice.strategy == "holdout" else STRATEGIES[choice.strategy].reason
        exhibits.append((choice, reason, uris))
    return render_page("sheet.html", settings, exhibits=exhibits, total=total, legend=LEGEND)


def render_quick_look(
    settings: Settings, shown: Iterable[tuple[str, str, Chip]], total: int
) -> str:
    """`shown` holds the name of some of the `total` scenes, how each is read, and a chip of it."""
    exhibits = []
    for name, description, chip in shown:
        pictures = {
            "window A": true_colour(chip.window_a, chip.valid),
            "window B": true_colour(chip.window_b, chip.valid),
            "false colour": render(chip, "nir"),
        }
        uris = {caption: data_uri(to_png(picture)) for caption, picture in pictures.items()}
        medians = [float(np.median(band[band != 0])) if band.any() else 0 for band in chip.bands]
        exhibits.append((name, description, chip.id, medians, uris))
    return render_page("quick_look.html", settings, exhibits=exhibits, total=total)
