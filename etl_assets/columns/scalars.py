"""The types of single values in a declaration: a value of a column, a time zone, a sign's mark and a position."""

import datetime as dt
import re
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator

from etl_assets.core.names import unknown


def _spelled(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | Decimal | dt.date) else value


def _known_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, sorted(available_timezones()))[:200]) from None


def _usable_mark(mark: str) -> str:
    if any(map(str.isdigit, mark)) or mark.strip() in (".", ","):
        raise ValueError("a mark cannot be a part of a number. Write a word or a sign, such as DR.")
    return mark.strip()


def parse_span(at: str) -> range:
    """The positions that a text such as 3 or 2-9 names, counted from 0."""
    found = re.fullmatch(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?", at.strip())
    span = range(int(found[1]) - 1, int(found[2] or found[1])) if found else range(0)
    if not span or span.start < 0:
        raise ValueError("write a position such as 3, or the first and last character, such as 2-9. Both count from 1.")
    return span


Spelled = Annotated[str, BeforeValidator(_spelled)]
"""A value in a declaration. It is kept as text and converted like a value in a file."""

Zone = Annotated[str, AfterValidator(_known_zone)]

Mark = Annotated[str, AfterValidator(_usable_mark)]
"""What stands before or after a number to give its sign. The empty one is for numbers that have no other."""
