"""Values that their format has typed become the text that the declared columns read."""

import datetime as dt
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from etl_assets.columns.attempts import unread, where
from etl_assets.columns.column import NUMBERS, Column, Known
from etl_assets.core.dtypes import TIMESTAMP, as_json, as_text
from etl_assets.core.frames import from_pandas, from_users
from etl_assets.core.names import LINE, PLACE, fold
from etl_assets.core.problems import NO_PROBLEMS, problems
from etl_assets.formats import binary
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.headers import lacking, match, wanted_headers
from etl_assets.formats.text import nulls, numbered

_CALENDAR_DAYS = 90_000_000
"""Polars can spell no date much further from 1970. Some writers mean infinity by such a date."""
_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


class Retyped(NamedTuple):
    """The columns, by dotted path, that have another type in the frame than in the file, since Polars lacks theirs."""

    numbers: set[str]
    """Decimals of many digits, as text."""
    offsets: dict[str, dt.timedelta]
    """Timestamps at a fixed offset, in UTC."""


def frame_chunk(
    frame: pl.DataFrame, first_line: int, layout: Layout, info: FileInfo, retyped: Retyped | None = None
) -> Chunk:
    """A typed frame as a chunk whose lines count from `first_line`."""
    columns = [*frame, *_nested(frame, layout)]
    names = [column.name for column in columns]
    places = match(names, layout)
    if any(at is None and not layout.columns[name].optional for name, at in places.declared.items()):
        raise lacking("the columns lack", names, layout)
    others = {name: at for name, at in places.others.items() if at < frame.width}
    info.others[:] = others
    lines = numbered(first_line, frame.height).alias(LINE)

    def records(lines: pl.Series) -> pl.Series:
        chosen = pl.DataFrame([_shown(column) for column in frame[lines - first_line]])
        return chosen.to_struct().struct.json_encode()

    rows, faults, typed = [lines], [], {}
    for name, at in (places.declared | (others if layout.keep_others else {})).items():
        given = nulls(frame.height) if at is None else columns[at]
        column = layout.columns.get(name)
        if column and at is not None:
            info.note_header(name, names[at])
        values, reason = _usable(given, "UTC" if column else layout.spelling.timezone)
        if values.null_count() > given.null_count():
            lost = unread(given, values)
            shown, at_fault = _shown(given.gather(lost)), lines.gather(lost)
            value = as_text(pl.lit(shown), shown.dtype)
            faults.append(
                problems(at_fault.to_frame(), "type", reason, column=name, value=value, record=records(at_fault))
            )
        if column and column.format and values.dtype in (pl.Date, pl.Datetime):
            typed[name] = lines
        rows.append((_text(values, column, layout, retyped or Retyped(set(), {})) if column else values).alias(name))
    if not faults:
        return Chunk(pl.DataFrame(rows), records, NO_PROBLEMS, Known(typed=typed))
    found = pl.concat(faults).unique("line", keep="first").sort("line")
    return Chunk(pl.DataFrame(rows).filter(~lines.is_in(found["line"].implode())), records, found, Known(typed=typed))


def users_chunk(frame: Any, layout: Layout) -> Chunk:
    """A pandas or Polars frame, whose times mean what they would in Parquet. Bytes are text if declared, or hex."""
    given = (frame if isinstance(frame, pl.DataFrame) else from_pandas(frame)).drop(PLACE, strict=False)
    declared = wanted_headers(layout)
    hashes = [each for each in given.select(pl.col(pl.Binary)) if fold(each.name) not in declared]
    rows = from_users(given).with_columns(*given.select(cs.datetime()), *(each.bin.encode("hex") for each in hashes))
    return frame_chunk(rows, 1, layout, FileInfo())


def with_mark(numbers: pl.Series, column: Column, layout: Layout) -> pl.Series:
    """Numbers written with a point, as a number column expects them."""
    if layout.decimal_mark == "." or column.type not in NUMBERS:
        return numbers
    return numbers.str.replace(".", layout.decimal_mark, literal=True)


