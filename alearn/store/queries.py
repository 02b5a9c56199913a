"""The base class and the filter that all queries share."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, true
from sqlmodel import Session, col, func, select

Row = TypeVar("Row")


@dataclass(frozen=True)
class Queries:
    """The ways to read and write one group of tables."""

    _session: Session

    def _get(self, table: type[Row], id: int) -> Row:
        """Return a row, and keep it, since the session would drop it and read it again."""
        row = self._session.get_one(table, id)
        self._session.info.setdefault("rows", {})[table, id] = row
        return row


def among(column: Any, ids: Iterable[int] | None) -> ColumnElement[bool]:
    """Return a condition like `IN` for any number of ids, or one that is always true for None.

    The ids are passed as JSON because SQLite limits the number of parameters in a statement.
    """
    if ids is None:
        return true()
    listed = func.json_each(json.dumps([int(id) for id in ids])).table_valued("value")
    return col(column).in_(select(listed.c.value))
