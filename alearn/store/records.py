"""Queries on the workspace's own properties, and on the record of the files that it wrote."""

from typing import Any, Literal

from sqlmodel import col, select

from alearn.store.queries import Queries
from alearn.store.tables import Output, Property

Name = Literal[
    "model",  # the settings that `init` fixed
    "base_imagery",  # how imagery was prepared for the base in its own training
    "learned_ground",  # where the models, the base included, were trained and validated
    "base_learned_here",  # in format 0004, whether the base was trained on these labels
    "blocks",  # the grid of held-out blocks
    "split_layers",  # every layer that was given with `--splits`
    "drawn_layers",  # the same for small areas, whose held-out chips alearn drew one by one
    "held_out_is_partial",  # whether the last round's hours limited its held-out chips
    "annotators",  # emails, by round key and then by id
    "review_links",  # the link to each review's project, by its key
    "farms",  # those that were given to `select --farms`
    "checked_hectares",  # totals for the report, with a digest of what they depend on
    "corrections",  # what annotators did to the offered outlines, by label
    "efforts",  # the clicks that were needed, by label
    "forecast",  # as the last report gave it
    "generation",  # how many times the work was saved
]
BY_LABEL_ID: tuple[Name, ...] = ("checked_hectares", "corrections", "efforts")


class Properties(Queries):
    """The named JSON values that belong to the workspace as a whole."""

    def get(self, name: Name, default: Any = None) -> Any:
        """Return a property, or `default` if it was never set."""
        row = self._session.get(Property, name)
        return default if row is None else row.value

    def set(self, name: Name, value: Any) -> None:
        """Store a property, in place of any earlier value."""
        self._session.merge(Property(name=name, value=value))
        self._session.flush()


class Outputs(Queries):
    """The record of the files that alearn wrote."""

    def versions(self, path: str) -> list[Output]:
        """Return a record for each time that a file was written, oldest first."""
        query = select(Output).where(Output.path == path).order_by(col(Output.id))
        return list(self._session.exec(query))

    def add(self, output: Output) -> None:
        """Record that a file was written."""
        self._session.add(output)
