"""Arithmetic on numbers. Integers and decimals are exact or else a fault: they never wrap."""

import operator
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from etl_assets.columns.rounding import rounded
from etl_assets.columns.sql.casts import NUMERIC_KINDS, alike, to
from etl_assets.columns.sql.program import DIGITS, OVERFLOW, PLACES, Program, Value, decimal, power_of_ten

Operation = Callable[[pl.Expr, pl.Expr], pl.Expr]


def number(p: Program, value: Value) -> Value:
    """The value as a number, or ValueError if it is none. A boolean counts as 0 or 1."""
    if value.kind not in (*NUMERIC_KINDS, "null"):
        raise ValueError(f"it needs a number, and has {value.kind}.")
    return value if value.dtype.is_numeric() else to(p, value, pl.Int64())


def _kind(*values: Value) -> str:
    return max((value.kind for value in values), key=NUMERIC_KINDS.index)


def as_float(value: Value) -> pl.Expr:
    return value.expr.cast(pl.Float64)


def _estimate(value: Value) -> pl.Expr:
    """Within a few bits of `as_float`, and many times quicker for a decimal of many digits."""
    return value.expr.to_physical().cast(pl.Float64) / 10.0**value.scale


def too_large(estimate: pl.Expr, scale: int) -> pl.Expr:
    """Whether a decimal has too many digits, told from the same sum in floats, with a margin for their error."""
    return estimate.abs() >= 10.0 ** (DIGITS - scale) * (1 - 1e-14)


def _apply(p: Program, operation: Operation, a: Value, b: Value, scale: int) -> Value:
    match _kind(a, b):
        case "float":
            return p.let(operation(as_float(a), as_float(b)))
        case "integer":
            wide = operation(a.expr.cast(pl.Int128), b.expr.cast(pl.Int128))
            return p.attempt(wide.cast(pl.Int64, strict=False), OVERFLOW, a, b)
    a = p.guard(to(p, a, decimal(scale), OVERFLOW), too_large(operation(_estimate(a), _estimate(b)), scale), OVERFLOW)
    # Polars gives a product the larger of its operands' scales, which is why `a` has the result's.
    return p.let(operation(a.expr, to(p, b, decimal(b.scale)).expr))


def add(p: Program, a: Value, b: Value, operation: Operation = operator.add) -> Value:
    a, b = alike(p, number(p, a), number(p, b))
    return _apply(p, operation, a, b, a.scale)


def _product(p: Program, a: Value, b: Value) -> Value:
    return _apply(p, operator.mul, a, b, min(a.scale + b.scale, max(a.scale, b.scale, PLACES)))


def _fraction(p: Program, above: list[Value], below: list[Value]) -> Value:
    """The product of some decimals over that of others. Dividing once, and last, loses no digit on the way."""

    def product(factors: list[Value]) -> Value:
        first = to(p, factors[0], decimal(factors[0].scale))
        return _product(p, first, factors[1]) if factors[1:] else first

    dividend, divisor = product(above), _nonzero(p, product(below))
    scale = max(dividend.scale, divisor.scale, PLACES)
    # The divisor is given the quotient's places, since the dividend is the one that grows in a chain.
    fitting = p.guard(dividend, too_large(_estimate(dividend) / _estimate(divisor), scale), OVERFLOW)
    quotient = p.let(fitting.expr / to(p, divisor, decimal(scale), OVERFLOW).expr)
    return replace(quotient, fraction=(dividend, divisor))


