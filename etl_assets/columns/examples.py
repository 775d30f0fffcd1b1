"""Examples of a good value, made from a column's declaration alone, and each held against its checks."""

import datetime as dt
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import MOMENTS, NUMBERS, Column, Spelling
from etl_assets.columns.convert import convert, declared_values
from etl_assets.columns.matching_text import text_matching

_MOMENT = dt.datetime(2026, 1, 31, 14, 30, tzinfo=dt.UTC)
"""Its day cannot be taken for a month."""
_NUMBERS = ("1234.5", "12.5", "1", "0.5", "0", "-12.5", "123456.5")
_OTHERS = {"boolean": ("yes", "no"), "json": ('{"a": 1}',)}


@lru_cache(256)
def good_values(name: str, column: Column, spelling: Spelling) -> tuple[pl.Series, pl.DataFrame]:
    """Texts that the column accepts, the most telling first, and their values. Free text has no example."""
    text = pl.Series(name, list(_candidates(column, spelling)), pl.String)
    values, findings = Checks({name: column}, spelling).apply(text.to_frame())
    # A text under `nulls` is accepted too, as a blank or as the default.
    good = passing(len(text), findings) & values[name].is_not_null() & ~text.is_in(spelling.nulls)
    return text.filter(good), values.filter(good)


def as_the_sender_writes(declared: str, column: Column, spelling: Spelling) -> str:
    """A value of the pipeline, such as `max`, in a spelling that the column would accept from a file."""
    value = declared_values("limit", [declared], column, spelling)
    if column.type in MOMENTS:
        texts = _moments(_timed(value[0], spelling), column, spelling)
    elif column.implied_point or column.marks:
        texts = _numbers(Decimal(str(value[0])), column, spelling)
    else:
        return declared.replace(".", spelling.decimal_mark) if column.type in NUMBERS else declared
    return next(
        (text for text in texts if convert(pl.Series([text]), column, spelling).values[0] == value[0]), declared
    )


def _timed(value: dt.date, spelling: Spelling) -> dt.datetime:
    return (
        value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time(), ZoneInfo(spelling.timezone))
    )


def _telling_days(bound: dt.datetime) -> Iterator[dt.datetime]:
    """The bound and the days around it, if they cannot be taken for a month."""
    for days in sorted(range(-12, 13), key=abs):
        with suppress(OverflowError):
            if (moment := bound + dt.timedelta(days)).day > 12:
                yield moment


def _candidates(column: Column, spelling: Spelling) -> Iterator[str]:
    declared = [*(column.one_of or ()), *filter(None, (column.min, column.max))]
    if column.type in NUMBERS:
        for number in map(Decimal, _NUMBERS):
            yield from _numbers(number, column, spelling)
        for value in declared_values("example", declared, column, spelling).drop_nulls():
            yield from _numbers(Decimal(str(value)), column, spelling)
    elif column.type in MOMENTS:
        bounds = [_timed(one, spelling) for one in declared_values("example", declared, column, spelling).drop_nulls()]
        near = [day for bound in bounds for day in _telling_days(bound)]
        for moment in (_MOMENT.replace(tzinfo=ZoneInfo(spelling.timezone)), *near, *bounds):
            yield from _moments(moment, column, spelling)
    else:
        yield from (*declared, *_OTHERS.get(column.type, ()))
    if column.matches and (text := text_matching(column.matches)):
        yield text


def _numbers(number: Decimal, column: Column, spelling: Spelling) -> Iterator[str]:
    scale = {"integer": 0, "decimal": column.scale}.get(column.type)
    digits = f"{abs(number):f}" if scale is None else f"{abs(number):.{scale}f}"
    digits = digits.replace(".", "" if column.implied_point else spelling.decimal_mark)
    yield from (f"{digits} {mark}".strip() for mark in (column.minus if number < 0 else column.plus))
    yield f"-{digits}" if number < 0 else digits


def _moments(moment: dt.datetime, column: Column, spelling: Spelling) -> Iterator[str]:
    try:
        moment = moment.astimezone(ZoneInfo(spelling.timezone))
    except OverflowError:  # A bound in the year 9999 can lie past it in this zone.
        return
    in_utc = dt.datetime.combine(moment.date(), dt.time(), dt.UTC) if column.type == "date" else moment
    counts = {
        "excel": (moment.date() - dt.date(1899, 12, 30)).days,
        "excel_1904": (moment.date() - dt.date(1904, 1, 1)).days,
        "unix": int(in_utc.timestamp()),
        "unix_ms": int(in_utc.timestamp()) * 1000,
    }
    for name in column.format:
        with suppress(pl.exceptions.PolarsError):  # Some patterns can be read and not written.
            yield str(counts[name]) if name in counts else pl.Series([moment]).dt.to_string(name).item()
    yield moment.date().isoformat() if column.type == "date" else moment.replace(tzinfo=None).isoformat(" ")
