"""Finds the dates in a file's name that keep such names from sorting by time."""

import re
from datetime import UTC, datetime

_MONTHS = (
    "jan(?:uary?|vier)?",
    "feb(?:ruary?)?",
    "mar(?:ch|s|z)?|m(?:ä|ae)rz",
    "apr(?:il)?|avril",
    "ma[yi]",
    "jun[ei]?|juin",
    "jul[yi]?|juillet",
    "aug(?:ust)?",
    "sep(?:t|tember|tembre)?",
    "o[ck]t(?:ober|obre)?",
    "nov(?:ember|embre)?",
    "de[cz](?:ember|embre)?",
)
"""In English, German and French, from January on."""
_WORD_START = r"(?:(?<![^\W\d_])|(?<=[a-z])(?=[A-Z][a-z]))"
_YEAR, _MONTH, _DAY, _GAP = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", "[-_./ ]"
_YEAR_FIRST = rf"(?<!\d){_YEAR}(?:{_GAP}?(?P<month>{_MONTH})(?:{_DAY}\d*)?|{_GAP}\d\d?)(?!\d)"
_YEAR_LAST = (
    rf"(?<!\d)(?:(?:\d\d?{_GAP}\d\d?|{_MONTH}){_GAP}{_YEAR}(?!{_GAP}{_MONTH}{_GAP}{_DAY})"
    rf"|(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}?){_YEAR}(?:\d{{4}}|\d{{6}})?|{_DAY}{_GAP}{_DAY}{_GAP}\d\d)(?!\d)"
    rf"|{_WORD_START}(?i:q|k?w|wk|week){_GAP}?\d\d?{_GAP}{_YEAR}(?!\d)"
)
_SIX_DIGITS = rf"(?<!\d)(?:{_DAY}{_MONTH}|{_MONTH}{_DAY})\d\d(?!\d)"


def unsortable_date(name: str) -> str | None:
    """Find a date in a file's name that starts with the day or the month, such as 31-01-2026.

    It does not count if a date that starts with the year comes before it, since that one decides the order.
    """
    sorts = re.search(_YEAR_FIRST, name)
    found = [*re.finditer(_YEAR_LAST, name), *filter(_ends_in_a_year, re.finditer(_SIX_DIGITS, name))]
    for number, spellings in enumerate(_MONTHS, 1):
        # Beside a date of another month, it is just a word, as in may_corp_20260102.
        if not (sorts and sorts["month"] and int(sorts["month"]) != number):
            found += re.finditer(rf"{_WORD_START}(?i:{spellings})(?![a-z])", name)
    first = min(found, key=re.Match.start, default=None)
    return first[0] if first and (not sorts or first.start() < sorts.start()) else None


def _ends_in_a_year(digits: re.Match[str]) -> bool:
    """Whether six digits are a date with the year last: they end in a recent year, and do not start with one."""
    this_year = datetime.now(UTC).year % 100
    recent = range(this_year - 5, this_year + 2)
    return int(digits[0][4:]) in recent and int(digits[0][:2]) not in recent
