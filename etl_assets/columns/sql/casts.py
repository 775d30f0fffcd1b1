"""Conversions between types, whether CAST asks for one or two operands must agree."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from etl_assets.columns.column import MOMENTS, Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.columns.rounding import rounded
from etl_assets.columns.sql.program import DIGITS, INTERVAL, OVERFLOW, PLACES, Program, Value, decimal
from etl_assets.core.dtypes import JSON, LOCAL, TIMESTAMP, as_text, type_name

NUMERIC_KINDS = ("boolean", "integer", "decimal", "float")
"""From the narrowest to the widest. Each can stand in for those after it."""
UNIT_MICROSECONDS = {"mo": 30 * 86_400_000_000, "d": 86_400_000_000, "us": 1}

_UNFIT = "a value does not fit the type that it is cast to"
_DEFAULT_PLACES = 9
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("text", "varchar", "char", "nvarchar", "nchar", "uuid", "json"), pl.String()),
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "int": pl.Int32(),
    "bigint": pl.Int64(),
    "int128": decimal(0),
    "utinyint": pl.UInt8(),
    "usmallint": pl.UInt16(),
    "uint": pl.UInt32(),
    "ubigint": pl.UInt64(),
    "float": pl.Float64(),
    "double": pl.Float64(),
    "boolean": pl.Boolean(),
    "varbinary": JSON,
    **dict.fromkeys(("timestamp", "timestamptz", "datetime"), TIMESTAMP),
    "date": pl.Date(),
    "time": pl.Time(),
}


def wall_clock(p: Program, value: Value) -> pl.Expr:
    """What a clock in the pipeline's zone shows at a timestamp, or at the start of a date."""
    if value.kind == "date":
        return value.expr.cast(LOCAL)
    return value.expr.dt.convert_time_zone(p.zone).dt.replace_time_zone(None)


def instant(p: Program, local: pl.Expr) -> pl.Expr:
    """The reverse of `wall_clock`. As in Postgres, a repeated time is the later, and a skipped one moves forward."""

    def placed(time: pl.Expr) -> pl.Expr:
        return time.dt.replace_time_zone(p.zone, ambiguous="latest", non_existent="null").dt.convert_time_zone("UTC")

    if p.zone == "UTC":
        return placed(local)
    local, day = p.let(local).expr, pl.duration(days=1)
    usual = p.let(placed(local)).expr
    return pl.coalesce(usual, placed(pl.when(usual.is_null()).then(local) - day) + day)


def from_text(p: Program, text: Value, column: Column) -> pl.Expr:
    """Read a text as the validate stage would, with null where it cannot be read."""
    spelling = Spelling(timezone=p.zone)
    return text.expr.map_batches(
        lambda texts: convert(texts, column, spelling).values, column.dtype, is_elementwise=True
    )


def time_from_text(text: Value, *formats: str) -> pl.Expr:
    return pl.coalesce(text.expr.str.to_time(each, strict=False) for each in formats or ("%H:%M:%S%.f", "%H:%M"))


def _to_decimal(p: Program, value: Value, target: pl.Decimal) -> pl.Expr:
    """Cast to a decimal, rounding half away from zero.

    Polars' own cast rounds half to even, and takes a float's binary value in place of what was written.
    """
    if value.kind == "decimal":
        return rounded(value.expr, value.dtype, target.scale).cast(target, strict=False)
    written = p.let(value.expr.cast(pl.String).str.strip_chars()).expr
    finer = p.let(written.cast(decimal(min(target.scale + 12, DIGITS - 1)), strict=False))
    too_long = pl.when(finer.expr.is_null()).then(written).cast(target, strict=False)
    return pl.coalesce(_to_decimal(p, finer, target), too_long)


def _converted(p: Program, value: Value, target: pl.DataType) -> pl.Expr:
    """`value` as another type, with null where it does not fit."""
    source, expr = value.kind, value.expr
    match source, type_name(target):
        case "null", _:
            return pl.lit(None, target)
        case "timestamp", "text":
            return expr.dt.convert_time_zone(p.zone).cast(target)
        case "interval" | "list" | "struct", "text":
            return as_text(expr, value.dtype)
        case "text", "date" | "timestamp" | "boolean" as kind:
            return from_text(p, value, Column.model_validate({"type": kind}))
        case "text", "time":
            return time_from_text(value)
        case "timestamp", "date" | "time":
            return wall_clock(p, value).cast(target)
        case "date", "timestamp":
            return instant(p, wall_clock(p, value))
        case "date" | "time" | "interval", "date" | "time" | "timestamp":
            raise ValueError(f"{source} cannot be cast to {type_name(target)}.")
        case "integer", "duration" if value.units:
            return pl.duration(days=expr)
        case "text" | "float" | "decimal", "decimal":
            assert isinstance(target, pl.Decimal)
            return _to_decimal(p, value, target)
        case "boolean", "decimal":
            expr = expr.cast(pl.Int64)
        case "decimal", _ if target.is_integer():
            expr = expr.truncate(0)
        case "text", _ if target.is_numeric():
            expr = expr.str.strip_chars()
    return expr.cast(target, strict=False)


