"""How a column's dates are written, in words for the sender."""

from etl_assets.columns.column import Column
from etl_assets.columns.patterns import Pattern

_COUNTS = {
    "excel": "a spreadsheet's number for the day",
    "excel_1904": "a spreadsheet's number for the day, counted from 1904",
    "unix": "the seconds since 1970",
    "unix_ms": "the milliseconds since 1970",
}
_PARTS = {
    **dict.fromkeys("de", ("DD", "day")),
    **dict.fromkeys("bh", ("MMM", "month's short name")),
    **dict.fromkeys("Hk", ("hh", "hour")),
    **dict.fromkeys("Il", ("hh", "hour up to 12")),
    **dict.fromkeys("pP", ("AM", "AM or PM")),
    "m": ("MM", "month"),
    "B": ("MMMM", "month's name"),
    "Y": ("YYYY", "year"),
    "y": ("YY", "year in two digits"),
    "j": ("DDD", "day of the year"),
    "M": ("mm", "minute"),
    "S": ("ss", "second"),
    "f": (".fff", "fraction"),
    "z": ("+hhmm", "offset from UTC"),
    "Z": ("ZONE", "time zone"),
}


def form_of(column: Column) -> str | None:
    """By its first format. None for one with a rare part, such as a week's number, which the example has to show."""
    name = column.format[0] if column.format else "%F" if column.type == "date" else "%F %T"
    if name in _COUNTS:
        return _COUNTS[name]
    letters, words = "", []
    for token in Pattern.of(name).tokens:
        if not token.startswith("%"):
            letters += token
        elif part := _PARTS.get(token[-1]):
            letters += part[0]
            words.append(part[1])
        else:
            return None
    return f"{letters} ({', '.join(words)})"
