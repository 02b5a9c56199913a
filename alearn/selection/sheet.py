"""Draws the contact sheet, which shows what a round asks annotators to trace, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alearn.imagery.chip import BACKGROUND, UNKNOWN, Chip, Classes, Grid
from alearn.imagery.views import marked, render, to_png
from alearn.pages.pictures import LEGEND, PALETTE, data_uri
from alearn.pages.rendering import render_page
from alearn.selection.tasks import Task
from alearn.settings import Settings
from alearn.states import ERRORS, FARMS
from connectors.geometry import DEGREES, reproject
from strategies import STRATEGIES

SCORES = {
    "confidence": "Its mean confidence here is {:.0%}.",
    "discrepancy": "They are {:.0%} of the chip apart.",
    "discrepancy_interior": "Without its boundaries, they are {:.0%} of the chip apart.",
    "disagreement": "They differ on {:.0%} of the chip.",
    "boundary": "Its doubt is {:.2f}, on a scale from 0 to 1.",
    "lines": "It sees lines on {:.0%} of the chip.",
    "instability": "The prediction changes on {:.0%} of the chip.",
}
"""How the score of each measure is put in words."""


@dataclass(frozen=True)
class Entry:
    """A task, with the names of its `farms`. Without a `chip`, it is listed and not shown."""

    task: Task
    grid: Grid
    farms: Sequence[str] = ()
    chip: Chip | None = None
    predicted: Classes | None = None

    @property
    def place(self) -> str:
        """The latitude and longitude of the chip's centre, as a map's search box takes them."""
        centre = reproject(self.grid.footprint.centroid, self.grid.crs, DEGREES)
        return f"{centre.y:.4f}, {centre.x:.4f}"

    @property
    def reason(self) -> str:
        """Why this chip was chosen."""
        name, score = self.task.strategy, self.task.score
        if name == "holdout":
            return "Drawn at random to measure the model, so it gets no suggested outlines."
        if name == FARMS:
            return f"It has unchecked ground of {', '.join(self.farms) or 'a farm next to it'}."
        if name == ERRORS:
            hectares = (score or 0) * self.task.minutes
            return f"Correcting it is expected to put {hectares:,.1f} ha right."
        strategy = STRATEGIES[name]
        if score is None or strategy.measure is None:
            return strategy.reason
        wording = SCORES.get(strategy.then or strategy.measure.__name__, "Its score is {:.3f}.")
        return f"{strategy.reason} {wording.format(score)}"

    @property
    def pictures(self) -> dict[str, str]:
        """The pictures of the chip, by their captions."""
        if (chip := self.chip) is None:
            return {}
        pictures = {"window A": render(chip, "a"), "window B": render(chip, "b")}
        if patch := self.task.patch:
            pictures = {name: marked(picture, patch) for name, picture in pictures.items()}
        if self.predicted is not None:
            share = np.mean(self.predicted[chip.valid] != BACKGROUND)
            pictures[f"the model: {share:.0%} fields"] = PALETTE[self.predicted]
        if chip.agriculture is not None:
            classes = np.nan_to_num(chip.agriculture, nan=UNKNOWN).astype(int)
            pictures[f"land cover: {np.mean(classes == 1):.0%} agriculture"] = PALETTE[classes]
        return {name: data_uri(to_png(picture)) for name, picture in pictures.items()}


def render_sheet(settings: Settings, entries: Sequence[Entry]) -> str:
    """Return the page, which has every one of a round's chips."""
    names = (entry.task.strategy for entry in entries)
    reasons = Counter(STRATEGIES[name].reason for name in names if name in STRATEGIES)
    page = "selection/sheet.html"
    return render_page(page, settings, entries=entries, reasons=reasons, legend=LEGEND)
