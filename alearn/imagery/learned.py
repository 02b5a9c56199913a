"""The area that a model was trained on, which is stored in its checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import shapely
from shapely import Geometry


@dataclass(frozen=True)
class TrainedArea:
    """The train and val areas of a model and its ancestors in any year, in the equal-area CRS."""

    train: Geometry = field(default_factory=shapely.Polygon)
    val: Geometry = field(default_factory=shapely.Polygon)

    @classmethod
    def from_json(cls, stored: Mapping[str, str] | None) -> Self:
        """Read what `as_json` returned. None gives empty areas."""
        return cls(**{name: shapely.from_wkb(shape) for name, shape in (stored or {}).items()})

    def as_json(self) -> dict[str, str]:
        """Return both areas as hexadecimal WKB."""
        return {"train": self.train.wkb_hex, "val": self.val.wkb_hex}

    def __or__(self, other: "TrainedArea") -> "TrainedArea":
        return TrainedArea(self.train | other.train, self.val | other.val)
