"""The rounds in order, each with the model that it made and what that cost."""

from dataclasses import dataclass

from alearn.results import Change, Evaluation, Row
from alearn.store.chips import Chips
from alearn.store.models import base_round
from alearn.store.review import Review, review
from alearn.store.tables import Round, Training


@dataclass(frozen=True)
class Chapter:
    """A trained round. `new_chips` were labelled for it, held-out chips apart."""

    round: Round
    training: Training
    new_chips: int

    @property
    def number(self) -> int:
        return self.round.number

    @property
    def accepted(self) -> bool:
        return self.round.state == "closed"


@dataclass(frozen=True)
class Story:
    """`base_round` is the round that trained the base, or 0 if the workspace began with one."""

    evaluation: Evaluation
    chapters: list[Chapter]
    reviews: list[Review]
    open_round: int | None
    base_round: int

    @classmethod
    def of(cls, chips: Chips, evaluation: Evaluation) -> "Story":
        store = chips.store
        chapters, before = [], 0
        for round in store.rounds():
            if round.training:
                chapters.append(Chapter(round, round.training, round.training["chips"] - before))
                before = round.training["chips"]
        reviews = [each for round in store.rounds() if (each := review(chips, round)).annotations]
        current = store.open_round()
        open_round = current.number if current else None
        return cls(evaluation, chapters, reviews, open_round, base_round(store))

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

    def change(self, round: int, set: str | None, metric: str) -> Change | None:
        wanted = round, set, metric
        return next(
            (c for c in self.evaluation.changes if (c.round, c.set, c.metric) == wanted), None
        )
