"""Wording that messages share."""

from collections.abc import Iterable

LISTED = 12


def counted(number: int, noun: str) -> str:
    """A number with its noun, which must take an s in the plural: 1 chip, 1,200 chips."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def chip_list(ids: Iterable[int]) -> str:
    """Chips by their number and the first of their ids: 3 chips (4, 8, 15)."""
    ordered = sorted(ids)
    shown = ", ".join(map(str, ordered[:LISTED]))
    more = ", ..." if len(ordered) > LISTED else ""
    return counted(len(ordered), "chip") + (f" ({shown}{more})" if ordered else "")


def roughly(seconds: float) -> str:
    """An estimate, no more exact than it can be: 1 minute, 25 minutes, 3.5 hours."""
    minutes = max(round(seconds / 60), 1)
    return counted(minutes, "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 360 else f"{seconds / 60:.1f} minutes"
