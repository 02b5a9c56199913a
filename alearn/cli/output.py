"""Prints results on standard output, and notes, warnings and progress on standard error."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from alearn import progress
from alearn.base_result import Result

Lines = Iterable[str | Table]

AFTER_DRY_RUN = "the same command without --dry-run"


class LogHandler(logging.Handler):
    """A handler that prints notes and warnings above the progress bar, if one is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one record."""
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        progress.console.print(prefix + record.getMessage())


def show(lines: Lines, next_step: str) -> None:
    """Print lines and tables, and then the next step."""
    for line in lines:
        if isinstance(line, Table):
            console = Console(markup=False, highlight=False)
            unlimited = console.options.update_width(10 * console.width)
            if console.measure(line, options=unlimited).maximum > console.width:
                line.padding = 0  # Narrow the gaps before any word has to be broken.
            console.print(line)
        else:
            typer.echo(line)
    typer.echo(f"Next: {next_step}")


def show_result(result: Result, as_json: bool, lines: Lines, next_step: str) -> None:
    """Print a result as JSON or as the given lines, and then the next step."""
    if as_json:
        typer.echo(json.dumps(asdict(result), default=str, allow_nan=False))
        typer.echo(f"Next: {next_step}", err=True)
    else:
        show(lines, next_step)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Return a table to print."""
    columns = (Column(header, overflow="fold") for header in headers)
    result = Table(*columns, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for row in rows:
        result.add_row(*map(cell, row))
    return result


def cell(value: object) -> str:
    """Return a value as text, with three decimals for a float and a dash for None."""
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
