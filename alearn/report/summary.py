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
    `result` is the kind of model that it ended with, for the reason in `choice`. A first model was
    trained from ImageNet weights.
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
    result: str = "merged"
    choice: str | None = None
    is_first_model: bool = False


@dataclass(frozen=True)
class Summary:
    evaluation: Evaluation
    rounds: list[RoundSummary]
    reviews: list[Review] = field(default_factory=list)
    open_round: int | None = None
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
        """The row of the model that a round ended with, or of the base for round 0."""
        kind = next((each.result for each in self.rounds if each.number == round), "base")
        return next(
            (row for row in self.rows(set) if (row.round, row.model) == (round, kind)), None
        )

    def is_in_use(self, row: Row) -> bool:
        return f"{row.round}:{row.model}" == self.evaluation.in_use

    def changes(self, round: int, set: str | None) -> list[Change]:
        """From the model that a round followed to the one that it ended with."""
        return [c for c in self.evaluation.changes if (c.round, c.set) == (round, set)]

    def change(self, round: int, set: str | None, metric: str) -> Change | None:
        return next((c for c in self.changes(round, set) if c.metric == metric), None)

    def since_the_base(self, round: int) -> list[Change]:
        """On the old region."""
        wanted = round, "retain", "0:base"
        return [c for c in self.evaluation.comparisons if (c.round, c.set, c.against) == wanted]
