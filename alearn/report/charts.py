"""Draws charts as data URIs, in Okabe and Ito's colours. Series never differ by colour alone."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from pandas import DataFrame

from alearn.pages.pictures import data_uri
from alearn.report.summary import RoundSummary, Summary

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
RED = "#d55e00"
SKY = "#56b4e9"
GREY = "#6b6b6b"
LIGHT = "#d4d4d4"
SERIES = tuple(zip((BLUE, ORANGE, GREEN, PINK, RED, SKY), "os^Dvp", strict=True))
MODELS = {"base": (GREY, "D"), "finetuned": (ORANGE, "s"), "merged": (BLUE, "o")}

LEGEND_WIDTH = 52  # in letters; the marker before each caption is as wide as five

Points = NDArray[np.float64]


def learning_curve(summary: Summary, metric: str, name: str) -> str:
    """Draw a metric against the number of training chips, by kind of model, with 95% intervals."""
    axes = _axes("Labelled training chips", f"{name} on {summary.main_set}")
    chips: dict[int | None, int] = {0: 0}
    chips |= {round.number: round.chips for round in summary.rounds}
    rows = [row for row in summary.rows(summary.main_set) if getattr(row, metric) is not None]
    kept = [0, *(round.number for round in summary.rounds if round.accepted)]
    results = (summary.result(number, summary.main_set) for number in kept)
    path = [row for row in results if row and row in rows]
    axes.plot([chips[r.round] for r in path], [getattr(r, metric) for r in path], color=LIGHT)
    most = max(*chips.values(), 1)
    offset = most * 0.02
    for kind, (colour, marker) in MODELS.items():
        if of_kind := [row for row in rows if row.model == kind]:
            x = [chips[row.round] - offset * (kind == "finetuned") for row in of_kind]
            y = [getattr(row, metric) for row in of_kind]
            spans = [row.intervals[metric] or [getattr(row, metric)] * 2 for row in of_kind]
            low, high = zip(*spans, strict=True)
            axes.vlines(x, low, high, color=colour)
            axes.plot(x, y, marker, color=colour, label=kind)
    axes.set(xlim=(-0.05 * most, 1.05 * most), ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _finish(axes)


def quality_by_scale(round: RoundSummary) -> str:
    """Draw the quality on val at each merge scale that a round tried."""
    axes = _axes("Merge scale (0 is the base)", "Quality on val")
    scales, new, old = ([m[key] for m in round.scales] for key in ("scale", "region", "retain"))
    axes.plot(scales, new, "o-", color=BLUE, label="new region")
    if old[0] is not None:
        axes.plot(scales, old, "s--", color=ORANGE, label="old region")
    axes.axvline(round.scale or 0, color=GREY, linestyle=":", label="scale of the merge")
    axes.set_ylim(0, 1)
    return _finish(axes)


def training_curves(rounds: Sequence[RoundSummary], measure: str, name: str) -> str:
    """Draw a line for each round, with a marker on the epoch that was kept."""
    axes = _axes("Epoch", name)
    for round, (colour, marker) in zip(rounds, cycle(SERIES)):
        values = np.array([epoch[measure] for epoch in round.history], np.float64)
        epochs = np.arange(len(values)) + 1
        best, label = [round.best_epoch - 1], f"round {round.number}"
        axes.plot(epochs, values, color=colour, marker=marker, markevery=best, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish(axes)


def pool_map(pool: Points, held_out: Points, selected: Mapping[int, Points]) -> str:
    """Draw a map of chip centres, which are given as rows of longitude and latitude."""
    axes = _axes("Longitude", "Latitude", height=4.6)
    size = float(np.clip(8000 / (len(pool) + len(held_out)), 1, 40))
    axes.scatter(pool[:, 0], pool[:, 1], size, color=LIGHT, marker="s", linewidths=0, label="pool")
    x, y = held_out.T
    axes.scatter(x, y, size, color=GREY, marker="x", linewidths=0.7, label="held out")
    for (number, points), (colour, marker) in zip(selected.items(), cycle(SERIES)):
        x, y = points.T
        axes.scatter(x, y, max(size, 9), color=colour, marker=marker, label=f"round {number}")
    latitude = np.concatenate([pool, held_out])[:, 1].mean()
    axes.set_aspect(1 / np.cos(np.radians(latitude)), adjustable="datalim")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.ticklabel_format(useOffset=False)
    return _finish(axes)


def histogram(pool: Points, selected: Points, name: str) -> str:
    """Draw a histogram of one score, for the whole pool and for the selected chips."""
    axes = _axes(name, "Chips", height=2.6)
    bins = np.histogram_bin_edges(pool, 30)
    axes.stairs(*np.histogram(pool, bins), fill=True, color=LIGHT, label="scored")
    axes.stairs(*np.histogram(selected, bins), fill=True, color=BLUE, label="selected")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _finish(axes)


def cost_curves(curves: Mapping[str, DataFrame], cost: str, x: str, y: str) -> str:
    """Draw each strategy's mean against a cost, in a band from its lowest to highest seed."""
    axes = _axes(x, y, height=3.9)
    for (arm, curve), (colour, marker) in zip(curves.items(), cycle(SERIES)):
        axes.fill_between(curve[cost], curve["min"], curve["max"], color=colour, alpha=0.1, lw=0)
        axes.plot(curve[cost], curve["mean"], color=colour, marker=marker, label=arm)
    return _finish(axes, columns=3)


def _axes(x: str, y: str, height: float = 3.2) -> Axes:
    axes = Figure(figsize=(4.8, height), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    return axes


def _finish(axes: Axes, columns: int | None = None) -> str:
    """Add a legend, by default with as many columns as fit, and return the chart as a data URI."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    if labels := axes.get_legend_handles_labels()[1]:
        columns = columns or LEGEND_WIDTH // (max(map(len, labels)) + 5)
        figure.legend(loc="outside upper left", ncols=columns, frameon=False, columnspacing=0.8)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=170, metadata={"Software": None})
    return data_uri(buffer.getvalue())
