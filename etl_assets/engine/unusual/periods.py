"""Where a batch stands in its feed's calendar. Only its name tells, since in a backfill arrival times mean nothing."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache

from etl_assets.core.names import stem

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./ ]?)(\d\d)\2(\d\d)")
_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,9})\D*$")
_SATURDAY = 5


@dataclass(frozen=True)
class Period:
    """The day or the number that a batch is for, as far as its name tells."""

    number: int | None = None
    """It grows by one a day, if the feed is daily: the date's ordinal, or else the last number in the name."""
    in_month: tuple[int, ...] = ()
    """The day, counted from 0 in days and in working days, from the month's start and from its end. -1 is no count."""
    weekend: bool = False
    series: tuple[str, ...] = ()
    """What the names of one sender's batches share: the name without its date or last number, and without any digit."""

    def days_from(self, other: "Period") -> int:
        """The number of days between two batches, or 0 if it is not known."""
        return 0 if self.number is None or other.number is None else abs(self.number - other.number)


@lru_cache(1024)
def period_of(batch: str) -> Period:
    name, letters = stem(batch), re.sub(r"\d+", "", batch)
    for year, _, month, day in _DATE.findall(batch):
        with suppress(ValueError):
            return replace(_on(date(int(year), int(month), int(day))), series=(_DATE.sub("", batch), letters))
    found = _LAST_NUMBER.search(name)
    return Period(int(found[1]) if found else None, series=(_LAST_NUMBER.sub("", name), letters))


def _on(day: date) -> Period:
    first, length = calendar.monthrange(day.year, day.month)
    working = [(first + earlier) % 7 < _SATURDAY for earlier in range(length)]
    before, after, weekend = sum(working[: day.day - 1]), sum(working[day.day :]), day.weekday() >= _SATURDAY
    in_working_days = (-1, -1) if weekend else (before, after)
    return Period(day.toordinal(), (day.day - 1, length - day.day, *in_working_days), weekend)
