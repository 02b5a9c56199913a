"""Defines what the commands of this package return."""

from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.base_result import Result, frame_of
from alearn.evaluation.results import Flag
from alearn.words import counted

if TYPE_CHECKING:
    import pandas as pd


class Pushed(Result):
    """The round that was sent to Label Studio, and the number of tasks that were created."""

    round: int
    new_tasks: int
    project_url: str


class OpenReview(Result):
    """A review with chips `waiting` for a reviewer, as of the last pull."""

    review: int
    waiting: int
    project_url: str | None

    def __str__(self) -> str:
        link = f": {self.project_url}" if self.project_url else "."
        return f"Review {self.review} has {counted(self.waiting, 'chip')} waiting{link}"


class Pulled(Result):
    """The counts of a pull. `withdrawn` counts annotations that were deleted or rejected."""

    new_revisions: int
    waiting: int
    flags: list[Flag]
    withdrawn: int = 0
    reviews: list[OpenReview] = field(default_factory=list)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each flagged label."""
        return frame_of(Flag, self.flags)


class SentBack(Result):
    """A chip that was sent back for review, with its label's annotator and the reason."""

    chip: int
    annotator: str | None
    reason: str


class Reviewed(Result):
    """The chips sent back. `project_url` links to the newest review with chips waiting, if any."""

    chips: list[SentBack]
    project_url: str | None
    dry_run: bool = False

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each chip."""
        return frame_of(SentBack, self.chips)


class Studio(Result):
    """A running Label Studio. Annotators sign up at `invite_url`. `wait` blocks while it runs."""

    url: str
    login_file: Path
    invite_url: str | None
    wait: Callable[[], None] = field(repr=False)


class Assisting(Result):
    """A backend at `url` that sends outlines to `server`. `wait` blocks until interrupted."""

    server: str
    url: str
    wait: Callable[[], None] = field(repr=False)
