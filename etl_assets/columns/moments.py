"""The spellings of dates and timestamps. Day and month are never guessed."""

import datetime as dt
import re
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import polars as pl

from etl_assets.columns import unix_times
from etl_assets.columns.attempts import Attempt, first_of, only_if, where
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.patterns import Pattern, parse
from etl_assets.core.dtypes import LOCAL, TIMESTAMP

_ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?"
_DAYS = {
    "[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}": "%Y-%m-%d",
    "[0-9]{4}-W[0-9]{2}-[1-7]": "%G-W%V-%u",
    "[0-9]{8}": "%Y%m%d",
    "[0-9]{1,2}-[A-Za-z]{3,9}-[0-9]{4}": "%d-%B-%Y",
    "[0-9]{4}-[A-Za-z]{3,9}-[0-9]{1,2}": "%Y-%B-%d",
    "[A-Za-z]{3,9}-[0-9]{1,2}-[0-9]{4}": "%B-%d-%Y",
}
_DAY_AND_TIME = (
    r"(?i)^(?<day>.+?)(?:(?:T|,?\s+)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<zone_hour>[01][0-9])(?::?(?<zone_minute>[0-5][0-9]))?)?)?$"
)
_SERIALS = {"excel": (dt.date(1899, 12, 30), 61), "excel_1904": (dt.date(1904, 1, 1), 1)}
"""Each date system's day 0, and the first day that is taken. Excel counts a 29 February 1900 that never was."""
_COUNTS = (*_SERIALS, *unix_times.FORMATS)
"""The formats that are no patterns."""
_TWO_DIGITS = "%[-_0]?[demy]"
_ISO_WITH_TIME = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%z")


def check_formats(column: Column) -> None:
    """Raises ValueError for a `format` or a `from_year` that could never apply."""
    for name in column.format:
        if name not in _COUNTS and (fault := Pattern.of(name).fault()):
            raise ValueError(f'"format" has "{name}", which cannot be used: {fault}')
    if len(counts := [name for name in _COUNTS if name in column.format]) > 1 and counts[-1] in unix_times.FORMATS:
        raise ValueError(f'"format" has {" and ".join(counts)}, and a number could be either. Keep one.')
    for one, other in combinations(column.format, 2):
        if re.split(_TWO_DIGITS, one) == re.split(_TWO_DIGITS, other) and _fields(one) != _fields(other):
            raise ValueError(f'"format" has "{one}" and "{other}", and a date could be either. Keep one.')
    if column.from_year and not any(pattern.has_short_year for pattern in patterns_of(column)):
        raise ValueError('"from_year" is for a "format" with %y, and this column has none.')


def _fields(pattern: str) -> str:
    return "".join(code[-1] for code in re.findall(_TWO_DIGITS, pattern)).replace("e", "d")


def for_typed(column: Column) -> Column:
    """The column as it reads dates and times that their file had typed, which readers spell in ISO 8601."""
    drops_time = column.type == "date" and any(pattern.has_time for pattern in patterns_of(column))
    return column.model_copy(update={"format": _ISO_WITH_TIME if drops_time else ()})


def from_1904(column: Column) -> Column:
    """The column as it reads a workbook whose serial numbers count from 1904."""
    return column.model_copy(update={"format": tuple("excel_1904" if f == "excel" else f for f in column.format)})


def patterns_of(column: Column, language: str | None = None) -> list[Pattern]:
    return [Pattern.of(name, language) for name in column.format if name not in _COUNTS]


def attempts(column: Column, spelling: Spelling) -> Iterator[Attempt]:
    """The ways to read a date or a timestamp, in order: the declared formats, ISO 8601, and other clear spellings."""
    finish = partial(_finish, column=column, zone=spelling.timezone)
    for name in column.format:
        if name in _SERIALS:
            # Beside a packed format, a longer number is a packed date that has lost a digit.
            digits = 5 if any(pattern.is_packed for pattern in patterns_of(column)) else 7
            serial = partial(_by_serial, system=name, column=column, zone=spelling.timezone)
            yield only_if(f"[0-9]{{1,{digits}}}(?:[.,][0-9]+)?", serial)
        elif name in unix_times.FORMATS:
            yield partial(_by_unix_time, name=name, column=column, zone=spelling.timezone)
        else:
            pattern = Pattern.of(name, spelling.language)
            yield partial(_by_pattern, pattern=pattern, column=column, zone=spelling.timezone)
    if column.type == "date":
        yield lambda text: finish(_iso_days(text))
    for joint in "T ":
        yield only_if(
            f"{_ISO_DAY}{joint}{_ISO_TIME}",
            lambda text, joint=joint: finish(parse(text, f"%Y-%m-%d{joint}%H:%M:%S%.f", LOCAL)),  # type: ignore[misc]
        )
    if column.type == "timestamp":
        yield only_if(
            f"{_ISO_DAY}[T ]{_ISO_TIME}(?:Z|[+-][0-9]{{2}}:[0-9]{{2}})",
            lambda text: finish(parse(text.str.replace(" ", "T", literal=True), "%Y-%m-%dT%H:%M:%S%.f%#z", TIMESTAMP)),
        )
    yield partial(_in_parts, column=column, zone=spelling.timezone, language=spelling.language)