def float_text(numbers: pl.Series) -> pl.Series:
    """The shortest text that gives each float back. A whole number has no point, since it is often a code."""
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _nested(frame: pl.DataFrame, layout: Layout) -> list[pl.Series]:
    """The fields of structs and the entries of maps on the way to a declared dotted path."""
    paths = [header for name, column in layout.columns.items() for header in column.headers(name)]
    found: list[pl.Series] = []
    for column in (each for each in frame if isinstance(each.dtype, pl.Struct | pl.Map)):
        inner = [path[len(column.name) + 1 :] for path in paths if fold(path).startswith(f"{fold(column.name)}.")]
        if inner:
            fields = pl.DataFrame([each.alias(f"{column.name}.{each.name}") for each in _fields(column, inner)])
            found += [*fields, *_nested(fields, layout)]
    return found


def _fields(column: pl.Series, paths: list[str]) -> list[pl.Series]:
    if not isinstance(column.dtype, pl.Map):
        return column.struct.unnest().get_columns()
    keys = [path.partition(".")[0] for path in paths] if column.dtype.value.is_nested() else paths
    return [column.map.get(key).alias(key) for key in dict.fromkeys(keys)]


def _text(values: pl.Series, column: Column, layout: Layout, retyped: Retyped) -> pl.Series:
    if values.dtype == pl.String:
        return with_mark(values, column, layout) if values.name in retyped.numbers else values
    if values.dtype.is_numeric():
        values = values.fill_nan(None) if values.dtype.is_float() and column.type not in NUMBERS else values
        return with_mark(float_text(values) if values.dtype.is_float() else values.cast(pl.String), column, layout)
    value, dtype = pl.first(), values.dtype
    if offset := retyped.offsets.get(values.name):
        local = as_text(value.dt.replace_time_zone(None) + offset, pl.Datetime())
        value, dtype = local + dt.time(tzinfo=dt.timezone(offset)).isoformat().removeprefix("00:00:00"), pl.String()
    return values.to_frame("value").select((as_json if column.type == "json" else as_text)(value, dtype)).to_series()


def _usable(values: pl.Series, zone: str) -> tuple[pl.Series, str]:
    """The values that rows can hold, and why any other became null. Times without a zone are taken to be in `zone`."""
    if values.dtype == pl.Object:
        return pl.Series(values.name, [None if value is None else str(value) for value in values], pl.String), ""
    if values.dtype == pl.Binary:  # Among rows, that type stands for JSON.
        return _decoded(values), f"the bytes are not UTF-8 text. {binary.CURE}"
    if values.dtype not in (pl.Date, pl.Datetime):
        return values, ""
    per_day = _PER_DAY[values.dtype.time_unit] if isinstance(values.dtype, pl.Datetime) else 1
    values = where((values.to_physical() // per_day).is_between(-_CALENDAR_DAYS, _CALENDAR_DAYS), values)
    if zone == "UTC" or not isinstance(values.dtype, pl.Datetime) or values.dtype.time_zone:
        return values, "the date is outside the calendar."
    instants = values.dt.cast_time_unit("us").dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    instants = instants.cast(TIMESTAMP)
    return where(instants.cast(pl.Date).is_between(dt.date.min, dt.date.max), instants), (
        f"a clock change in {zone} repeats or skips this local time, or in UTC it lies outside the years 1 to 9999. "
        'If it stands for "none", declare the column and list it under "nulls".'
    )


def _decoded(values: pl.Series) -> pl.Series:
    try:
        text = values.cast(pl.String)
    except pl.exceptions.PolarsError:
        text = where(pl.Series([binary.is_utf8(value or b"") for value in values]), values).cast(pl.String)
    return where(~text.str.contains(binary.CONTROL), text)


def _shown(values: pl.Series) -> pl.Series:
    """The values in a reject."""
    usable, _ = _usable(values, "UTC")
    return usable.fill_null(values.bin.encode("hex")) if values.dtype == pl.Binary else usable
