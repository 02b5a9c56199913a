"""The models, their parents, and which of them is in use."""

from collections.abc import Iterable

from sqlmodel import col, select

from alearn.states import ModelKind
from alearn.store.queries import Queries
from alearn.store.tables import Model, ModelChoice


class Models(Queries):
    def all(self) -> list[Model]:
        """Oldest first, which within a round is also the order of the alphabet."""
        return list(self._session.exec(select(Model).order_by(col(Model.round), col(Model.kind))))

    def of_round(self, number: int) -> list[Model]:
        """The last is the one that the round ended with."""
        return [model for model in self.all() if model.round == number]

    def named(self, name: str) -> Model:
        number, _, kind = name.partition(":")
        return self._session.get_one(Model, (int(number), ModelKind(kind)))

    def base(self) -> Model | None:
        """An `imagenet:` start has none until it is trained."""
        return self._session.get(Model, (0, ModelKind.BASE))

    def base_round(self) -> int:
        """The round that trained the base; 0 if the workspace began with one."""
        base = self.base()
        return self.named(base.parents[0]).round if base and base.parents else 0

    def given_base(self) -> Model | None:
        """The base, if it was trained elsewhere and so has a region of its own."""
        return None if self.base_round() else self.base()

    def in_use(self) -> Model | None:
        """The model that scores, offers outlines and maps, and that the next round follows."""
        query = select(ModelChoice.model).order_by(col(ModelChoice.id).desc())
        name = self._session.exec(query).first()
        return self.named(name) if name else None

    def add(self, models: Iterable[Model]) -> None:
        self._session.add_all(models)

    def use(self, model: Model) -> None:
        self._session.add(ModelChoice(model=model.name))
