"""The workspace's own properties, and the record of the files that it wrote."""

from typing import Any, Literal

from sqlmodel import col, select

from alearn.store.queries import Queries
from alearn.store.tables import Output, Property

Name = Literal[
    "model",  # the settings that `init` fixed
    "base_imagery",  # how the base's own imagery was fed to it
    "learned_ground",  # where the models, the base included, were trained and chosen
    "base_learned_here",  # in format 0004, whether the base was trained on these labels
    "blocks",  # the grid of held-out blocks
    "split_layers",  # every `--splits`
    "drawn_layers",  # the same for small areas, whose held-out chips alearn drew one by one
    "held_out_is_partial",  # whether the last round's hours set how many were drawn
    "annotators",  # emails, by round key and then by id
    "forecast",  # as the last report gave it
    "generation",  # how many times the work was saved
]


class Properties(Queries):
    def get(self, name: Name, default: Any = None) -> Any:
        row = self._session.get(Property, name)
        return default if row is None else row.value

    def set(self, name: Name, value: Any) -> None:
        self._session.merge(Property(name=name, value=value))
        self._session.flush()


class Outputs(Queries):
    def versions(self, path: str) -> list[Output]:
        """Oldest first."""
        query = select(Output).where(Output.path == path).order_by(col(Output.id))
        return list(self._session.exec(query))

    def add(self, output: Output) -> None:
        self._session.add(output)
