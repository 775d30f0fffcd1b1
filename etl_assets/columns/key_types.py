"""Makes the keys of another table comparable with a column's values."""

import polars as pl

from etl_assets.columns.column import Spelling
from etl_assets.columns.convert import column_for, convert
from etl_assets.core.dtypes import JSON, texts_of


def comparable(key: pl.Series) -> pl.Series:
    """Keys in a type that can be joined on: JSON and untyped nulls become text."""
    return key.cast(pl.String).str.strip_chars('"') if key.dtype in (JSON, pl.Null) else key


def as_type(key: pl.Series, dtype: pl.DataType, spelling: Spelling) -> pl.Series:
    """Convert a table's keys to the type of the rows' column.

    One that does not convert becomes null, and matches none.
    """
    key = comparable(key)
    if key.dtype == dtype:
        return key
    return convert(texts_of(key), column_for(dtype), Spelling(timezone=spelling.timezone)).values
