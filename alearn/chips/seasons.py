"""When the two windows lie: one as crops are sown, and one as they are harvested."""

import re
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
    if not first <= year < 2100:
        raise ImageryError(f"There is no imagery of the year {year}. Give one from {first} on.")


def windows(latitude: float, year: int) -> list[Period]:
    def day(month: int, number: int) -> date:
        return date(year + (month - 1) // 12, (month - 1) % 12 + 1, number)

    season = next(dates for south, dates in SEASONS.items() if latitude >= south)
    return [(day(*start), day(*end)) for start, end in season]


def period(text: str) -> Period:
    try:
        start, end = map(date.fromisoformat, re.split(r"\s*(?:/|,|\.\.)\s*", text.strip()))
    except ValueError:
        start = date.max
        end = date.min
    if start > end:
        raise ImageryError(f"{text!r} is no period. Write its dates as 2023-10-01/2023-12-31.")
    return start, end
