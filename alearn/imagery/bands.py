"""Finds red, green, blue and NIR among a file's bands, by their names if they have any."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import and_

from rasterio.io import DatasetReader

from alearn.errors import ImageryError
from alearn.words import counted
from connectors.rasters import MASK_NAME, mask_bands

COLOURS = {
    "red": {"b4", "red", "vermelho", "vermelha", "rojo", "roja", "rouge"},
    "green": {"b3", "green", "verde", "vert"},
    "blue": {"b2", "blue", "azul", "bleu"},
    "NIR": {"b8", "nir", "ivp", "irc", "pir"},
}
OTHER_BANDS = {"edge", "narrow", "swir", "shortwave", "wave", "8a", "b8a", "coastal", "aerosol"}
OTHER_BANDS |= {"borda", "borde", "onda", "ondas", "medio", "costero", "costeiro"}
"""Words that name a band close to one of those colours, which must not be mistaken for it."""

ONE_SEASON = (
    "With imagery of only one season, give it as both --window-a and --window-b. Neighbouring "
    "fields that look alike in that season are then joined, by the model and by annotators."
)
NO_NIR = (
    "Without near infrared, let green stand in for it, as in --bands 1,2,3,2. The published models "
    "never saw such imagery, so train on it before you rely on a map."
)

INDEXES = r"nd[a-z]{1,2}i|evi|savi|gcvi|nbr|(?<![a-z])(pca?|v[vh])(?![a-z])"
"""Numbered bands with such a name are known not to be reflectance."""

INITIALS = {"r": "red", "g": "green", "b": "blue", "n": "NIR"}

ColourAndWindow = tuple[str | None, bool]
"""A band's colour, and whether its name says window B."""


def _colour_of(name: str) -> str | None:
    """Return the colour that the name of a band or a file refers to, if any."""
    words = _words(name)
    if OTHER_BANDS & set(words) or ("green", "i") in pairwise(words):  # PlanetScope has two greens
        return None
    plain = {word for word in words if not re.fullmatch(r"b\d", word)}
    found = [colour for colour, spellings in COLOURS.items() if spellings & plain]
    found = found or [colour for colour, spellings in COLOURS.items() if spellings & set(words)]
    return found[0] if len(found) == 1 else INITIALS.get(name.strip().lower())


def find_bands(dataset: DatasetReader, windows: int) -> list[int]:
    """Return the band numbers of red, green, blue and NIR, for each of one or two windows."""
    names = names_of(dataset)
    if has_colours(names):
        return by_name(names, windows, dataset.name)
    count = dataset.count - (mask_bands(dataset) == [4 * windows + 1])
    if count != 4 * windows:
        bands = counted(dataset.count, "band")
        raise ImageryError(
            f"{dataset.name} has {bands}. {_advice(windows, count in (3, 6), count < 6)}"
        )
    return list(range(1, 4 * windows + 1))


def checked_numbers(chosen: Sequence[int], count: int, windows: int, where: object) -> list[int]:
    """Return the numbers of `--bands`, after checking that they fit a raster of `count` bands."""
    if len(chosen) != 4 * windows or not all(1 <= number <= count for number in chosen):
        raise ImageryError(
            f"{where} has {counted(count, 'band')}, and --bands must name {4 * windows} of them, "
            f"counted from 1: R, G, B and NIR{' of window A, then of window B' * (windows - 1)}."
        )
    return list(chosen)


def by_name(names: Sequence[str], windows: int, where: object) -> list[int]:
    """Return the band numbers by name. A colour's first band is window A's, unless it says B."""
    readings = [
        [read(name) for name in each]
        for each in (names, _without_shared_words(names))
        for read in (_by_words, _by_suffix)
    ]
    named = next((each for each in readings if _has_all_colours(each, windows)), readings[0])
    found = {}
    for colour in COLOURS:
        indexes = [n for n, (other, _) in enumerate(named, start=1) if other == colour]
        if len(indexes) != windows:
            raise ImageryError(
                f"{where} has {len(names)} bands ({', '.join(names)}), with {len(indexes)} named "
                f"as {colour} instead of {windows}. "
                + _advice(windows, colour == "NIR" and not indexes, len(indexes) == 1)
            )
        found[colour] = sorted(indexes, key=lambda n: named[n - 1][1])
    return [found[colour][window] for window in range(windows) for colour in COLOURS]


def _without_shared_words(names: Sequence[str]) -> list[str]:
    """Drop the words that every name has, such as a place that is called Rio Verde."""
    counts = [Counter(_words(name)) for name in names]
    shared = reduce(and_, counts)
    return [" ".join((own - shared).elements()) for own in counts]


def _by_words(name: str) -> ColourAndWindow:
    return _colour_of(name), "b" in _words(name)


def _by_suffix(name: str) -> ColourAndWindow:
    """Return the colour and window of a name that ends in its window: red1, B04A or R_B."""
    suffixed = re.fullmatch(r"(.+?)[ _.-]?([12ab])", name.strip().lower())
    return (_colour_of(suffixed[1]), suffixed[2] in "2b") if suffixed else (_colour_of(name), False)


def _has_all_colours(named: list[ColourAndWindow], windows: int) -> bool:
    colours = [colour for colour, _ in named]
    return all(colours.count(colour) == windows for colour in COLOURS)


def has_colours(names: Sequence[str]) -> bool:
    """Return whether any of the names refers to red, green, blue or NIR."""
    return any(_colour_of(name) or _by_suffix(name)[0] for name in names)


def names_of(dataset: DatasetReader) -> list[str]:
    """Return the band names, which are empty if they are missing or only count the bands."""
    names = ["" if MASK_NAME.search(name or "") else name or "" for name in dataset.descriptions]
    matches = [re.fullmatch(r"(.*?)[ _.]?0*(\d+)", name) for name in filter(None, names)]
    stems = {match[1].lower() if match else None for match in matches}
    numbers = [int(match[2]) for match in matches if match]
    if len(stems) != 1 or not numbers or re.search(INDEXES, str(*stems)):
        return names
    # B2 to B5 name the bands of a satellite, but Sentinel-2 has no band past 12.
    first = numbers[0] if numbers[0] > 12 else 1
    is_numbered = numbers in (list(range(first, first + len(numbers))), [1, 2, 3, 4] * 2)
    return [""] * len(names) if is_numbered else names


def _words(name: str) -> list[str]:
    """Split a name into words in one spelling: "Band 04" is b4, and "Near-Infrared" is nir."""
    text = unicodedata.normalize("NFKD", name.lower()).encode("ascii", "ignore").decode()
    text = re.sub(r"(?<![a-z0-9])(?:banda?[ _.-]?|b)0?(\d)", r"b\1", text)
    text = re.sub(r"near.?infra.?red|infra.?(?:vermelh[oa]|rroj[oa]|rouge)", "nir", text)
    return re.findall(r"[a-z0-9]+", text)


def _advice(windows: int, lacks_nir: bool, has_one_season: bool) -> str:
    advice = (
        "A window needs 4: R, G, B and NIR, or bands named B04, B03, B02 and B08. Say which they "
        "are with --bands. Give a folder if each band is a file, and a stack as a plain path."
    )
    if windows == 2:
        advice = (
            "A stack needs 8: R, G, B and NIR of window A, then of window B, or bands named B04, "
            "B03, B02 and B08 twice. Say which they are with --bands, or give separate "
            "windows as --window-a and --window-b." + f" {ONE_SEASON}" * has_one_season
        )
    return advice + f" {NO_NIR}" * lacks_nir
