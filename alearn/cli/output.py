"""Results go to standard output; notes, warnings and progress to standard error."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from alearn import progress
from alearn.results import Evaluation

say = typer.echo


class Notes(logging.Handler):
    """Prints above a progress bar, if one is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        progress.console.print(prefix + record.getMessage())


def next_step(text: str, as_json: bool = False) -> None:
    say(f"Next: {text}", err=as_json)


def annotate_at(url: str) -> str:
    return f'open {url} and click "Label All Tasks"; when they are done, alearn finetune'


def show_json(result: Any) -> None:
    say(json.dumps(asdict(result), default=str, allow_nan=False))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(each, overflow="fold") for each in headers),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
    )
    for row in rows:
        table.add_row(*map(_cell, row))
    Console(markup=False, highlight=False).print(table)


def show_evaluation(evaluation: Evaluation, since: int = 0) -> None:
    """The base and the rounds from `since` on."""
    rows = [row for row in evaluation.rows if row.round == 0 or row.round >= since]
    if not rows:
        say("Nothing to evaluate yet: that takes a model, and labelled held-out chips.")
        return
    metrics = list(rows[0].intervals)
    show_table(
        ["set", "round", "model", *(metric.replace("_", "\n") for metric in metrics)],
        [
            [row.set, row.round, row.model, *(getattr(row, metric) for metric in metrics)]
            for row in sorted(rows, key=lambda row: row.set)
        ],
    )
    for row in rows:
        if row.details:
            say(f"Round {row.round}, {row.model}, {row.set}: {_listed(row.details)}.")
    for c in evaluation.changes:
        if c.round >= since and c.set != "val" and c.metric in ("pixel_iou", "object_f1"):
            interval = " (95%: {:+.3f} to {:+.3f})".format(*c.interval) if c.interval else ""
            noise = ", within noise" if c.within_noise else ""
            say(f"Round {c.round}, {c.set} {c.metric}: {c.change:+.3f}{interval}{noise}")
    for each in evaluation.robustness:
        say(f"\nRobustness of round {each.round}, {each.model}, on {each.set}:")
        say(f"  agreement under translation: {_cell(each.translation_consistency)}")
        for name in ("window_order", "preprocessing", "scale"):
            say(f"  change under another {name.replace('_', ' ')}: {_listed(getattr(each, name))}")


def _listed(figures: dict[str, float | None]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {_cell(value)}" for name, value in figures.items())


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
