"""Queries on models."""

from collections.abc import Iterable

from sqlmodel import col, select

from alearn.states import ModelKind
from alearn.store.queries import Queries
from alearn.store.tables import Model, ModelChoice, Round


class Models(Queries):
    """The stored models, their parents, and which of them is in use."""

    def all(self) -> list[Model]:
        """Return every model, oldest first. Within a round that is also alphabetical order."""
        return list(self._session.exec(select(Model).order_by(col(Model.round), col(Model.kind))))

    def of_round(self, number: int) -> list[Model]:
        """Return the models that a round made."""
        return [model for model in self.all() if model.round == number]

    def named(self, name: str) -> Model:
        """Return the model with a name such as `2:merged`."""
        number, _, kind = name.partition(":")
        return self._session.get_one(Model, (int(number), ModelKind(kind)))

    def result_of(self, round: Round) -> Model:
        """Return the model that a trained round ended with."""
        assert round.result is not None
        return self.named(round.result)

    def base(self) -> Model | None:
        """Return the base model. A workspace made with `imagenet:` has none until it trains one."""
        return self._session.get(Model, (0, ModelKind.BASE))

    def base_round(self) -> int:
        """Return the round that trained the base, or 0 if the base was not trained here."""
        base = self.base()
        return self.named(base.parents[0]).round if base and base.parents else 0

    def given_base(self) -> Model | None:
        """Return the base if it was trained elsewhere, and so has a region of its own."""
        return None if self.base_round() else self.base()

    def in_use(self) -> Model | None:
        """Return the model that scores, pre-annotates and maps, and that the next round follows."""
        query = select(ModelChoice.model).order_by(col(ModelChoice.id).desc())
        name = self._session.exec(query).first()
        return self.named(name) if name else None

    def add(self, models: Iterable[Model]) -> None:
        """Store new models."""
        self._session.add_all(models)

    def set_base(self, trained: Model) -> None:
        """Make a model that was trained from ImageNet weights the base.

        Models and rounds that refer to an earlier base get the name of the model it was made from.
        """
        base = self.base()
        if base is not None:
            (earlier,) = base.parents
            for model in self.all():
                model.parents = [earlier if name == base.name else name for name in model.parents]
            for round in self._session.exec(select(Round).where(Round.followed == base.name)):
                round.followed = earlier
        shared = trained.model_dump(include={"path", "digest", "file_digest"})
        self._session.merge(Model(round=0, kind=ModelKind.BASE, parents=[trained.name], **shared))

    def use(self, model: Model) -> None:
        """Make a model the one in use."""
        self._session.add(ModelChoice(model=model.name))
