"""The results of `simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from alearn.base_result import Result, frame_of

if TYPE_CHECKING:
    import pandas as pd


class Run(Result):
    """The cost and the test accuracy of one strategy and seed after one round."""

    strategy: str
    seed: int
    round: int
    chips: int  # the training chips labelled so far
    fields: int  # the fields on those chips
    pixel_iou: float | None
    object_f1: float | None
    val_pixel_iou: float | None
    val_object_f1: float | None
    clicks: int | None = None  # by the scripted annotator, for all labels so far
    minutes: float | None = None  # Like `clicks`, this includes the held-out labels.
    held_out_clicks: int | None = None
    held_out_minutes: float | None = None


class Simulation(Result):
    """The runs of a simulation, and the page that compares them."""

    runs: list[Run]
    page: Path

    def to_frame(self) -> "pd.DataFrame":
        """Return a table with a row for each strategy, seed and round."""
        return frame_of(Run, self.runs)
