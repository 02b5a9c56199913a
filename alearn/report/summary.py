"""The rounds in order, each with the model that it made and what that cost."""

from dataclasses import dataclass, field
from typing import Any

from alearn.evaluation.annotators import Work
from alearn.evaluation.review import Review
from alearn.results import Change, Evaluation, Forecast, Row


@dataclass(frozen=True)
class RoundSummary:
    """A trained round. Of its training `chips`, `new_chips` were labelled for it, and of those it
    sent, `patches` asked for only a part. `minutes` is the estimate for those that came back.

    `history` has each epoch's loss and quality, and `scales` the quality of each merge tried.
    """

    number: int
    accepted: bool
    chips: int
    new_chips: int
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    scale: float | None = None
    scale_reason: str | None = None
    scales: list[dict[str, Any]] = field(default_factory=list)
    patches: int = 0
    minutes: float = 0


@dataclass(frozen=True)
class Summary:
    """`base_round` is the round that trained the base, or 0 if the workspace began with one."""

    evaluation: Evaluation
    rounds: list[RoundSummary]
    reviews: list[Review] = field(default_factory=list)
    open_round: int | None = None
    base_round: int = 0
    team: dict[str, Work] = field(default_factory=dict)
    forecast: Forecast | None = None

    @property
    def judged_on(self) -> str | None:
        """The set that speaks for the new region."""
        sets = {row.set for row in self.evaluation.rows}
        return next((name for name in ("test", "val") if name in sets), None)

    def rows(self, set: str | None) -> list[Row]:
        return [row for row in self.evaluation.rows if row.set == set]

    def result(self, round: int, set: str | None) -> Row | None:
        """The row of the model that a round ended with: the merged one, if it merged."""
        return next((row for row in reversed(self.rows(set)) if row.round == round), None)

    def is_in_use(self, row: Row) -> bool:
        """The base stands for the round that trained it, whose models are all the same."""
        number, _, kind = (self.evaluation.in_use or "").partition(":")
        if number == str(self.base_round):
            return row.round == 0
        return (str(row.round), row.model) == (number, kind)

    def changes(self, round: int, set: str | None) -> list[Change]:
        """From the model that a round followed to the one that it ended with."""
        return [c for c in self.evaluation.changes if (c.round, c.set) == (round, set)]

    def change(self, round: int, set: str | None, metric: str) -> Change | None:
        return next((c for c in self.changes(round, set) if c.metric == metric), None)

    def since_the_base(self, round: int) -> list[Change]:
        """On the old region."""
        wanted = round, "retain", "0:base"
        return [c for c in self.evaluation.comparisons if (c.round, c.set, c.against) == wanted]
