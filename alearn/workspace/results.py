"""The results of `recover`, `status` and `export`."""

from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

from alearn.annotation.results import OpenReview
from alearn.base_result import Result, frame_of
from alearn.evaluation.results import Forecast
from alearn.farms.results import FarmStatus

if TYPE_CHECKING:
    import pandas as pd


class Recovered(Result):
    """The repairs that were made and the problems that remain, as sentences."""

    repairs: list[str]
    problems: list[str]


class RoundStatus(Result):
    """The progress of a round, whose `state` is open, closed, rejected or cancelled.

    `unpulled` chips are done in Label Studio, and `drafts` there were never submitted.
    """

    round: int
    state: str
    selected: int
    labelled: int
    skipped: int
    waiting: int
    unpulled: int | None
    minutes_per_chip: float | None
    minutes_left: float | None
    project_url: str | None
    checkpoints: dict[str, Path | None]
    unusable: int = 0
    drafts: int | None = None


class Status(Result):
    """The state of a workspace. `hours_spent` uses Label Studio's times, or else estimates."""

    chips: int
    rounds: list[RoundStatus]
    model: Path | None
    hours_spent: float = 0
    hours_left: float = 0
    forecast: Forecast | None = None
    farms: list[FarmStatus] = field(default_factory=list)
    reviews: list[OpenReview] = field(default_factory=list)

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each round."""
        return frame_of(RoundStatus, self.rounds)


class Exported(Result):
    """The exported folder, its number of chips, and its checkpoint if there is a model."""

    folder: Path
    chips: int
    model: Path | None
