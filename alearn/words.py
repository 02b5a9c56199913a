"""Formats the numbers, lists and durations in messages."""

import re
from collections.abc import Iterable

MAX_LISTED = 12


def counted(number: int, noun: str) -> str:
    """Return a number with a noun whose plural ends in s, as in "1 chip" or "1,200 chips"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(numbers: Iterable[int]) -> str:
    """Return the first of some numbers, in order, as in "4, 8, 15"."""
    ordered = sorted(numbers)
    return ", ".join(map(str, ordered[:MAX_LISTED])) + (", ..." if ordered[MAX_LISTED:] else "")


def chip_list(ids: Iterable[int]) -> str:
    """Return the number of chips and their first ids, as in "3 chips (4, 8, 15)"."""
    ordered = sorted(ids)
    return counted(len(ordered), "chip") + (f" ({listed(ordered)})" if ordered else "")


def rough_duration(seconds: float) -> str:
    """Return a rounded estimate of time, as in "1.5 minutes", "25 minutes" or "3.5 hours"."""
    minutes = max(round(seconds / 60), 1)
    if 60 < seconds < 300 and round(seconds / 30) % 2:
        return f"{round(seconds / 30) / 2} minutes"
    return counted(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"


def duration(seconds: float) -> str:
    """Return a time in hours, or in minutes if it is under a tenth of an hour."""
    return f"{seconds / 3600:.1f} hours" if seconds >= 360 else f"{seconds / 60:.1f} minutes"


def signed(change: float, fewest: int = 2) -> str:
    """Return a change with its sign, and with as many decimals as show that it is not 0."""
    for decimals in range(fewest, 8):
        if round(change, decimals):
            return f"{change:+.{decimals}f}"
    return f"{0:.{fewest}f}"


def percent(share: float) -> str:
    """Return a share in whole percent, which is 0% or 100% only if that is exact."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def describe_gaps(missing: float, cloudy: float) -> list[str]:
    """Return a sentence for each of these shares of some imagery, unless it is under 0.5%."""
    sentences = [
        (
            missing,
            f"{percent(missing)} of the area has no imagery in one season or both, and so no "
            "fields.",
        ),
        (cloudy, f"{percent(cloudy)} of the imagery looks cloudy, which misleads the model."),
    ]
    return [sentence[0].upper() + sentence[1:] for share, sentence in sentences if share >= 0.005]


def as_cell(text: str) -> str:
    """Return text for a CSV file, marked so that a spreadsheet does not run it as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text


def ambiguous_number(text: str) -> str | None:
    """Return why a typed number, such as 10.000, can be read in two ways, if it can."""
    if not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        return None
    decimal, whole = float(text.replace(",", ".")), text[:-4] + text[-3:]
    return f"{text} could be {decimal:g} or {whole}. Write it as one of those"
