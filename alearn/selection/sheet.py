"""Draws the contact sheet, which shows what a round asks annotators to trace, and why."""

from collections.abc import Iterable

import numpy as np

from alearn.imagery.chip import UNKNOWN, Chip, Classes
from alearn.imagery.views import marked, render, to_png
from alearn.labels.patches import Patch
from alearn.pages.pictures import LEGEND, PALETTE, data_uri
from alearn.pages.rendering import render_page
from alearn.settings import Settings
from alearn.states import ERRORS, FARMS
from strategies import STRATEGIES

REASONS = {
    "holdout": "Held out: this chip measures the model, so it gets no suggested outlines.",
    FARMS: "A farm on the list has unchecked ground here.",
    ERRORS: "The score is the hectares that a minute of correcting is expected to put right.",
}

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
        reason = REASONS.get(strategy) or STRATEGIES[strategy].reason
        entries.append((chip.id, strategy, score, reason, uris))
    return render_page("selection/sheet.html", settings, chips=entries, total=total, legend=LEGEND)