def _halves(value: Value) -> tuple[list[Value], list[Value]]:
    """The factors above and below the line. Halves with many places are left divided, as their products would round."""
    if value.fraction and all(half.scale <= PLACES // 2 for half in value.fraction):
        return [value.fraction[0]], [value.fraction[1]]
    return [value], []


def multiply(p: Program, a: Value, b: Value) -> Value:
    a, b = number(p, a), number(p, b)
    (a_above, a_below), (b_above, b_below) = _halves(a), _halves(b)
    if _kind(a, b) == "decimal" and a_below + b_below:
        return _fraction(p, a_above + b_above, a_below + b_below)
    return _product(p, a, b)


def _nonzero(p: Program, divisor: Value) -> Value:
    return p.let(pl.when(divisor.expr != 0).then(divisor.expr))


def _operands_of_division(p: Program, a: Value, b: Value) -> tuple[Value, Value]:
    a, b = number(p, a), number(p, b)
    p.fail(a.expr.is_not_null() & (b.expr == 0), "division by zero")
    return a, b


def divide(p: Program, a: Value, b: Value) -> Value:
    a, b = _operands_of_division(p, a, b)
    if _kind(a, b) != "decimal":
        return p.let(as_float(a) / as_float(b))
    (a_above, a_below), (b_above, b_below) = _halves(a), _halves(b)
    return _fraction(p, a_above + b_below, a_below + b_above)


def remainder(p: Program, a: Value, b: Value) -> Value:
    """The remainder, with the sign of the dividend. Polars' own has that of the divisor."""
    a, b = alike(p, *_operands_of_division(p, a, b))
    if a.kind == "integer":
        a, b = (p.let(value.expr.cast(pl.Int128)) for value in (a, b))
    size = p.let(a.expr.abs() % _nonzero(p, b).expr.abs()).expr
    signed = pl.when(a.expr < 0).then(0 - size).otherwise(size)
    return p.let(signed.cast(pl.Int64) if a.dtype.is_integer() else signed)


def whole_quotient(p: Program, a: Value, b: Value) -> Value:
    """The quotient, cut towards zero."""
    a, b = alike(p, *_operands_of_division(p, a, b))
    if a.kind == "float":
        return to(p, p.let(a.expr / b.expr), pl.Int64(), OVERFLOW)
    above, below = (value.expr.to_physical().cast(pl.Int128) for value in (a, b))
    quotient = p.let(above.abs() // below.abs() * above.sign() * below.sign())
    return to(p, quotient, decimal(0) if a.kind == "decimal" else pl.Int64(), OVERFLOW)


def absolute(p: Program, value: Value) -> pl.Expr:
    if value.kind == "integer":
        value = p.guard(value, value.expr == -(2**63), OVERFLOW)
    return (value if value.kind == "interval" else number(p, value)).expr.abs()


def power(p: Program, base: Value, exponent: Value) -> Value | pl.Expr:
    """An integer for integers, unless the exponent is written as a negative number. Otherwise a float."""
    estimate = as_float(base).pow(as_float(exponent))
    if _kind(base, exponent) != "integer" or (exponent.is_constant and (exponent.constant or 0) < 0):
        return estimate
    exponent = p.guard(exponent, exponent.expr < 0, "an integer has a negative power")
    exponent = p.guard(exponent, (estimate.abs() > 1e19) | (exponent.expr >= 2**32), OVERFLOW)
    return to(p, p.let(base.expr.cast(pl.Int128).pow(exponent.expr.cast(pl.UInt32))), pl.Int64(), OVERFLOW)


def to_places(cut: Callable[[pl.Expr, pl.DataType, int], pl.Expr]) -> Callable[..., Value]:
    """A function such as round, from the way in which it drops digits. A decimal keeps only the places asked for."""

    def build(p: Program, value: Value, wanted: Value | None = None) -> Value:
        places = wanted.constant if wanted else 0
        if places is None or not -PLACES <= places <= DIGITS:
            raise ValueError(f"the number of places must be from {-PLACES} to {DIGITS}.")
        if places < 0:
            unit = power_of_ten(-places)
            return to(p, multiply(p, build(p, divide(p, value, unit)), unit), _whole(value), OVERFLOW)
        if value.kind == "float":
            return p.let(cut(value.expr, value.dtype, places))
        if value.scale <= places:
            return value
        value = p.guard(value, too_large(_estimate(value).abs() + 1, value.scale), OVERFLOW)
        return p.let(cut(value.expr, value.dtype, places).cast(decimal(places)))

    return build


def _whole(value: Value) -> pl.DataType:
    return decimal(0) if value.kind == "decimal" else value.dtype


def _truncated(value: pl.Expr, dtype: pl.DataType, places: int) -> pl.Expr:
    """A float is cut as it is written: 0.29 stays 0.29, although its binary value lies just below."""
    if not dtype.is_float():
        return value.truncate(places)
    nearest = value.round(places)
    return pl.when(nearest == value).then(value).otherwise(value.truncate(places))


round_to = to_places(rounded)
truncate = to_places(_truncated)
ceil = to_places(lambda value, *_: value.ceil())
floor = to_places(lambda value, *_: value.floor())


def sign(p: Program, value: Value) -> pl.Expr:
    return value.expr.sign().cast(_whole(value))


def log(p: Program, value: Value, base: Value | None = None) -> pl.Expr:
    if base is None:
        return value.expr.log10()
    return value.expr.log(p.guard(base, base.expr <= 0, "a logarithm's base is not positive").expr)
