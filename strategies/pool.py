"""Holds the chips to choose from, as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from strategies.table import MAX_HAZE, MIN_AGRICULTURE

Ids = NDArray[np.int64]
Column = NDArray[np.floating]


@dataclass(frozen=True)
class Pool:
    """A table of chips with a column for each measure. A missing value is NaN.

    `Plan.diverse` also needs the column `features`, a vector that describes each chip's imagery.
    `Plan.min_distance` needs `place`, each chip's position as x, y, z in km.
    """

    ids: Ids
    columns: Mapping[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Pool":
        return Pool(self.ids[rows], {name: values[rows] for name, values in self.columns.items()})

    def among(self, ids: Ids) -> "Pool":
        """Return the rows of the chips with these ids."""
        return self[np.isin(self.ids, ids)]

    def with_column(self, name: str, values: Column) -> "Pool":
        """Return a copy with a column added or replaced."""
        return Pool(self.ids, {**self.columns, name: values})

    def column(self, name: str) -> Column:
        """Return a column, which is all NaN if the pool lacks it."""
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    @property
    def farmland(self) -> NDArray[np.bool_]:
        """Return a mask of the chips with enough agriculture to count as farmland."""
        return self.column("agriculture") >= MIN_AGRICULTURE

    @property
    def hazy(self) -> NDArray[np.bool_]:
        """Return a mask of the chips with too much cloud or haze."""
        return self.column("haze") > MAX_HAZE


def shuffled(ids: Ids, seed: int) -> NDArray[np.intp]:
    """Return indices in a random order that depends only on each id and the seed."""
    return np.argsort(random_keys(ids, seed))


def random_keys(ids: Ids, seed: int) -> NDArray[np.uint32]:
    """Return a pseudo-random number for each chip, fixed by its id and the seed."""
    from sklearn.utils import murmurhash3_32  # slow to import, and scoring does not need it

    return np.asarray(murmurhash3_32(ids.astype(np.int32), seed=seed % 2**32, positive=True))
