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
from alearn.results import Change, Evaluation, Row

say = typer.echo


class Notes(logging.Handler):
    """Prints above a progress bar, if one is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        progress.console.print(prefix + record.getMessage())


def next_step(text: str, as_json: bool = False) -> None:
    say(f"Next: {text}", err=as_json)


def conclude(result: Any, as_json: bool, lines: Sequence[str], step: str) -> None:
    """Print a result, as JSON or else as these lines, and name the next step."""
    if as_json:
        show_json(result)
    else:
        for line in lines:
            say(line)
    next_step(step, as_json)


def annotate_at(url: str) -> str:
    return f'open {url} and click "Label All Tasks"; when they are done, alearn finetune'


def show_json(result: Any) -> None:
    say(json.dumps(asdict(result), default=str, allow_nan=False))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
    )
    for row in rows:
        table.add_row(*map(_cell, row))
    Console(markup=False, highlight=False).print(table)


def show_evaluation(evaluation: Evaluation, since: int = 0) -> None:
    """The base and the rounds from `since` on."""
    rows = [row for row in evaluation.rows if not row.round or row.round >= since]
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
            say(f"{_model_of(row)}, {row.set}: {_listed(row.details)}.")
    for change in evaluation.changes:
        if change.round and change.round >= since:
            _show_change(f"Round {change.round}", change)
    for change in evaluation.comparisons:
        if change.round is None:
            _show_change(f"{change.model} against {change.against}", change)
    for measures in evaluation.robustness:
        say(f"\nRobustness of round {measures.round}, {measures.model}, on {measures.set}:")
        say(f"  agreement under translation: {_cell(measures.translation_consistency)}")
        for name in ("window_order", "preprocessing", "scale"):
            figures = _listed(getattr(measures, name))
            say(f"  change under another {name.replace('_', ' ')}: {figures}")
        say(f"  gain with Sentinel-2's +1000 added: {_listed(measures.offset)}")
    for note in evaluation.notes:
        say(note)


def _model_of(row: Row) -> str:
    return row.model if row.round is None else f"Round {row.round}, {row.model}"


def _show_change(subject: str, change: Change) -> None:
    if change.set == "val" or change.metric not in ("pixel_iou", "object_f1"):
        return
    spread = ", on too few blocks to tell"
    if change.interval and change.p_value is not None:
        spread = " (95%: {:+.3f} to {:+.3f})".format(*change.interval)
        spread += ", within noise" if change.within_noise else ""
    say(f"{subject}, {change.set} {change.metric}: {change.change:+.3f}{spread}")


def _listed(figures: dict[str, float | None]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {_cell(value)}" for name, value in figures.items())


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
