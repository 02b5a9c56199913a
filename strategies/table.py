"""Defines the strategies and the measures that they rank by. A new one needs only this file.

The first four are Trazo's (Grupp et al. 2026), and the two random ones are controls.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from strategies.evidence import Array, Evidence

Measure = Callable[[Evidence], Array]
"""A function that gives each chip a number or NaN, which is stored under the function's name."""

MIN_AGRICULTURE = 0.2
"""A chip with at least this share of agriculture is farmland."""

MAX_HAZE = 0.1
"""Above this share of cloud or haze, a model is unsure for a reason that labels cannot fix."""

EDGE = 3
"""The pixels to ignore on each side of a land-cover edge. They make one MapBiomas pixel."""


def agriculture(chips: Evidence) -> Array:
    """Return the share that the land cover calls agriculture."""
    return chips.mean(chips.agriculture == 1, chips.mapped)


def is_hazy(red: Array, blue: Array) -> Array:
    """Return which pixels fail Fmask's test for haze and cloud (Zhu and Woodcock 2012)."""
    return blue - red / 2 > 800


def haze(chips: Evidence) -> Array:
    """Return the share that is hazy or cloudy in either window."""
    in_a, in_b = (is_hazy(chips.bands[:, red], chips.bands[:, red + 2]) for red in (0, 4))
    return chips.mean(in_a | in_b, chips.valid)


def confidence(chips: Evidence) -> Array:
    """Return the mean probability of the likeliest class."""
    background, interior, boundary = chips.probabilities
    return chips.mean(
        chips.xp.maximum(chips.xp.maximum(interior, boundary), background), chips.valid
    )


def field_share(chips: Evidence) -> Array:
    """Return the share predicted as interior or boundary, of the area that has land cover."""
    return chips.mean(chips.is_field, chips.mapped)


def interior_share(chips: Evidence) -> Array:
    """Return the share predicted as interior, of the area that has land cover."""
    return chips.mean(chips.is_interior, chips.mapped)


def discrepancy(chips: Evidence) -> Array:
    """Return the difference between the shares of agriculture and of predicted fields."""
    return abs(agriculture(chips) - field_share(chips))


def discrepancy_interior(chips: Evidence) -> Array:
    """Return the difference between the shares of agriculture and of predicted interiors."""
    return abs(agriculture(chips) - interior_share(chips))


def disagreement(chips: Evidence) -> Array:
    """Return the share on which model and land cover differ, away from land-cover edges."""
    farmed = chips.agriculture == 1
    differs = chips.is_field != farmed
    down = farmed[:, EDGE:] == farmed[:, :-EDGE]
    across = farmed[..., EDGE:] == farmed[..., :-EDGE]
    differs[:, EDGE:] &= down
    differs[:, :-EDGE] &= down
    differs[..., EDGE:] &= across
    differs[..., :-EDGE] &= across
    return chips.mean(differs, chips.mapped)


def boundary(chips: Evidence) -> Array:
    """Return how unsure the model is between interior and boundary in its fields, from 0 to 1.

    The fields count as at least `MIN_AGRICULTURE` of the chip, so that a speck cannot score high.
    """
    _, interior, line = chips.probabilities
    torn = chips.mean(2 * chips.xp.minimum(interior, line) * chips.is_field, chips.valid)
    return torn / chips.xp.clip(chips.mean(chips.is_field, chips.valid), min=MIN_AGRICULTURE)


def lines(chips: Evidence) -> Array:
    """Return the share predicted as boundary, whether rightly or wrongly."""
    return chips.mean(chips.is_field & ~chips.is_interior, chips.valid)


@dataclass(frozen=True)
class Strategy:
    """A way to rank chips by a measure, or else at random. `reason` is shown beside its picks.

    With `then`, the measure only makes a shortlist, which that costlier measure ranks. With
    `covers`, it picks by the features of a random sample. `compares` is the share that the measure
    subtracts from the share of agriculture.
    """

    reason: str
    measure: Measure | None = None
    lowest_first: bool = False
    needs_landcover: bool = False
    farmland_only: bool = False
    clear_first: bool = False
    then: str | None = None
    covers: bool = False
    compares: Measure | None = None

    @property
    def condition(self) -> str:
        """Return what a chip needs in order to qualify, in words."""
        if self.farmland_only:
            return f"land cover on 85% of its area and at least {MIN_AGRICULTURE:.0%} agriculture"
        return "land cover on 85% of its area" if self.needs_landcover else "usable imagery"


