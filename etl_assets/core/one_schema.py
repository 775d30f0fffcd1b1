"""Gives one schema to frames whose columns are known only once all rows have been seen."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from etl_assets.core.dtypes import JSON, as_json
from etl_assets.core.spool import Spool


def with_one_schema(
    frames: Iterable[pl.DataFrame], scratch: Path | None, narrow: Callable[[str], bool] = lambda _: False
) -> Iterator[pl.DataFrame]:
    """Yield the frames again, each with all columns and with types that fit every frame.

    A JSON column that `narrow` picks becomes text, integer, float or boolean if all its values are of that kind.
    """
    spool = Spool(scratch)
    dtypes: dict[str, pl.DataType] = {}
    for frame in frames:
        spool.append(frame)
        for series in frame:
            dtype = _plain_type(series) if series.dtype == JSON and narrow(series.name) else series.dtype
            dtypes[series.name] = _common(dtypes.get(series.name, dtype), dtype)
    for frame in spool:
        yield frame.with_columns(_conformed(frame, name, dtype) for name, dtype in dtypes.items())[list(dtypes)]


def _plain_type(values: pl.Series) -> pl.DataType:
    """The simple type that all of these JSON values have, or else JSON."""
    text = values.drop_nulls().cast(pl.String)
    if text.is_empty():
        return pl.Null()
    if text.str.starts_with('"').all():
        return JSON if text.str.contains(r"\\u(?:0000|[dD][89a-fA-F])").any() and not _decodes(text) else pl.String()
    if text.is_in(["true", "false"]).all():
        return pl.Boolean()
    if not text.cast(pl.Int64, strict=False).has_nulls():
        return pl.Int64() if (text.str.len_bytes() <= 15).all() else _LONG
    exact = text.str.contains(r"^-?[0-9.]{1,15}$") | (text.cast(pl.Float64, strict=False).cast(pl.String) == text)
    return pl.Float64() if exact.fill_null(False).all() else JSON


_LONG = pl.Int128()
"""Stands for integers that a float would not hold."""


def _decodes(text: pl.Series) -> bool:
    try:
        return not text.str.json_decode(pl.String).str.contains("\0", literal=True).any()
    except pl.exceptions.PolarsError:
        return False


def _common(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """A type that holds the values of both types."""
    if second in (first, pl.Null):
        return first
    if first == pl.Null:
        return second
    if not (first.is_numeric() and second.is_numeric()):
        return JSON
    if _LONG in (first, second):
        return _LONG if first.is_integer() and second.is_integer() else JSON
    if first.is_float() or second.is_float():
        return pl.Float64()
    return pl.Decimal(38, max(getattr(dtype, "scale", 0) for dtype in (first, second)))


def _conformed(frame: pl.DataFrame, name: str, dtype: pl.DataType) -> pl.Expr:
    target = pl.String() if dtype == pl.Null else pl.Int64() if dtype == _LONG else dtype
    if (series := frame.get_column(name, default=None)) is None:  # `frame.schema` is built anew each time.
        return pl.lit(None, target).alias(name)
    value, own = pl.nth(frame.get_column_index(name)), series.dtype
    if own == JSON and target != JSON:
        text = value.cast(pl.String)
        return text.cast(target) if target.is_numeric() else text.str.json_decode(target)
    return (as_json(value, own) if target == JSON != own else value).cast(target).alias(name)
