"""The rounds, and the chips that each sent for labelling."""

from collections.abc import Iterable

from sqlmodel import col, select

from alearn.states import RoundState
from alearn.store.queries import Queries
from alearn.store.tables import ChipRow, Label, Pick, Round


class Rounds(Queries):
    def all(self) -> list[Round]:
        return list(self._session.exec(select(Round).order_by(col(Round.number))))

    def get(self, number: int) -> Round:
        return self._session.get_one(Round, number)

    def open(self) -> Round | None:
        return self._session.exec(select(Round).where(Round.state == RoundState.OPEN)).first()

    def trained(self) -> list[Round]:
        return [round for round in self.all() if round.training]

    def next_number(self) -> int:
        return max((round.number for round in self.all()), default=0) + 1

    def add(self, round: Round, picks: Iterable[Pick] = ()) -> None:
        self._session.add(round)
        self._session.flush()
        self._session.add_all(picks)

    def pick(self, number: int | None, chip_id: int) -> Pick | None:
        return self._session.get(Pick, (number, chip_id)) if number else None

    def picks(self, number: int | None = None) -> list[tuple[Pick, Label | None]]:
        """The picks of a round, or of all, in rank order, each with the label that counts."""
        query = (
            select(Pick, Label)
            .join(ChipRow, col(ChipRow.id) == Pick.chip_id)
            .outerjoin(Label, col(Label.id) == ChipRow.label_id)
            .order_by(col(Pick.round), col(Pick.rank))
        )
        if number is not None:
            query = query.where(Pick.round == number)
        return list(self._session.exec(query))

    def waiting(self, number: int | None = None) -> list[Pick]:
        query = (
            select(Pick).join(ChipRow).where(col(ChipRow.label_id).is_(None), ~col(Pick.released))
        )
        if number is not None:
            query = query.where(Pick.round == number)
        return list(self._session.exec(query.order_by(col(Pick.round), col(Pick.rank))))