def to(p: Program, value: Value, target: pl.DataType, reason: str = _UNFIT) -> Value:
    """`value` as another type. It is a fault if it does not fit."""
    if value.dtype == target:
        return value
    if value.kind == "text" and value.is_constant:
        reason = f"'{value.constant}' cannot be cast to {type_name(target)}"
    return p.attempt(_converted(p, value, target), reason, value)


def text_of(p: Program, value: Value) -> Value:
    return to(p, value, pl.String())


def _target(value: Value, name: Value, sizes: Sequence[Value]) -> pl.DataType:
    if name.constant == "decimal":
        digits = [size.constant for size in sizes] or [DIGITS, max(value.scale, _DEFAULT_PLACES)]
        return pl.Decimal(digits[0], digits[1] if digits[1:] else 0)
    if name.constant not in _TYPES:
        raise ValueError(f'there is no cast to "{name.constant}".')
    target: pl.DataType = _TYPES[name.constant]
    return target


def cast(p: Program, value: Value, name: Value, *sizes: Value) -> Value:
    return to(p, value, _target(value, name, sizes))


def try_cast(p: Program, value: Value, name: Value, *sizes: Value) -> pl.Expr:
    target = _target(value, name, sizes)
    converted = value.expr if value.dtype == target else _converted(p, value, target)
    return pl.when(converted.is_finite()).then(converted) if target.is_float() else converted


def _common_type(values: Sequence[Value]) -> pl.DataType | None:
    known = [value for value in values if value.kind != "null"]
    kinds = {value.kind for value in known}
    if kinds and kinds <= set(NUMERIC_KINDS):
        widest = max(known, key=lambda value: (NUMERIC_KINDS.index(value.kind), value.scale))
        return widest.dtype
    if kinds == set(MOMENTS):
        return TIMESTAMP
    if "interval" in kinds and all(value.kind == "interval" or value.units for value in known):
        return INTERVAL
    return None if len(kinds) > 1 else (known or values)[0].dtype


def _is_written_text(value: Value) -> bool:
    return value.kind == "text" and value.is_constant


def _type_beside_texts(values: Sequence[Value]) -> pl.DataType | None:
    """The type that the values share, if each text that is written out takes the type of the others."""
    typed = [value for value in values if value.kind != "null" and not _is_written_text(value)]
    return _common_type(typed or values)


def comparable(p: Program, *values: Value) -> list[pl.Expr]:
    """The operands of a comparison, such that Polars compares them rightly."""
    target = _type_beside_texts(values)
    if target is None:
        kinds = {value.kind for value in values} - {"null"}
        if kinds & set(NUMERIC_KINDS) and any(value.dtype.is_temporal() for value in values):
            raise ValueError("it compares a number with a date or a time. Write '2026-01-31' or interval '30 days'.")
        raise ValueError(f"it compares {' with '.join(sorted(kinds))}. Cast one of them.")
    if isinstance(target, pl.Decimal):
        # Decimals compare exactly across scales, so none is cast to a scale at which it might overflow.
        return [to(p, value, decimal(PLACES if value.kind == "text" else value.scale)).expr for value in values]
    return [to(p, value, target).expr for value in values]


def alike(p: Program, *values: Value) -> list[Value]:
    """Values that share a column, as the branches of CASE do. Beside a text, all but dates and times become text."""
    target = _common_type(values)
    if target is None and any(value.kind == "text" for value in values):
        beside = _type_beside_texts(values)
        texts = filter(_is_written_text, values)
        if beside and beside.is_temporal() and all(p.let(_converted(p, text, beside)).constant for text in texts):
            target = beside
        else:
            target = pl.String()
    if target is None:
        raise ValueError(f"it mixes {' with '.join(sorted({value.kind for value in values}))}. Cast one of them.")
    return [to(p, value, target, OVERFLOW) for value in values]
