"""Defines the class codes of MapBiomas and ESA WorldCover, and recognises which a map uses."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Legend:
    """A legend names the class codes of a land-cover map."""

    name: str
    names: dict[int, str]  # the farming classes
    children: dict[int, tuple[int, ...]] = field(default_factory=dict)  # each class's subclasses
    others: dict[int, str] = field(default_factory=dict)  # the classes that are not farming

    def expand(self, codes: Collection[int]) -> list[int]:
        """Return the codes with all their subclasses, because most maps contain only those."""
        below = (self.expand(self.children.get(code, ())) for code in codes)
        return sorted(set(codes).union(*below))

    def describe(self, codes: Collection[int]) -> str:
        """Return the codes with their names, as in `15 pasture, 39 soybean`."""
        names = self.names | self.others
        return ", ".join(f"{code} {names.get(code, '')}".strip() for code in sorted(codes))


PASTURE = 15
CROPS = 18
MOSAIC = 21
MAPBIOMAS = Legend(
    "the legend of MapBiomas",
    {
        9: "forest plantation",
        14: "farming",
        PASTURE: "pasture",
        CROPS: "agriculture",
        19: "temporary crop",
        20: "sugar cane",
        MOSAIC: "mosaic of uses",
        35: "oil palm",
        36: "perennial crop",
        39: "soybean",
        40: "rice",
        41: "other temporary crops",
        46: "coffee",
        47: "citrus",
        48: "other perennial crops",
        57: "single crop",
        58: "multiple crop",
        62: "cotton",
        72: "other crops",
        74: "banana",
    },
    {
        14: (9, PASTURE, CROPS, MOSAIC),
        CROPS: (19, 36, 72),
        19: (20, 39, 40, 41, 57, 58, 62),
        36: (35, 46, 47, 48, 74),
    },
    {
        3: "forest formation",
        4: "savanna formation",
        5: "mangrove",
        6: "floodable forest",
        11: "wetland",
        12: "grassland",
        23: "beach and dune",
        24: "urban area",
        25: "other non-vegetated area",
        29: "rocky outcrop",
        30: "mining",
        31: "aquaculture",
        32: "hypersaline tidal flat",
        33: "river, lake and ocean",
        49: "wooded sandbank vegetation",
        50: "herbaceous sandbank vegetation",
    },
)

GRASSLAND = 30
CROPLAND = 40
WORLDCOVER = Legend(
    "the legend of ESA WorldCover",
    {GRASSLAND: "grassland", CROPLAND: "cropland"},
    others={
        10: "tree cover",
        20: "shrubland",
        50: "built-up",
        60: "bare ground",
        70: "snow and ice",
        80: "water",
        90: "herbaceous wetland",
        95: "mangroves",
        100: "moss and lichen",
    },
)
OTHER = Legend("a legend of its own", {})
# These common MapBiomas codes are used by neither NLCD nor Copernicus Global Land Cover.
DISTINCTIVE_CODES = {3, 4, 9, 13, 15, 18, 19, 25, 33, 39}


UNUSED_CODES = {16, 17}  # MapBiomas has neither, and they are orchards and olives in CORINE.

INDONESIA = replace(
    MAPBIOMAS,
    names=MAPBIOMAS.names | {49: "rubber", 64: "sago"},
    others=MAPBIOMAS.others | {49: "rubber"},
)
"""MapBiomas Indonesia has crops under two codes that are natural classes, or unused, elsewhere."""


def recognise(present: Collection[int], agriculture: Collection[int] = ()) -> Legend:
    """Return the legend of a map with these codes. Both known legends use 20, 30 and 40.

    The codes of `agriculture` overrule the guess. If they have a class of the map without one of
    its subclasses that the map also has, then that is no subclass here.
    """
    codes = set(present)
    if fits_worldcover(codes) and codes - {20, 30, 40}:
        return WORLDCOVER
    foreign = codes & {1, 2, *range(100, 255)} or UNUSED_CODES & {*codes, *agriculture}
    familiar = codes & DISTINCTIVE_CODES or codes <= {*MAPBIOMAS.names}
    left_out = codes.intersection(MAPBIOMAS.expand(codes & {*agriculture})) - {*agriculture}
    if foreign or left_out or not familiar:
        return OTHER
    return INDONESIA if 64 in agriculture else MAPBIOMAS


def fits_worldcover(codes: set[int]) -> bool:
    """Return whether all the codes are WorldCover's."""
    return codes <= {*range(10, 101, 10), 95}
