"""Formats the numbers, lists and durations in messages."""

from collections.abc import Iterable

MAX_LISTED = 12


def counted(number: int, noun: str) -> str:
    """Return a number with a noun whose plural ends in s, as in "1 chip" or "1,200 chips"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def chip_list(ids: Iterable[int]) -> str:
    """Return the number of chips and their first ids, as in "3 chips (4, 8, 15)"."""
    ordered = sorted(ids)
    shown = ", ".join(map(str, ordered[:MAX_LISTED]))
    more = ", ..." if len(ordered) > MAX_LISTED else ""
    return counted(len(ordered), "chip") + (f" ({shown}{more})" if ordered else "")


def rough_duration(seconds: float) -> str:
    """Return a rounded estimate of time, as in "1.5 minutes", "25 minutes" or "3.5 hours"."""
    minutes = max(round(seconds / 60), 1)
    if 60 < seconds < 300 and round(seconds / 30) % 2:
        return f"{round(seconds / 30) / 2} minutes"
    return counted(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"


def duration(seconds: float) -> str:
    """Return a time in hours, or in minutes if it is under a tenth of an hour."""
    return f"{seconds / 3600:.1f} hours" if seconds >= 360 else f"{seconds / 60:.1f} minutes"
