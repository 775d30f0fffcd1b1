"""A compiled expression: a chain of Polars expressions, and the conditions under which a row has no result."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import polars as pl

from etl_assets.columns.column import MOMENTS
from etl_assets.core.dtypes import type_name, widened

OVERFLOW = "the result overflows"
OUT_OF_CALENDAR = "the result is outside the years 1 to 9999"
DIGITS = 38
PLACES = 18
"""The places of a quotient, and the most that a product gains. The 20 digits before the point hold any integer."""
INTERVAL = pl.Duration("us")


@dataclass(frozen=True, eq=False)
class Value:
    """The result of a part of an expression.

    `expr` is a column or a literal, so using it twice computes nothing twice.
    """

    expr: pl.Expr
    dtype: pl.DataType
    fraction: tuple["Value", "Value"] | None = None
    """A decimal quotient's dividend and divisor, so that a product can divide last."""
    units: dict[str, "Value"] | None = None
    """An interval's number of months ("mo"), days ("d") and microseconds ("us"), since the first two vary in length."""

    @property
    def kind(self) -> str:
        return "interval" if self.dtype == pl.Duration else type_name(self.dtype)

    @property
    def scale(self) -> int:
        return self.dtype.scale if isinstance(self.dtype, pl.Decimal) else 0

    @property
    def is_constant(self) -> bool:
        return not self.expr.meta.root_names()

    @property
    def constant(self) -> Any:
        if not self.is_constant:
            raise ValueError("a format, a unit or an option must be written out, and cannot come from a column.")
        return pl.select(self.expr).item()


def literal(value: object) -> Value:
    dtype = widened(pl.Series([value]).dtype)
    return Value(pl.lit(value, dtype), dtype)


def known(*values: Value) -> pl.Expr:
    """Whether none of the values is null."""
    return pl.all_horizontal(value.expr.is_not_null() for value in values)


def decimal(scale: int) -> pl.Decimal:
    return pl.Decimal(DIGITS, scale)


def power_of_ten(exponent: int) -> Value:
    return literal(Decimal(f"{Decimal(10) ** exponent:f}"))


class Program:
    """Collects the Polars expressions that compute one SQL expression, and the faults that a row can have in it.

    Polars computes every branch for every row, and one error fails them all. So a function never lets it meet an
    operand that would fail: it nulls that operand, and notes the row's fault.
    """

    def __init__(self, zone: str) -> None:
        self.zone = zone
        self._steps: list[pl.Expr] = []
        self._dtypes: dict[str, pl.DataType] = {}
        self._faults: list[pl.Expr] = []
        self._reached: pl.Expr | None = None

    def run(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        for step in self._steps:
            rows = rows.with_columns(step)
        return rows

    def column(self, expr: pl.Expr, dtype: pl.DataType) -> Value:
        """Compute `expr` for each row, even if it is a constant."""
        name = f"\0{id(self)}.{len(self._steps)}"
        self._steps.append(expr.alias(name))
        self._dtypes[name] = dtype
        return Value(pl.col(name), dtype)

    def per_row(self, value: Value) -> pl.Expr:
        return self.column(value.expr, value.dtype).expr if value.is_constant else value.expr

    def dtype_of(self, expr: pl.Expr) -> pl.DataType:
        return pl.DataFrame(schema={name: self._dtypes[name] for name in expr.meta.root_names()}).select(expr).dtypes[0]

    def let(self, expr: pl.Expr) -> Value:
        """Compute `expr` once: now if it is a constant, or else as a column."""
        if expr.meta.root_names():
            return self.column(expr, self.dtype_of(expr))
        result = pl.select(expr).to_series()
        plain = result.to_physical() if result.dtype.is_temporal() else result  # Python has no year past 9999.
        return Value(pl.lit(plain.to_list()[0], plain.dtype).cast(result.dtype), result.dtype)

    def result(self, made: Value | pl.Expr) -> Value:
        """A function's result in one of the pipeline's types. Infinity, NaN and a year past 9999 are faults."""
        value = made if isinstance(made, Value) else self.let(made)
        if widened(value.dtype) != value.dtype:
            value = self.let(value.expr.cast(widened(value.dtype)))
        if value.kind == "float":
            self.fail(~value.expr.is_finite(), "the result is not a finite number")
        if value.kind in MOMENTS:
            return self.guard(value, ~value.expr.cast(pl.Date).is_between(dt.date.min, dt.date.max), OUT_OF_CALENDAR)
        return value

    def fail(self, failing: pl.Expr, reason: str) -> None:
        """Note a fault of the rows where `failing` is true. If that is every possible row, raise ValueError."""
        if not failing.meta.root_names():
            if not pl.select(failing).item():
                return
            if self._reached is None:
                raise ValueError(f"{reason}.")
        self._faults.append(pl.when(failing if self._reached is None else failing & self._reached).then(pl.lit(reason)))

    def guard(self, value: Value, failing: pl.Expr, reason: str) -> Value:
        """`value`, with a fault and a null where `failing` is true."""
        failed = self.let(failing).expr
        self.fail(failed, reason)
        return self.let(pl.when(failed).then(None).otherwise(value.expr))

    def attempt(self, expr: pl.Expr, reason: str, *operands: Value) -> Value:
        """The result of an operation that gives null where it fails."""
        value = self.let(expr)
        self.fail(value.expr.is_null() & known(*operands), reason)
        return value

    @contextmanager
    def only_where(self, condition: pl.Expr) -> Iterator[None]:
        """Faults noted meanwhile count only for the rows where `condition` is true, as in a branch of CASE."""
        outer = self._reached
        self._reached = self.let(condition if outer is None else outer & condition).expr
        try:
            yield
        finally:
            self._reached = outer

    def take_fault(self) -> Value:
        """Each row's first fault among those noted since the last call."""
        faults, self._faults = self._faults, []
        return self.let(pl.coalesce(faults) if faults else pl.lit(None, pl.String))
