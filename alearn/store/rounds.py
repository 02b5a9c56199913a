"""Queries on rounds, and on the chips that were sent for labelling or for review."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import case, literal_column
from sqlmodel import col, select

from alearn.states import FOR_MAP, RoundState
from alearn.store.queries import Queries, among
from alearn.store.tables import ChipRow, Label, Pick, ReviewRequest, Round, Training

IS_FOR_MAP = col(Pick.strategy).in_(FOR_MAP)
# A label answers an ordinary pick if it counts, and covers all that the pick asks for.
COVERS = col(Label.part).is_(None) & (
    col(Label.patch).is_(None) | (col(Pick.patch).is_not(None) & ~col(Label.for_map))
)
ANSWERS = (col(Label.id) == case((IS_FOR_MAP, Pick.answer_id), else_=ChipRow.label_id)) & (
    IS_FOR_MAP | COVERS
)


class Rounds(Queries):
    """The stored rounds and their picks, which are the chips that they sent for labelling."""

    def all(self) -> list[Round]:
        """Return every round, oldest first."""
        return list(self._session.exec(select(Round).order_by(col(Round.number))))

    def get(self, number: int) -> Round:
        """Return a round that is known to exist."""
        return self._session.get_one(Round, number)

    def open(self) -> Round | None:
        """Return the round that is open, if there is one."""
        return self._session.exec(select(Round).where(Round.state == RoundState.OPEN)).first()

    def trained(self) -> list[Round]:
        """Return the rounds that have trained a model, oldest first."""
        return [round for round in self.all() if round.training]

    def trainings(self) -> list[Training]:
        """Return the record of each round's training, oldest first."""
        return [round.training for round in self.all() if round.training]

    def last_label(self) -> int:
        """Return the id of the newest label that existed at any training so far."""
        return max((training["last_label"] for training in self.trainings()), default=0)

    def next_number(self) -> int:
        """Return the number that the next round will get."""
        return max((round.number for round in self.all()), default=0) + 1

    def add(self, round: Round, picks: Iterable[Pick] = ()) -> None:
        """Store a round with its picks."""
        self._session.add(round)
        self._session.flush()
        self._session.add_all(picks)

    def pick(self, number: int | None, chip_id: int) -> Pick | None:
        """Return a round's pick of a chip, or None if the round did not select it."""
        return self._session.get(Pick, (number, chip_id)) if number else None

    def picks(self, number: int | None = None) -> list[tuple[Pick, Label | None]]:
        """Return the picks of a round or of all, in rank order, each with its label if it has one.

        A pick that was released to the pool is answered only by a label from its own round.
        """
        is_of_its_round = ~col(Pick.released) | (col(Label.round) == Pick.round)
        query = (
            select(Pick, Label)
            .join(ChipRow, col(ChipRow.id) == Pick.chip_id)
            .outerjoin(Label, ANSWERS & is_of_its_round)
        )
        return self._in_rank_order(query, number)

    def picks_for_map(self, chip_ids: Iterable[int]) -> list[Pick]:
        """Return the picks of some chips that were made to correct the map."""
        query = select(Pick).where(IS_FOR_MAP, among(Pick.chip_id, chip_ids))
        return self._in_rank_order(query, None)

    def sent_chips(self) -> set[int]:
        """Return the ids of the chips that any round has selected."""
        return set(self._session.exec(select(Pick.chip_id)))

    def waiting(self, number: int | None = None) -> list[Pick]:
        """Return the picks of a round, or of all rounds, that still wait for a label."""
        query = select(Pick).join(ChipRow).where(~col(Pick.released))
        return self._in_rank_order(query.where(~select(Label.id).where(ANSWERS).exists()), number)

    def _in_rank_order(self, query: Any, number: int | None) -> list[Any]:
        if number is not None:
            query = query.where(Pick.round == number)
        return list(self._session.exec(query.order_by(col(Pick.round), col(Pick.rank))))


class ReviewRequests(Queries):
    """The labelled chips that were sent to annotators again, for review or as checks."""

    def add(self, requests: Iterable[ReviewRequest]) -> None:
        """Store new requests."""
        self._session.add_all(requests)
        self._session.flush()

    def of(self, key: str) -> list[ReviewRequest]:
        """Return the requests in the Label Studio project with this key."""
        return [request for request in self._all() if request.key == key]

    def unanswered(self, key: str) -> list[ReviewRequest]:
        """Return a project's requests for which no label has come back."""
        answered = set(self._session.exec(select(Label.chip_id).where(Label.round_key == key)))
        return [request for request in self.of(key) if request.chip_id not in answered]

    def waiting(self, key: str) -> list[ReviewRequest]:
        """Return a review's unanswered requests, except where the label has since been replaced."""
        return [
            request
            for request in self.unanswered(key)
            if self._session.get_one(ChipRow, request.chip_id).label_id == request.label_id
        ]

    def answered_by(self, label: Label) -> ReviewRequest | None:
        """Return the request that a label answers, if this workspace made one."""
        return self._session.get(ReviewRequest, (label.round_key or "", label.chip_id))

    def for_review(self) -> list[ReviewRequest]:
        """Return the requests for review, without the checks."""
        return [request for request in self._all() if request.reason]

    def review_keys(self) -> list[str]:
        """Return the keys of the review projects, oldest first."""
        return list(dict.fromkeys(request.key for request in self.for_review()))

    def _all(self) -> list[ReviewRequest]:
        return list(self._session.exec(select(ReviewRequest).order_by(literal_column("rowid"))))