def _by_pattern(text: pl.Series, pattern: Pattern, column: Column, zone: str) -> pl.Series:
    """Read by a strftime pattern. In a date column, the day is taken as written, whatever time follows it."""
    if column.type == "date":
        return _finish(pattern.days(text, column.from_year), column, zone)
    return _finish(pattern.times(text, column.from_year, zone), column, zone)


def _by_unix_time(text: pl.Series, name: str, column: Column, zone: str) -> pl.Series:
    values = unix_times.days(text, name, zone) if column.type == "date" else unix_times.instants(text, name)
    return _finish(values, column, zone)


def _iso_days(text: pl.Series) -> pl.Series:
    """Read days such as 2026-01-31.

    Polars' %Y also takes two digits, so the texts are checked, but only if a year before 1000 came out.
    """
    days = parse(text, "%Y-%m-%d", pl.Date())
    if days.null_count() == len(days) or _ordinal(days, "min") >= dt.date(1000, 1, 1).toordinal():
        return days
    return where(text.str.contains("^[0-9]{4}"), days)


def _by_serial(text: pl.Series, system: str, column: Column, zone: str) -> pl.Series:
    start, first = _SERIALS[system]
    days = text.str.replace(",", ".", literal=True).cast(pl.Float64)
    milliseconds = (where(days >= first, days) * 86_400_000).round().cast(pl.Int64)
    local = pl.select(pl.lit(start).cast(LOCAL) + pl.duration(milliseconds=pl.lit(milliseconds)))
    return _finish(local.to_series(), column, zone)


def _finish(values: pl.Series, column: Column, zone: str) -> pl.Series:
    """From days, local times or instants to the column's type."""
    if values.null_count() == len(values):
        return values.cast(pl.Null).cast(column.dtype)
    if column.type == "date":
        days = values.cast(pl.Date)
        return _in_range(values if values.dtype == pl.Date else where(days.cast(values.dtype) == values, days))
    if values.dtype != TIMESTAMP:
        local = values.cast(LOCAL).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        values = local.dt.convert_time_zone("UTC")
    return _in_range(values)


def _in_range(values: pl.Series) -> pl.Series:
    """Null each value outside the years 1 to 9999, since Python and other programs know no others."""
    days = values.cast(pl.Date)
    if days.null_count() == len(days) or 1 <= _ordinal(days, "min") <= _ordinal(days, "max") <= dt.date.max.toordinal():
        return values
    return where(days.dt.year().is_between(1, 9999), values)


def _ordinal(days: pl.Series, end: str) -> int:
    return int(getattr(days.to_physical(), end)()) + dt.date(1970, 1, 1).toordinal()


def _in_parts(text: pl.Series, column: Column, zone: str, language: str | None) -> pl.Series:
    """Read the day and the time apart, each in any known or declared spelling."""
    spaced = text.str.replace(r"([0-9]T[0-9]{2})(Z|[+-].*)?$", "${1}00${2}")
    spaced = spaced.str.replace(r"([0-9]T[0-9]{2})([0-9]{2})([0-9]{2})", "${1}:${2}:${3}")
    spaced = spaced.str.replace(r"([0-9]T[0-9]{2})([0-9]{2})", "${1}:${2}")
    parts = spaced.str.extract_groups(_DAY_AND_TIME).struct.unnest()
    day = first_of(_day_attempts(column, language), parts["day"])
    if day.null_count() == len(day):
        return _finish(day, column, zone)

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    afternoon = (pl.col("half").str.to_lowercase() == "pm").cast(pl.Int64) * 12
    hour = (
        pl.when(pl.col("half").is_null() & (number("hour") < 24))
        .then(number("hour"))
        .when(number("hour").is_between(1, 12))
        .then(number("hour") % 12 + afternoon)
    )
    micro = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    clock = pl.duration(hours=hour, minutes=number("minute"), seconds=number("second"), microseconds=micro)
    ahead = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    local = pl.lit(day).cast(LOCAL) + clock
    times = parts.select(local=local, instant=(local - pl.duration(minutes=ahead)).dt.replace_time_zone("UTC"))
    here = _finish(times["local"], column, zone)
    if column.type == "date":
        return here
    return _finish(times["instant"], column, zone).zip_with(parts["zone"].is_not_null(), here)


def _day_attempts(column: Column, language: str | None) -> Iterator[Attempt]:
    for pattern in patterns_of(column, language):
        if not pattern.has_time:
            yield partial(pattern.days, from_year=column.from_year)
    yield partial(_known_day, language=language)


def _known_day(text: pl.Series, language: str | None) -> pl.Series:
    words = text.str.replace(r"(?i)([0-9])(?:st|nd|rd|th)\b", "${1}").str.replace(r"(?i)\bsept\b", "sep")
    spellings = (
        partial(Pattern.of(pattern, language).days, from_year=None)
        if language and "%B" in pattern
        else only_if(shape, partial(parse, pattern=pattern, dtype=pl.Date()))
        for shape, pattern in _DAYS.items()
    )
    return first_of(spellings, words.str.replace_all(r"[\s,./-]+", "-"))
