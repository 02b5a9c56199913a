"""The ground that a model has learned from. It travels in the model's checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import shapely
from shapely import Geometry

from alearn.states import Split


@dataclass(frozen=True)
class LearnedGround:
    """Where a model and its ancestors were trained, and where val chose among them.

    Both are in the equal-area CRS, and hold for every year.
    """

    train: Geometry = field(default_factory=shapely.Polygon)
    val: Geometry = field(default_factory=shapely.Polygon)

    @classmethod
    def from_json(cls, stored: Mapping[str, str] | None) -> Self:
        return cls(**{name: shapely.from_wkb(shape) for name, shape in (stored or {}).items()})

    def as_json(self) -> dict[str, str]:
        return {"train": self.train.wkb_hex, "val": self.val.wkb_hex}

    def __or__(self, other: "LearnedGround") -> "LearnedGround":
        return LearnedGround(self.train | other.train, self.val | other.val)

    def barred_to(self, split: Split) -> Geometry:
        """Return the ground on which a held-out chip of this split would flatter the model."""
        return self.train | self.val if split is Split.TEST else self.train
