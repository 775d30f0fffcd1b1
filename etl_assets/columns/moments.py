"""The spellings of dates and timestamps. Day and month are never guessed."""

import datetime as dt
import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from etl_assets.columns.attempts import Attempt, first_of, only_if, where
from etl_assets.columns.column import Column, Spelling
from etl_assets.core.dtypes import TIMESTAMP

_LOCAL = pl.Datetime("us")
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
_HAS_TIME = re.compile(r"%[-_0]?[HIklTRrXcs+]")


def attempts(column: Column, spelling: Spelling) -> Iterator[Attempt]:
    finish = partial(_finish, column=column, zone=spelling.timezone)
    for pattern in column.format:
        if pattern == "excel":
            yield only_if("[0-9]{1,7}(?:[.,][0-9]+)?", lambda text: finish(_from_serial(text)))
        else:
            for chrono in _in_chrono(pattern):
                yield partial(_by_format, pattern=chrono, column=column, zone=spelling.timezone)
    if column.type == "date":
        yield partial(_by_format, pattern="%Y-%m-%d", column=column, zone=spelling.timezone)
    for joint in "T ":
        yield only_if(
            f"{_ISO_DAY}{joint}{_ISO_TIME}",
            lambda text, joint=joint: finish(_parse(text, f"%Y-%m-%d{joint}%H:%M:%S%.f", _LOCAL)),  # type: ignore[misc]
        )
    if column.type == "timestamp":
        yield only_if(
            f"{_ISO_DAY}[T ]{_ISO_TIME}(?:Z|[+-][0-9]{{2}}:[0-9]{{2}})",
            lambda text: finish(_parse(text.str.replace(" ", "T", literal=True), "%Y-%m-%dT%H:%M:%S%.f%#z", TIMESTAMP)),
        )
    yield partial(_in_parts, column=column, zone=spelling.timezone)


