"""Draws the contact sheet, which shows what a round asks annotators to trace, and why."""

from collections.abc import Iterable

import numpy as np

from alearn.imagery.chip import UNKNOWN, Chip, Classes
from alearn.imagery.views import marked, render, to_png
from alearn.labels.patches import Patch
from alearn.pages.pictures import LEGEND, PALETTE, data_uri
from alearn.pages.rendering import render_page
from alearn.settings import Settings
from strategies import STRATEGIES

HELD_OUT = "Held out: this chip is used to measure the model, so it gets no suggested outlines."

Entry = tuple[str, float | None, Chip, Classes | None, Patch | None]


def render_sheet(settings: Settings, shown: Iterable[Entry], total: int) -> str:
    """Return the page that shows some of a round's `total` chips."""
    entries = []
    for strategy, score, chip, predicted, patch in shown:
        pictures = {"window A": render(chip, "a"), "window B": render(chip, "b")}
        if patch:
            pictures = {name: marked(picture, patch) for name, picture in pictures.items()}
        if predicted is not None:
            pictures["prediction"] = PALETTE[predicted]
        if chip.agriculture is not None:
            classes = np.nan_to_num(chip.agriculture, nan=UNKNOWN).astype(int)
            pictures["land cover"] = PALETTE[classes]
        uris = {name: data_uri(to_png(picture)) for name, picture in pictures.items()}
        reason = HELD_OUT if strategy == "holdout" else STRATEGIES[strategy].reason
        entries.append((chip.id, strategy, score, reason, uris))
    return render_page("selection/sheet.html", settings, chips=entries, total=total, legend=LEGEND)
