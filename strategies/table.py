"""The strategies by name. The first four are Trazo's (Grupp et al. 2026); the rest are controls."""

from collections.abc import Iterable
from dataclasses import dataclass

MIN_AGRICULTURE = 0.2
"""A chip with at least this share of agriculture is farmland."""


@dataclass(frozen=True)
class Strategy:
    """Ranks chips by one measure, or at random if it names none."""

    measure: str | None = None
    lowest_first: bool = False
    farmland_only: bool = False

    @property
    def needs_model(self) -> bool:
        return self.measure is not None

    @property
    def needs_landcover(self) -> bool:
        return self.farmland_only or self.measure not in (None, "confidence")

    @property
    def condition(self) -> str:
        """What a chip needs in order to qualify, in words."""
        if self.farmland_only:
            return f"land cover on 85% of its ground and at least {MIN_AGRICULTURE:.0%} agriculture"
        return "land cover on 85% of its ground" if self.needs_landcover else "usable imagery"


STRATEGIES = {
    "discrepancy": Strategy("discrepancy"),
    "discrepancy-interior": Strategy("discrepancy_interior"),
    "confidence": Strategy("confidence", lowest_first=True),
    "confidence-agriculture": Strategy("confidence", lowest_first=True, farmland_only=True),
    "random": Strategy(),
    "random-agriculture": Strategy(farmland_only=True),
}

RECIPES = {"trazo": ("discrepancy", "discrepancy-interior", "confidence", "confidence-agriculture")}
"""Names that stand for several strategies."""


def expand(names: Iterable[str]) -> list[str]:
    """Replace recipes by their strategies, and drop repeats."""
    return list(dict.fromkeys(part for name in names for part in RECIPES.get(name, (name,))))
