"""What the tables' queries share."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, func, select


@dataclass(frozen=True)
class Queries:
    """The ways to read and write one group of tables."""

    _session: Session


def among(column: Any, ids: Iterable[int]) -> ColumnElement[bool]:
    """As `IN`, for any number of ids. SQLite limits the parameters of a statement."""
    listed = func.json_each(json.dumps([int(id) for id in ids])).table_valued("value")
    return col(column).in_(select(listed.c.value))
