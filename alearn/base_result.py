"""Defines the base class of all results, with a short `repr`, and turns results into tables."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

if TYPE_CHECKING:
    import pandas as pd

MAX_REPR_LENGTH = 60


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Result:
    """The base of every result. It makes each subclass a frozen dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False)(cls)

    def __repr__(self) -> str:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        shown = (f"{k}={_short_repr(v)}" for k, v in values.items() if v not in (None, [], {}))
        return f"{type(self).__name__}({', '.join(shown)})"


def frame_of(kind: type[Result], rows: Iterable[Result]) -> "pd.DataFrame":
    """Return results of one kind as a table, which has its columns even if there are no rows."""
    import pandas as pd

    return pd.DataFrame(map(asdict, rows), columns=[each.name for each in fields(kind)])


def _short_repr(value: object) -> str:
    if isinstance(value, Result):
        return f"{type(value).__name__}(...)"
    if isinstance(value, list | dict) and len(repr(value)) > MAX_REPR_LENGTH:
        return f"<{len(value)} items>"
    if isinstance(value, float):
        return repr(round(value, 3))
    return repr(str(value) if isinstance(value, Path) else value)
