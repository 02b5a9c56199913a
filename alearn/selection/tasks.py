"""The work that a way of selecting asks for."""

from collections.abc import Callable
from typing import NamedTuple

from alearn.labels.patches import Patch


class Task(NamedTuple):
    """A chip or a patch to label, and the `minutes` that one annotator is expected to need."""

    chip_id: int
    strategy: str
    score: float | None
    minutes: float
    patch: Patch | None = None
    farms: bytes | None = None  # as a `Pick` stores them


Chooser = Callable[[float], list[Task]]
"""A function that returns the best tasks for some minutes or, given 0, the number asked for."""
