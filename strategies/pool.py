"""The chips to choose from, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from strategies.table import MAX_HAZE, MIN_AGRICULTURE

Ids = NDArray[np.int64]
Column = NDArray[np.floating]


@dataclass(frozen=True)
class Pool:
    """Chip ids, and columns with a row for each: the measures, with NaN where a chip has none.

    A varied batch also needs the column `features`, and a spread one `place`, as x, y, z in km.
    """

    ids: Ids
    columns: Mapping[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Pool":
        return Pool(self.ids[rows], {name: values[rows] for name, values in self.columns.items()})

    def among(self, ids: Ids) -> "Pool":
        return self[np.isin(self.ids, ids)]

    def without(self, ids: Ids) -> "Pool":
        return self[~np.isin(self.ids, ids)]

    def with_column(self, name: str, values: Column) -> "Pool":
        return Pool(self.ids, {**self.columns, name: values})

    def column(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    @property
    def farmland(self) -> NDArray[np.bool_]:
        return self.column("agriculture") >= MIN_AGRICULTURE

    @property
    def hazy(self) -> NDArray[np.bool_]:
        return self.column("haze") > MAX_HAZE


def shuffled(ids: Ids, seed: int) -> NDArray[np.intp]:
    """Indices in a random order that depends on each id and the seed, not on the pool's order."""
    return np.argsort(lots(ids, seed))


def lots(ids: Ids, seed: int) -> NDArray[np.uint32]:
    """The random number that each chip draws."""
    from sklearn.utils import murmurhash3_32  # a second to import, and scoring does not need it

    return np.asarray(murmurhash3_32(ids.astype(np.int32), seed=seed % 2**32, positive=True))
