"""The workspace's own properties, and the record of the files that it wrote."""

from typing import Any, Literal

from sqlmodel import col, select

from alearn.store.queries import Queries
from alearn.store.tables import Output, Property

Name = Literal["model", "base_imagery", "blocks", "split_layers", "annotators", "generation"]
"""In order: the settings that `init` fixed; how the base's own imagery was fed to it; the grid of
held-out blocks; every `--splits`; emails by round key and annotator's id; the count of changes."""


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