def explain(text: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """Why each of these texts is not a value of the column."""
    readable = pl.repeat(False, len(text), eager=True)
    if column.type == "date" or spelling.timezone != "UTC":
        lenient = attempts(column.model_copy(update={"type": "timestamp"}), Spelling())
        readable = first_of(lenient, text).is_not_null()
    almost = (
        'has a time of day, which a date would lose. Declare the column as "timestamp".'
        if column.type == "date"
        else f"a clock change in {spelling.timezone} repeats or skips this local time. It needs its UTC offset."
    )
    unspelled = (
        f"not a valid {column.type} in the format {' or '.join(column.format)}."
        if column.format
        else f'not a valid {column.type} in a known spelling. If it is one, give its "format", such as %d/%m/%Y.'
    )
    beyond = readable & text.str.contains("9999|0001") & (column.type == "timestamp")
    outside = 'in UTC it lies outside the years 1 to 9999. If it stands for "none", list it under "nulls".'
    reason = pl.when(beyond).then(pl.lit(outside)).when(readable).then(pl.lit(almost)).otherwise(pl.lit(unspelled))
    return pl.select(reason).to_series()


def _in_chrono(pattern: str) -> list[str]:
    """To Polars' parser, a bare %f counts nanoseconds, and %z takes no Z."""
    pattern = pattern.replace(".%f", "%.f").replace("%z", "%#z")
    return [pattern.replace("%f", f"%{digits}f") for digits in (3, 6, 9)] if "%f" in pattern else [pattern]


def _parse(text: pl.Series, pattern: str, dtype: pl.DataType) -> pl.Series:
    if text.null_count() == len(text):
        return text.cast(pl.Null).cast(dtype)
    return text.str.strptime(dtype, pattern, strict=False)  # type: ignore[arg-type]


def _by_format(text: pl.Series, pattern: str, column: Column, zone: str) -> pl.Series:
    """A date column whose format has a time asks for the day as written."""
    has_offset = re.search("%[:#]?z|%[s+]", pattern)
    if not _HAS_TIME.search(pattern):
        values = _parse(text, pattern, pl.Date())
    elif column.type == "date":
        values = _parse(text, pattern, pl.Date() if "%#z" in pattern else _LOCAL).cast(pl.Date)
    else:
        values = _parse(text, pattern, TIMESTAMP if has_offset else _LOCAL)
    return _finish(_full_years(values, text), column, zone)


def _full_years(values: pl.Series, text: pl.Series) -> pl.Series:
    """%Y also takes two digits, and would read 04/05/31 as the year 31."""
    if values.null_count() == len(values) or _ordinal(values.cast(pl.Date), "min") >= dt.date(1000, 1, 1).toordinal():
        return values
    return where((values.dt.year() >= 1000) | text.str.contains("0[0-9]{3}"), values)


def _from_serial(text: pl.Series) -> pl.Series:
    """Excel counts a 29 February 1900 that never was, so only days after it are taken."""
    days = text.str.replace(",", ".", literal=True).cast(pl.Float64)
    milliseconds = (where(days >= 61, days) * 86_400_000).round().cast(pl.Int64)
    return pl.select(
        pl.lit(dt.date(1899, 12, 30)).cast(_LOCAL) + pl.duration(milliseconds=pl.lit(milliseconds))
    ).to_series()


def _finish(values: pl.Series, column: Column, zone: str) -> pl.Series:
    """From days, local times or instants to the column's type."""
    if values.null_count() == len(values):
        return values.cast(pl.Null).cast(column.dtype)
    if column.type == "date":
        days = values.cast(pl.Date)
        return _in_range(values if values.dtype == pl.Date else where(days.cast(values.dtype) == values, days))
    if values.dtype != TIMESTAMP:
        local = values.cast(_LOCAL).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        values = local.dt.convert_time_zone("UTC")
    return _in_range(values)


def _in_range(values: pl.Series) -> pl.Series:
    """Other programs, Python among them, know only the years 1 to 9999."""
    days = values.cast(pl.Date)
    if days.null_count() == len(days) or 1 <= _ordinal(days, "min") <= _ordinal(days, "max") <= dt.date.max.toordinal():
        return values
    return where(days.dt.year().is_between(1, 9999), values)


def _ordinal(days: pl.Series, end: str) -> int:
    return int(getattr(days.to_physical(), end)()) + dt.date(1970, 1, 1).toordinal()


def _in_parts(text: pl.Series, column: Column, zone: str) -> pl.Series:
    """Any known or declared spelling of the day, then any spelling of the time and its offset."""
    spaced = text.str.replace(r"([0-9]T[0-9]{2})(Z|[+-].*)?$", "${1}00${2}")
    spaced = spaced.str.replace(r"([0-9]T[0-9]{2})([0-9]{2})([0-9]{2})", "${1}:${2}:${3}")
    spaced = spaced.str.replace(r"([0-9]T[0-9]{2})([0-9]{2})", "${1}:${2}")
    parts = spaced.str.extract_groups(_DAY_AND_TIME).struct.unnest()
    day = first_of(_day_attempts(column), parts["day"])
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
    local = pl.lit(day).cast(_LOCAL) + clock
    times = parts.select(local=local, instant=(local - pl.duration(minutes=ahead)).dt.replace_time_zone("UTC"))
    here = _finish(times["local"], column, zone)
    if column.type == "date":
        return here
    return _finish(times["instant"], column, zone).zip_with(parts["zone"].is_not_null(), here)


def _day_attempts(column: Column) -> Iterator[Attempt]:
    for pattern in column.format:
        if pattern != "excel" and not _HAS_TIME.search(pattern):
            yield partial(_by_format, pattern=pattern, column=Column(type="date"), zone="UTC")
    yield _known_day


def _known_day(text: pl.Series) -> pl.Series:
    words = text.str.replace(r"(?i)([0-9])(?:st|nd|rd|th)\b", "${1}").str.replace(r"(?i)\bsept\b", "sep")
    spellings = (only_if(shape, partial(_parse, pattern=pattern, dtype=pl.Date())) for shape, pattern in _DAYS.items())
    return first_of(spellings, words.str.replace_all(r"[\s,./-]+", "-"))
