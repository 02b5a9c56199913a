"""Defines the result of `use`."""

from pathlib import Path

from alearn.base_result import Result


class Used(Result):
    """The name and file of the model now in use, and the name of the previous one."""

    name: str
    model: Path
    before: str | None
