"""The four operators whose meaning depends on whether their operands are numbers, dates, intervals or texts."""

import operator
from dataclasses import replace

import polars as pl

from etl_assets.columns.column import MOMENTS
from etl_assets.columns.sql import arithmetic, dates
from etl_assets.columns.sql.casts import comparable, to
from etl_assets.columns.sql.program import INTERVAL, OVERFLOW, Program, Value, literal


def _is_unknown(a: Value, b: Value) -> bool:
    """A bare null could be a date, a number or an interval, so the result has no type either."""
    return "null" in (a.kind, b.kind) and not (a.dtype.is_numeric() or b.dtype.is_numeric())


def plus(p: Program, a: Value, b: Value) -> Value:
    match a.kind, b.kind:
        case _ if _is_unknown(a, b):
            return literal(None)
        case "text", "text":
            return p.let(a.expr + b.expr)
        case "date", "integer":
            return dates.shifted(p, a, {"d": b})
        case "date" | "timestamp", "interval":
            return dates.shifted(p, a, dates.units_of(p, b))
        case "integer" | "interval", "date" | "timestamp":
            return plus(p, b, a)
        case "interval", "interval":
            left, right = dates.units_of(p, a), dates.units_of(p, b)
            both = {unit: arithmetic.add(p, left[unit], right[unit]) for unit in left if unit in right}
            return dates.interval_of(p, left | right | both)
        case "date" | "timestamp", _:
            raise ValueError(f"an interval can be added to a {a.kind}, or whole days to a date, and this is {b.kind}.")
    return arithmetic.add(p, a, b)


def minus(p: Program, a: Value, b: Value) -> Value:
    kinds = {a.kind, b.kind}
    if _is_unknown(a, b):
        return literal(None)
    if kinds == {"time"} or (kinds & set(MOMENTS) and kinds <= {*MOMENTS, "text"}):
        elapsed = operator.sub(*comparable(p, a, b)).cast(INTERVAL)
        if kinds & {"timestamp", "time"}:
            return p.let(elapsed)
        days = p.let(elapsed.dt.total_days())
        return replace(days, units={"d": days})
    if a.dtype.is_temporal():
        return plus(p, a, times(p, b, literal(-1)))
    return arithmetic.add(p, a, b, operator.sub)


def _microseconds(p: Program, interval: Value) -> Value:
    return p.let(interval.expr.dt.total_microseconds())


def _interval(p: Program, microseconds: Value) -> Value:
    return p.let(to(p, arithmetic.round_to(p, microseconds), pl.Int64(), OVERFLOW).expr.cast(INTERVAL))


def times(p: Program, a: Value, b: Value) -> Value:
    if b.kind == "interval":
        a, b = b, a
    if a.kind != "interval":
        return arithmetic.multiply(p, a, b)
    if b.kind == "integer":
        return dates.interval_of(p, {unit: arithmetic.multiply(p, n, b) for unit, n in dates.units_of(p, a).items()})
    return _interval(p, arithmetic.multiply(p, _microseconds(p, a), b))


def divided(p: Program, a: Value, b: Value) -> Value:
    if b.kind == "interval" and (a.kind in ("interval", "null") or a.units):
        return arithmetic.divide(p, _microseconds(p, to(p, a, INTERVAL)), _microseconds(p, b))
    if a.kind == "interval":
        return _interval(p, arithmetic.divide(p, _microseconds(p, a), b))
    return arithmetic.divide(p, a, b)
