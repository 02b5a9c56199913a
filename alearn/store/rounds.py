"""The rounds, and the chips that each sent for labelling."""

from collections.abc import Iterable

from sqlmodel import col, select

from alearn.states import RoundState
from alearn.store.queries import Queries
from alearn.store.tables import ChipRow, Label, Pick, Round

ANSWERS = (col(Label.id) == ChipRow.label_id) & (
    col(Label.patch).is_(None) | col(Pick.patch).is_not(None)
)
"""The label that counts answers a pick, unless it is a patch's and the pick asks for the rest."""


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
        """The picks of a round, or of all, in rank order, each with the label that answers it.

        Any label answers a pick, whoever made it, unless the chip was given back to the pool first.
        """
        is_of_its_round = ~col(Pick.released) | (col(Label.round) == Pick.round)
        query = (
            select(Pick, Label)
            .join(ChipRow, col(ChipRow.id) == Pick.chip_id)
            .outerjoin(Label, ANSWERS & is_of_its_round)
            .order_by(col(Pick.round), col(Pick.rank))
        )
        if number is not None:
            query = query.where(Pick.round == number)
        return list(self._session.exec(query))

    def sent_chips(self) -> set[int]:
        return set(self._session.exec(select(Pick.chip_id)))

    def waiting(self, number: int | None = None) -> list[Pick]:
        query = select(Pick).join(ChipRow).where(~col(Pick.released))
        query = query.where(~select(Label.id).where(ANSWERS).exists())
        if number is not None:
            query = query.where(Pick.round == number)
        return list(self._session.exec(query.order_by(col(Pick.round), col(Pick.rank))))
