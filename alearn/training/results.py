"""Defines the result of `finetune`."""

from pathlib import Path
from typing import TYPE_CHECKING

from alearn.base_result import Result
from alearn.evaluation.results import Evaluation

if TYPE_CHECKING:
    import pandas as pd


class Finetuned(Result):
    """A finished round. `model` is the one in use, so an earlier one if it was not `accepted`.

    `choice` says why the round ended with its merged or its unmerged model, if it had both.
    """

    round: int
    accepted: bool
    model: Path
    evaluation: Evaluation
    report: Path
    choice: str | None = None

    def to_frame(self) -> "pd.DataFrame":
        """Return the table of the evaluation."""
        return self.evaluation.to_frame()
