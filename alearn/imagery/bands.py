"""Finds red, green, blue and NIR among a file's bands, by their names if they have any."""

import re
from collections.abc import Sequence

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from alearn.errors import ImageryError
from alearn.words import counted

COLOURS = {
    "red": {"b4", "red", "vermelho", "rojo"},
    "green": {"b3", "green", "verde"},
    "blue": {"b2", "blue", "azul"},
    "NIR": {"b8", "nir", "ivp", "irc"},
}
OTHER_BANDS = {"edge", "narrow", "swir", "shortwave", "wave", "8a", "b8a"}
"""Words that name a band close to red or NIR, which must not be mistaken for either."""

INITIALS = {"r": "red", "g": "green", "b": "blue", "n": "NIR"}

ColourAndWindow = tuple[str | None, bool]
"""A band's colour, and whether its name says window B."""


def _colour_of(name: str) -> str | None:
    """Return the colour that the name of a band or a file refers to, if any."""
    words = _words(name)
    if OTHER_BANDS & set(words):
        return None
    found = [colour for colour, spellings in COLOURS.items() if spellings & set(words)]
    return found[0] if len(found) == 1 else INITIALS.get(name.strip().lower())


def find_bands(dataset: DatasetReader, windows: int) -> list[int]:
    """Return the band numbers of red, green, blue and NIR, for each of one or two windows."""
    names = names_of(dataset)
    if has_colours(names):
        return by_name(names, windows, dataset.name)
    has_alpha = dataset.count == 4 * windows + 1 and dataset.colorinterp[-1] == ColorInterp.alpha
    if dataset.count - has_alpha != 4 * windows:
        bands = counted(dataset.count, "band")
        raise ImageryError(f"{dataset.name} has {bands}. {_advice(windows)}")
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
    named = [(_colour_of(name), "b" in _words(name)) for name in names]
    if not _has_all_colours(named, windows):
        suffixed = [_by_suffix(name) for name in names]
        named = suffixed if _has_all_colours(suffixed, windows) else named
    found = {}
    for colour in COLOURS:
        indexes = [n for n, (other, _) in enumerate(named, start=1) if other == colour]
        if len(indexes) != windows:
            raise ImageryError(
                f"{where} has {len(names)} bands ({', '.join(names)}), with {len(indexes)} named "
                f"as {colour} instead of {windows}. {_advice(windows)}"
            )
        found[colour] = sorted(indexes, key=lambda n: named[n - 1][1])
    return [found[colour][window] for window in range(windows) for colour in COLOURS]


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
    names = [name or "" for name in dataset.descriptions]
    matches = (re.fullmatch(r"(?:b|banda?|layer)?[ _.]?0*(\d+)", n, re.IGNORECASE) for n in names)
    numbers = [int(match[1]) if match else 0 for match in matches]
    is_numbered = numbers in (list(range(1, len(names) + 1)), [1, 2, 3, 4] * 2)
    return [""] * len(names) if is_numbered else names


def _words(name: str) -> list[str]:
    """Split a name into words in one spelling: "Band 04" is b4, and "Near-Infrared" is nir."""
    text = re.sub(r"(?<![a-z0-9])(?:banda?[ _.-]?|b)0?(\d)", r"b\1", name.lower())
    text = re.sub(r"near.?infra.?red|infra(?:vermelho|rrojo)", "nir", text)
    return re.findall(r"[a-z0-9]+", text)


def _advice(windows: int) -> str:
    if windows == 2:
        return (
            "A stack needs 8: R, G, B and NIR of window A, then of window B, or bands named B04, "
            "B03, B02 and B08 twice. Say which they are with --bands, or give separate "
            "windows as --window-a and --window-b."
        )
    return (
        "A window needs 4: R, G, B and NIR, or bands named B04, B03, B02 and B08. Say which they "
        "are with --bands. Give a folder if each band is a file, and a stack as a plain path."
    )
