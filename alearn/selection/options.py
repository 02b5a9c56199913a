"""The options of `score` and `select`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from alearn.model.options import SchedulerOption
from alearn.options import OUTPUT, SPEED, Option

WHICH_CHIPS = "Which chips"


class ScoreOptions(SchedulerOption):
    """The options of `score`."""

    out: Annotated[Path | None, Option("FILE")] = None
    """Write the scores as CSV or in a vector format."""


class SelectOptions(SchedulerOption):
    """The options of `select`."""

    strategy: Annotated[Sequence[str], Option("NAME")] = ("auto",)
    """Keep auto to improve the model, or give errors to correct the map. random-agriculture is the
    baseline, and the manual lists the rest. Repeat it to share the round.
    """
    n: Annotated[int | None, Option(min=1, short="-n")] = None
    """How many chips to select, not counting val and test chips."""
    _: KW_ONLY
    hours: Annotated[float | None, Option("H")] = None
    """Instead of a number of chips, the annotators' hours to fill in all."""
    farms: Annotated[Path | None, Option("FILE")] = None
    """Instead, have these farms checked: polygons, or a spreadsheet of points or WKT."""
    offer: Annotated[str | None, Option("FILE")] = None
    """Give annotators this layer's outlines to correct, and not the model's."""
    within: Annotated[Path | None, Option("LAYER")] = None
    """Select only in these polygons, or at these points."""
    dry_run: bool = False
    """Only show the chips and the hours."""
    patch: Annotated[int | None, Option("PX", WHICH_CHIPS)] = None
    """Ask for only a square of this side on each chip. With auto and hours, the default is half
    the chip's side.
    """
    diverse: Annotated[bool, Option(group=WHICH_CHIPS)] = False
    """Avoid chips that resemble each other, or labelled ones."""
    min_distance: Annotated[float, Option("KM", WHICH_CHIPS, min=0)] = 0
    """The least distance between the chips' centres."""
    holdout: Annotated[int | None, Option("N", WHICH_CHIPS, min=0)] = None
    """How many val and test chips to have labelled in all. The default is 48."""
    year: Annotated[int | None, Option(group=WHICH_CHIPS)] = None
    """The year in which to check the farms, if there are several."""
    seed: Annotated[int | None, Option("K", WHICH_CHIPS)] = None
    """The random seed. By default, the one in alearn.toml."""
    fast: Annotated[bool, Option(group=SPEED)] = False
    """Score only the chips that are likely to be selected. It misses a few."""
    sheet: Annotated[Path | None, Option("FILE.html", OUTPUT)] = None
    """Write a page with a picture of each chip."""
    push: Annotated[bool, Option(group=OUTPUT)] = True
    """Send the round to Label Studio at once."""
