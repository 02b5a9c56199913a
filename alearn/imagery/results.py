"""What the commands of this package return."""

from datetime import date
from pathlib import Path

from alearn.base_result import Result


class Added(Result):
    """The number of new scenes, their chips by split, and the number of labelled chips.

    `missing` and `cloudy` are the shares of the named imagery that are so in either window.
    """

    scenes: int
    chips: dict[str, int]
    labelled: int
    missing: float = 0
    cloudy: float = 0


class Fetched(Result):
    """The folder, periods and file count (`blocks`) of a fetch. A dry run's `added` is None."""

    folder: Path
    window_a: tuple[date, date]
    window_b: tuple[date, date]
    blocks: int
    added: Added | None