STRATEGIES = {
    "discrepancy": Strategy(
        "The model and the land cover differ on how much is farmed.",
        discrepancy,
        needs_landcover=True,
        compares=field_share,
    ),
    "discrepancy-interior": Strategy(
        "The model's field interiors and the land cover differ on how much is farmed.",
        discrepancy_interior,
        needs_landcover=True,
        compares=interior_share,
    ),
    "confidence": Strategy("The model is unsure.", confidence, lowest_first=True),
    "confidence-agriculture": Strategy(
        "The model is unsure, on farmland.",
        confidence,
        lowest_first=True,
        needs_landcover=True,
        farmland_only=True,
    ),
    "random": Strategy("Drawn at random."),
    "random-agriculture": Strategy(
        "Drawn at random from farmland.", needs_landcover=True, farmland_only=True
    ),
    "coverage": Strategy("It is typical of a landscape that has no label yet.", covers=True),
    "disagreement": Strategy(
        "The model and the land cover differ on where the farmland is.",
        disagreement,
        needs_landcover=True,
        clear_first=True,
    ),
    "boundary": Strategy(
        "The model is unsure where the lines between fields run.", boundary, clear_first=True
    ),
    "lines": Strategy("Ranked by how many lines the model sees.", lines, clear_first=True),
    "instability": Strategy(
        "The prediction changes when the chip is shifted or its windows are swapped.",
        confidence,
        lowest_first=True,
        clear_first=True,
        then="instability",
    ),
}

DIVERSE = "diverse"
RECIPES = {
    "trazo": ("discrepancy", "discrepancy-interior", "confidence", "confidence-agriculture"),
    "auto": ("coverage",),
}

WITHOUT_MODEL = (agriculture, haze)
MEASURES = {
    measure.__name__: measure
    for measure in (
        *WITHOUT_MODEL,
        *(strategy.measure for strategy in STRATEGIES.values()),
        *(strategy.compares for strategy in STRATEGIES.values()),
    )
    if measure
}


def expand(names: Iterable[str]) -> list[str]:
    """Split names that are joined by +, replace recipes by their parts, and drop repeats."""
    parts = (part for name in _single(names) for part in RECIPES.get(name, (name,)))
    return list(dict.fromkeys(parts))


def is_auto(names: Iterable[str]) -> bool:
    """Return whether the names ask only for "auto", with or without "diverse"."""
    return set(_single(names)) - {DIVERSE} == {"auto"}


def _single(names: Iterable[str]) -> list[str]:
    return [part.strip().lower() for name in names for part in name.split("+")]


def image_features(chips: Evidence) -> Array:
    """Return features that need no model: each band's mean, spread, and roughness at two lags."""
    xp = chips.xp
    bands = xp.log1p(xp.abs(chips.bands[..., ::2, ::2]))
    level = xp.mean(bands, axis=(2, 3))
    variation = [xp.std(bands, axis=(2, 3))]
    for lag in (1, 4):
        across = xp.abs(bands[..., lag:] - bands[..., :-lag])
        down = xp.abs(bands[..., lag:, :] - bands[..., :-lag, :])
        variation.append(xp.mean(across, axis=(2, 3)) + xp.mean(down, axis=(2, 3)))
    return xp.concat([level, *(xp.log(values + 1e-3) for values in variation)], axis=1)


def measure(chips: Evidence) -> Array:
    """Return a column for each of `MEASURES`, with NaN if it needs a missing prediction."""
    missing = chips.total(chips.valid) * chips.xp.nan
    return chips.xp.stack(
        [
            reduce(chips) if chips.logits is not None or reduce in WITHOUT_MODEL else missing
            for reduce in MEASURES.values()
        ],
        axis=1,
    )
