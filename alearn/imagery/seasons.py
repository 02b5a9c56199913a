"""The dates of the two windows: A when crops are sown, and B when they are harvested."""

import re
from contextlib import suppress
from datetime import date

from alearn.errors import ImageryError

Period = tuple[date, date]

# North of each latitude: the months and days of window A and of window B. A month below 1 lies
# in the year before, since a southern season is named for the year of its harvest.
SEASONS = {
    35: (((4, 1), (6, 15)), ((7, 15), (9, 30))),
    0: (((5, 1), (7, 31)), ((9, 1), (11, 30))),
    -35: (((-2, 1), (0, 31)), ((2, 15), (5, 15))),
    -90: (((-2, 1), (0, 15)), ((1, 15), (3, 31))),
}


def check_year(year: int, first: int = 1980) -> None:
    """Refuse a year for which there can be no imagery."""
    if not first <= year < 2100:
        raise ImageryError(f"There is no imagery of the year {year}. Give one from {first} on.")


def windows(latitude: float, year: int) -> list[Period]:
    """Return the usual periods of windows A and B, for a latitude and a harvest year."""

    def day(month: int, number: int) -> date:
        return date(year + (month - 1) // 12, (month - 1) % 12 + 1, number)

    season = next(dates for south, dates in SEASONS.items() if latitude >= south)
    return [(day(*start), day(*end)) for start, end in season]


def period(text: str) -> Period:
    """Parse a period such as 2023-10-01/2023-12-31."""
    with suppress(ValueError):
        start, end = map(date.fromisoformat, re.split(r"\s*(?:/|,|\.\.)\s*", text.strip()))
        if start <= end:
            return start, end
    raise ImageryError(f"{text!r} is not a period. Write its dates as 2023-10-01/2023-12-31.")
