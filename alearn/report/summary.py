"""Holds the facts that the report shows about each round, its model and its cost."""

from dataclasses import dataclass, field
from typing import Any

from alearn.evaluation.annotators import RoundTotals, Work
from alearn.evaluation.results import Change, Evaluation, Forecast, Row


@dataclass(frozen=True)
class RoundSummary:
    """A trained round: its labels, its training, and the model that it ended with."""

    number: int
    accepted: bool
    chips: int  # all the chips that it was trained on
    new_chips: int  # those that were labelled for this round
    history: list[dict[str, Any]] = field(default_factory=list)  # loss and quality by epoch
    best_epoch: int = 0
    scale: float | None = None
    scale_reason: str | None = None
    scales: list[dict[str, Any]] = field(default_factory=list)  # the quality of each merge tried
    patches: int = 0  # the number of its chips of which only a patch was labelled
    minutes: float = 0  # the estimated time for its chips that were labelled
    result: str = "merged"  # the kind of model that it ended with
    choice: str | None = None  # why that model was chosen
    followed: str | None = None  # the model that was in use before it
    is_first_model: bool = False  # whether it was trained from ImageNet weights


@dataclass(frozen=True)
class Summary:
    """The figures, rounds and annotators' work that the report is written from."""

    evaluation: Evaluation
    rounds: list[RoundSummary]
    reviews: list[RoundTotals] = field(default_factory=list)
    open_round: int | None = None
    team: dict[str, Work] = field(default_factory=dict)
    forecast: Forecast | None = None
    waiting: int = 0  # the chips of the open round that have no label yet
    to_hold_out_more: str = ""  # the step that would give more test labels

    @property
    def main_set(self) -> str | None:
        """The set that measures the new region: test if it has labels, or else val."""
        sets = {row.set for row in self.evaluation.rows}
        return next((name for name in ("test", "val") if name in sets), None)

    def rows(self, set: str | None) -> list[Row]:
        """Return every model's row for one set."""
        return [row for row in self.evaluation.rows if row.set == set]

    @property
    def in_use(self) -> Row | None:
        """The row of the model in use on the main set."""
        rows = self.rows(self.main_set)
        return next((r for r in rows if f"{r.round}:{r.model}" == self.evaluation.in_use), None)

    def result(self, round: int, set: str | None) -> Row | None:
        """Return the row of the model that a round ended with, or of the base for round 0."""
        kind = next((each.result for each in self.rounds if each.number == round), "base")
        return next((r for r in self.rows(set) if (r.round, r.model) == (round, kind)), None)

    def changes(self, round: int, set: str | None) -> list[Change]:
        """Return the changes from the model in use before a round to the one it ended with."""
        return [c for c in self.evaluation.changes if (c.round, c.set) == (round, set)]

    def change(self, round: int, set: str | None, metric: str) -> Change | None:
        """Return a round's change in one metric."""
        return next((c for c in self.changes(round, set) if c.metric == metric), None)

    def forgetting(self, round: int) -> list[Change]:
        """Return the changes on the old region from the base to a round's model."""
        wanted = round, "retain", "0:base"
        return [c for c in self.evaluation.comparisons if (c.round, c.set, c.against) == wanted]
