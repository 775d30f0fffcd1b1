"""Functions that reduce a group of rows to one value. All but first and last pass over nulls."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from etl_assets.columns.column import MOMENTS
from etl_assets.columns.sql import arithmetic, operators
from etl_assets.columns.sql.casts import text_of, to
from etl_assets.columns.sql.program import OVERFLOW, Program, Value, decimal, literal, power_of_ten
from etl_assets.core.dtypes import TIMESTAMP

_COMMA = literal(",")


@dataclass(frozen=True)
class Group:
    """What an aggregate function is given besides its arguments."""

    rows: Program
    """Computes for each row."""
    results: Program
    """Computes for each group."""
    members: Callable[[Value], pl.Expr]
    """A value of the rows, for those that FILTER and DISTINCT leave, as ORDER BY sorts them."""
    reduce: Callable[[pl.Expr], Value]
    """Turns a Polars aggregation of members into a value of `results`."""


def reduction(aggregation: Callable[..., pl.Expr]) -> Callable[..., Value]:
    return lambda group, *values: group.reduce(aggregation(*map(group.members, values)))


def count(group: Group, value: Value | None = None) -> Value:
    return group.reduce(group.members(value or literal(1)).count().cast(pl.Int64))


def _exact_sum(group: Group, value: Value) -> Value:
    """Add integers or decimals, with a fault on overflow.

    Polars' sums wrap, so this adds 128-bit integers, and the same sum in floats tells whether even they did.
    """
    p, digits = group.results, group.members(value).to_physical()
    total, estimate = group.reduce(digits.cast(pl.Int128).sum()), group.reduce(digits.cast(pl.Float64).sum())
    total = to(p, p.guard(total, arithmetic.too_large(estimate.expr, 0), OVERFLOW), decimal(0), OVERFLOW)
    return p.let(total.expr * power_of_ten(-value.scale).expr)


def sum_of(group: Group, value: Value) -> Value:
    p = group.results
    if value.kind != "interval":
        value = arithmetic.number(group.rows, value)
    total = group.reduce(group.members(value).sum()) if value.kind == "float" else _exact_sum(group, value)
    if value.kind in ("integer", "interval"):
        total = to(p, to(p, total, pl.Int64(), OVERFLOW), value.dtype)
    return p.let(pl.when(count(group, value).expr > 0).then(total.expr))


def total(group: Group, value: Value) -> pl.Expr:
    return arithmetic.as_float(sum_of(group, value)).fill_null(0)


def average(group: Group, value: Value) -> Value | pl.Expr:
    if value.kind in MOMENTS:
        return group.reduce(group.members(to(group.rows, value, TIMESTAMP)).mean())
    if value.kind == "interval":
        return operators.divided(group.results, sum_of(group, value), count(group, value))
    value = arithmetic.number(group.rows, value)
    summed = sum_of(group, value) if value.kind == "float" else _exact_sum(group, value)
    members = count(group, value).expr
    return pl.when(members > 0).then(arithmetic.as_float(summed) / members)


def _share(fraction: Value) -> float:
    if fraction.constant is None or not 0 <= fraction.constant <= 1:
        raise ValueError("the fraction must be from 0 to 1.")
    return float(fraction.constant)


def quantile_cont(group: Group, value: Value, fraction: Value) -> Value:
    return group.reduce(group.members(value).quantile(_share(fraction), "linear"))


def percentile_cont(group: Group, value: Value, fraction: Value) -> Value:
    """An interpolated percentile, counted in the order of WITHIN GROUP, which may descend."""
    members = group.members(value).drop_nulls()
    rising, falling = (members.quantile(share, "linear") for share in (_share(fraction), 1 - _share(fraction)))
    return group.reduce(pl.when(members.first() > members.last()).then(falling).otherwise(rising))


def _at_fraction(ordered: pl.Expr, fraction: Value) -> pl.Expr:
    return ordered.head((ordered.len() * _share(fraction)).ceil().cast(pl.Int64).clip(1)).last()


def quantile_disc(group: Group, value: Value, fraction: Value) -> Value:
    return group.reduce(_at_fraction(group.members(value).drop_nulls().sort(), fraction))


def percentile_disc(group: Group, value: Value, fraction: Value) -> Value:
    return group.reduce(_at_fraction(group.members(value).drop_nulls(), fraction))


def correlation(group: Group, a: Value, b: Value) -> pl.Expr:
    """Pearson's correlation. It is null, and no fault, if either value never varies."""
    return group.reduce(pl.corr(group.members(a), group.members(b))).expr.fill_nan(None)


def string_agg(group: Group, value: Value, separator: Value = _COMMA) -> Value:
    texts = group.members(text_of(group.rows, value))
    return group.reduce(pl.when(texts.count() > 0).then(texts.str.join(separator.constant or "")))


def covariance(ddof: int) -> Callable[..., Value]:
    return reduction(lambda a, b: pl.when((a + b).count() > ddof).then(pl.cov(a, b, ddof=ddof)))
