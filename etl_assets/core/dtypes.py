"""The Polars types that rows are made of, and their text and JSON forms.

A pipeline's columns are String, Int64, Decimal(38, scale), Float64, Boolean, Date, TIMESTAMP and JSON. Steps and
kept Parquet columns can add others, which destinations without such a type write as text.
"""

import polars as pl

TIMESTAMP = pl.Datetime("us", "UTC")
LOCAL = pl.Datetime("us")
"""What a clock shows, before it is placed in a time zone. No column has this type."""
JSON = pl.Binary()
"""A nested value, as its JSON text. Rows hold no other bytes, so the type itself tells JSON from text."""

_NAMES = {pl.String: "text", pl.Int64: "integer", pl.Float64: "float", pl.Datetime: "timestamp", pl.Binary: "json"}


def type_name(dtype: pl.DataType) -> str:
    """The name that a pipeline file gives the type."""
    return _NAMES.get(dtype.base_type(), dtype.base_type().__name__.lower())


def widened(dtype: pl.DataType) -> pl.DataType:
    """The pipeline's own type for values of a narrower one."""
    if dtype.is_integer():
        return pl.Decimal(38, 0) if dtype in (pl.UInt64, pl.Int128, pl.UInt128) else pl.Int64()
    if isinstance(dtype, pl.Decimal):
        return pl.Decimal(38, dtype.scale)
    if dtype.is_float():
        return pl.Float64()
    if isinstance(dtype, pl.Datetime):
        return TIMESTAMP
    return pl.String() if dtype in (pl.Categorical, pl.Enum) else dtype


def as_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Each value as text: decimals in full, timestamps as ISO 8601 with their offset, and nested values as JSON."""
    if isinstance(dtype, pl.Datetime):
        return value.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype in (pl.Duration, pl.Time):
        return value.dt.to_string("iso")
    return as_json(value, dtype) if dtype.is_nested() else value.cast(pl.String)


def texts_of(values: pl.Series) -> pl.Series:
    """`as_text`, for a column that is already in memory."""
    return pl.select(as_text(pl.lit(values), values.dtype)).to_series()


def as_json(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Each value's JSON text, or null for a null. Decimals are JSON numbers with every digit."""
    if dtype.is_float():
        return pl.when(value.is_finite()).then(value.cast(pl.String))
    if dtype.is_numeric() or dtype in (JSON, pl.Boolean, pl.Null):
        return value.cast(pl.String)
    plain = value if dtype.is_nested() else as_text(value, dtype)
    wrapped = pl.struct(plain.alias("v")).struct.json_encode()
    return pl.when(value.is_not_null()).then(wrapped.str.strip_prefix('{"v":').str.strip_suffix("}"))
