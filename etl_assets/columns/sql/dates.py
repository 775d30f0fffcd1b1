"""Dates, times and intervals. Days and hours are those of the pipeline's time zone."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import reduce
from typing import TypeVar

import polars as pl

from etl_assets.columns.sql import arithmetic
from etl_assets.columns.sql.casts import UNIT_MICROSECONDS, instant, to, wall_clock
from etl_assets.columns.sql.program import INTERVAL, OUT_OF_CALENDAR, Program, Value, literal
from etl_assets.core.dtypes import TIMESTAMP
from etl_assets.core.names import unknown

T = TypeVar("T")
SECOND = 1_000_000
_CALENDAR_MICROSECONDS = 10_000 * 366 * UNIT_MICROSECONDS["d"]
_SHORT = {"y": "year", "yr": "year", "q": "quarter", "mo": "month", "mon": "month", "w": "week", "d": "day"}
_SHORT |= {"h": "hour", "hr": "hour", "m": "minute", "min": "minute", "s": "second", "sec": "second"}
_SHORT |= {"ms": "millisecond", "us": "microsecond"}
_UNITS = {
    "year": (12, "mo"),
    "quarter": (3, "mo"),
    "month": (1, "mo"),
    "week": (7, "d"),
    "day": (1, "d"),
    "hour": (3600 * SECOND, "us"),
    "minute": (60 * SECOND, "us"),
    "second": (SECOND, "us"),
    "millisecond": (1000, "us"),
    "microsecond": (1, "us"),
}
_AMOUNT = r"\s*([+-]?\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*"


def _seconds(time: pl.Expr, per_second: int) -> pl.Expr:
    return (time.dt.second().cast(pl.Int64) * SECOND + time.dt.microsecond()) / (SECOND / per_second)


_PARTS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "millennium": lambda t: t.dt.millennium(),
    "century": lambda t: t.dt.century(),
    "decade": lambda t: t.dt.year() // 10,
    "year": lambda t: t.dt.year(),
    "isoyear": lambda t: t.dt.iso_year(),
    "quarter": lambda t: t.dt.quarter(),
    "month": lambda t: t.dt.month(),
    **dict.fromkeys(("week", "isoweek"), lambda t: t.dt.week()),
    **dict.fromkeys(("day", "dayofmonth"), lambda t: t.dt.day()),
    **dict.fromkeys(("doy", "dayofyear"), lambda t: t.dt.ordinal_day()),
    **dict.fromkeys(("dow", "dayofweek"), lambda t: t.dt.weekday() % 7),
    "isodow": lambda t: t.dt.weekday(),
    "hour": lambda t: t.dt.hour(),
    "minute": lambda t: t.dt.minute(),
    "second": lambda t: t.dt.second(),
    "millisecond": lambda t: _seconds(t, 1000),
    "microsecond": lambda t: _seconds(t, SECOND),
    "nanosecond": lambda t: _seconds(t, SECOND) * 1000,
    "time": lambda t: t.dt.time(),
    "timezone": lambda t: (t.dt.base_utc_offset() + t.dt.dst_offset()).dt.total_seconds(),
    "epoch": lambda t: t.dt.epoch("us") / SECOND,
}


def _named(table: Mapping[str, T], name: str) -> T:
    for spelling in (name.lower(), name.lower().removesuffix("s")):
        if (full := _SHORT.get(spelling, spelling)) in table:
            return table[full]
    raise ValueError(unknown("unit", name, table))


def interval_of(p: Program, units: dict[str, Value]) -> Value:
    """An interval of these months, days and microseconds.

    Where an interval is not added to a date, a month is 30 days and a day 24 hours.
    """
    lengths = (arithmetic.multiply(p, count, literal(UNIT_MICROSECONDS[unit])) for unit, count in units.items())
    total = reduce(lambda a, b: arithmetic.add(p, a, b), lengths)
    return Value(p.let(total.expr.cast(INTERVAL)).expr, INTERVAL, units=units)


def units_of(p: Program, interval: Value) -> dict[str, Value]:
    return interval.units or {"us": p.let(interval.expr.dt.total_microseconds())}


def interval(p: Program, written: Value) -> Value:
    text = written.constant.lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise ValueError(f"'{text.strip()}' is no interval. Write it like '1 day 12 hours'.")
    units: dict[str, int] = {}
    for amount, name in re.findall(_AMOUNT, text):
        size, unit = _named(_UNITS, name)
        count = Decimal(amount) * size
        if abs(count) * UNIT_MICROSECONDS[unit] >= 2**62 or count % 1:
            raise ValueError(f"'{amount} {name}' is too long, or needs a smaller unit.")
        units[unit] = units.get(unit, 0) + int(count)
    return interval_of(p, {unit: literal(count) for unit, count in units.items()})


def shifted(p: Program, moment: Value, units: dict[str, Value]) -> Value:
    """Add an interval's units to a date or a timestamp.

    Months and days move the calendar, and then the rest is elapsed time, which turns a date into a timestamp.
    """
    for unit in filter(units.__contains__, UNIT_MICROSECONDS):
        most = _CALENDAR_MICROSECONDS // UNIT_MICROSECONDS[unit]
        count = p.guard(units[unit], ~units[unit].expr.is_between(-most, most), OUT_OF_CALENDAR).expr
        if unit == "us":
            moved = to(p, moment, TIMESTAMP).expr + pl.duration(microseconds=count)
        else:
            start = moment.expr if moment.kind == "date" else wall_clock(p, moment)
            moved = start + pl.duration(days=count) if unit == "d" else start.dt.offset_by(count.cast(pl.String) + unit)
            if moment.kind == "timestamp":
                moved = pl.when(count == 0).then(moment.expr).otherwise(instant(p, moved))
        moment = p.result(moved)
    return moment


def extract(p: Program, part: Value, moment: Value) -> pl.Expr:
    compute = _named(_PARTS, part.constant)
    if moment.kind == "interval" and compute is _PARTS["epoch"]:
        return moment.expr.dt.total_microseconds() / SECOND
    return compute(in_zone(p, moment))


def in_zone(p: Program, moment: Value) -> pl.Expr:
    if moment.kind in ("date", "time"):
        return moment.expr
    return as_moment(p, moment).expr.dt.convert_time_zone(p.zone)


def as_moment(p: Program, value: Value) -> Value:
    if value.kind not in ("date", "timestamp", "null") and not (value.kind == "text" and value.is_constant):
        raise ValueError(f"it needs a date or a timestamp, and has {value.kind}.")
    return value if value.kind == "date" else to(p, value, TIMESTAMP)


def _start_of(p: Program, size: int, unit: str, moment: Value) -> pl.Expr:
    """A wall clock for a calendar unit, and an instant for a shorter one, which a clock change can repeat."""
    local = p.let(wall_clock(p, moment)).expr
    start = local.dt.truncate("1w" if (size, unit) == _UNITS["week"] else f"{size}{unit}")
    return to(p, moment, TIMESTAMP).expr - (local - start) if unit == "us" else start


def date_trunc(p: Program, name: Value, moment: Value) -> pl.Expr:
    size, unit = _named(_UNITS, name.constant)
    start = _start_of(p, size, unit, moment)
    if unit == "us":
        return start
    return start.cast(pl.Date) if moment.kind == "date" else instant(p, start)


def date_diff(p: Program, name: Value, start: Value, end: Value) -> pl.Expr:
    """How many times a new day, month or other unit begins between two moments."""
    size, unit = _named(_UNITS, name.constant)
    a, b = (p.let(_start_of(p, size, unit, moment)).expr for moment in (start, end))
    if unit == "mo":
        return ((b.dt.year() - a.dt.year()) * 12 + b.dt.month() - a.dt.month()) // size
    return (b - a).dt.total_microseconds() // (size * UNIT_MICROSECONDS[unit])


def make_date(p: Program, *parts: Value) -> Value:
    """A date from its year, month and day.

    It goes through text, since one wrong date would fail Polars' constructor.
    """
    text = pl.format("{}-{}-{}", *(part.expr for part in parts))
    day = pl.when(parts[0].expr > 0).then(text.str.to_date("%Y-%m-%d", strict=False))
    return p.attempt(day, "there is no such date", *parts)
