"""Shows progress on standard error."""

import time
from collections.abc import Iterable, Iterator, Sized
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
SECONDS_BETWEEN_LINES = 20


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items and show the time left, as a bar on a terminal or as lines in a log."""
    if isinstance(items, Sized):
        total = len(items)
    show = _bar if console.is_terminal else _lines
    return show(items, description, total or 0)


def _bar(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("left")
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600) as bar:
        yield from bar.track(items, total=total, description=description)


def _lines(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    started = shown = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - shown > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / done * (total - done)))
            console.print(f"{description}: {done} of {total}, {left} left")
            shown = now
