"""Conditions and choices. A part that SQL would skip for a row cannot fail that row."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from etl_assets.columns.sql.casts import alike, comparable, to
from etl_assets.columns.sql.dates import units_of
from etl_assets.columns.sql.program import Program, Value, known, literal

Deferred = Callable[[], Value]
"""An argument that is compiled when called, so that the caller can say for which rows it counts."""


def condition(p: Program, value: Value) -> Value:
    """A number is true unless it is zero."""
    if value.kind not in ("boolean", "null") and not value.dtype.is_numeric():
        raise ValueError(f"it needs a condition, and has {value.kind}.")
    return to(p, value, pl.Boolean())


def comparison(compare: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Callable[..., pl.Expr]:
    return lambda p, a, b: compare(*comparable(p, a, b)).cast(pl.Boolean)


def connective(settled_by: bool) -> Callable[..., pl.Expr]:
    """OR, which a true left side settles, or AND, which a false one does."""

    def build(p: Program, first: Deferred, second: Deferred) -> pl.Expr:
        a = condition(p, first()).expr
        with p.only_where(a.ne_missing(settled_by)):
            b = condition(p, second()).expr
        return a | b if settled_by else a & b

    return build


def is_in(p: Program, value: Value, *options: Value) -> pl.Expr:
    sought, *others = comparable(p, value, *options)
    if value.kind == "null" or not all(
        option.is_constant and option.kind == value.kind != "decimal" for option in options
    ):
        return pl.any_horizontal((sought == other).cast(pl.Boolean) for other in others)
    listed = pl.select(pl.concat_list(others)).item()
    found = sought.is_in(listed.implode())
    return pl.when(found).then(True) if listed.has_nulls() else found


def _one_of(p: Program, values: list[Value], pick: Callable[[list[pl.Expr]], pl.Expr]) -> Value:
    """The value that `pick` chooses. Among intervals it chooses for each unit, so that a month stays a month."""
    chosen = p.let(pick([value.expr for value in alike(p, *values)]))
    if chosen.kind != "interval":
        return chosen
    units = [{} if value.kind == "null" else units_of(p, value) for value in values]

    def counts(unit: str) -> list[pl.Expr]:
        none = (pl.when(known(value)).then(literal(0).expr) for value in values)
        return [own[unit].expr if unit in own else zero for own, zero in zip(units, none, strict=True)]

    return replace(chosen, units={unit: p.let(pick(counts(unit))) for unit in set().union(*units)})


def case(p: Program, *parts: Deferred) -> Value:
    """Each condition is followed by its result. A last part without a condition is the ELSE."""
    conditions, results, undecided = [], [], pl.lit(True)
    for when, then in zip(parts[::2], parts[1::2], strict=False):
        with p.only_where(undecided):
            conditions.append(condition(p, when()).expr.fill_null(False))
            with p.only_where(conditions[-1]):
                results.append(then())
        undecided = p.let(undecided & ~conditions[-1]).expr
    with p.only_where(undecided):
        results.append(parts[-1]() if len(parts) % 2 else literal(None))

    def pick(choices: list[pl.Expr]) -> pl.Expr:
        chosen = choices[-1]
        for holds, choice in reversed(list(zip(conditions, choices[:-1], strict=True))):
            chosen = p.let(pl.when(holds).then(choice).otherwise(chosen)).expr
        return chosen

    return _one_of(p, results, pick)


def coalesce(p: Program, first: Deferred, *others: Deferred) -> Value:
    values = [first()]
    for other in others:
        with p.only_where(pl.all_horizontal(value.expr.is_null() for value in values)):
            values.append(other())
    return _one_of(p, values, pl.coalesce)


def nullif(p: Program, value: Value, unwanted: Value) -> pl.Expr:
    return pl.when(comparison(pl.Expr.eq)(p, value, unwanted)).then(None).otherwise(value.expr)


def extreme(pick: Callable[[list[pl.Expr]], pl.Expr]) -> Callable[..., pl.Expr]:
    def build(p: Program, *values: Value) -> pl.Expr:
        comparable(p, *values)  # Refuses a mix that would be compared as text.
        return pick([value.expr for value in alike(p, *values)])

    return build
