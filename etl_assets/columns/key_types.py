"""Makes the keys of another table comparable with a column's values."""

import polars as pl

from etl_assets.columns.column import Spelling
from etl_assets.columns.convert import column_for, convert
from etl_assets.core.dtypes import JSON, texts_of


def comparable(key: pl.Series) -> pl.Series:
    return key.cast(pl.String).str.strip_chars('"') if key.dtype in (JSON, pl.Null) else key


def as_type(key: pl.Series, dtype: pl.DataType, spelling: Spelling) -> pl.Series:
    """A table's key that is no value of the rows' type becomes null, since no row can have it."""
    key = comparable(key)
    if key.dtype == dtype:
        return key
    return convert(texts_of(key), column_for(dtype), Spelling(timezone=spelling.timezone)).values
