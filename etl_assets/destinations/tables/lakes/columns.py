"""Fits a batch's values to the columns of a lake table."""

import polars as pl
import pyarrow as pa

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_text, type_name, widened
from etl_assets.core.names import BATCH, LINE
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.destinations.tables.values import conformed, misplaced, positions

_OWN_TYPES = {
    "text": pa.string(),
    "json": pa.string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}


def own_type(dtype: pl.DataType) -> pa.DataType:
    return pa.decimal128(38, dtype.scale) if isinstance(dtype, pl.Decimal) else _OWN_TYPES[type_name(dtype)]


def dtype_of(field: pa.Field) -> pl.DataType:
    return pl.Series(pa.nulls(0, field.type)).dtype


def check_type(field: pa.Field, dtype: pl.DataType) -> None:
    """Raise Failed unless such values belong in such a column."""
    there = widened(dtype_of(field))
    accepted = {JSON: pl.String(), pl.Date(): TIMESTAMP}.get(dtype) == there or (
        dtype.is_numeric() and there.is_numeric()
    )
    if not (accepted or there == dtype):
        raise misplaced(field.name, field.type, dtype)


def fitted(frame: pl.DataFrame, schema: pa.Schema) -> pa.Table:
    """The rows in the table's columns. Raise Refusal for a value that they would alter."""
    columns, there = [], set(frame.columns)
    for field in schema:
        values = frame[field.name] if field.name in there else pl.Series([None]).new_from_index(0, frame.height)
        converted = _converted(values, dtype_of(field))
        if converted.dtype != values.dtype and values.dtype not in (JSON, pl.Null):
            altered = _converted(converted, values.dtype).ne_missing(values)
            _refuse(frame, altered, f'"{field.name}" does not fit the column\'s type, {field.type}')
        if not field.nullable:
            _refuse(frame, values.is_null(), f'"{field.name}" is blank, and the table needs a value there')
        blank = values.dtype == pl.Null
        columns.append(pa.nulls(frame.height, field.type) if blank else converted.to_arrow().cast(field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def inheriting(rows: pa.Table, identity: pl.DataFrame, earlier: pa.Table) -> pa.Table:
    """The rows with the user's own columns, from the `earlier` rows that have the same `identity`."""
    own = [name for name in earlier.column_names if name not in identity.schema]
    if own := [name for name in own if earlier[name].null_count < earlier.num_rows]:
        at = positions(identity, conformed(pl.DataFrame(earlier.select(identity.columns)), identity.schema)).to_arrow()
        for name in own:
            rows = rows.set_column(rows.column_names.index(name), rows.field(name), earlier[name].take(at))
    return rows


def _converted(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype in (dtype, pl.Null):
        return values
    if values.dtype.is_float() or dtype.is_float():  # By way of text, which has a float's shortest digits.
        texts = pl.select(as_text(pl.lit(values), values.dtype)).to_series()
        return texts.cast(pl.Decimal(38, 0) if dtype.is_integer() else dtype, strict=False).cast(dtype, strict=False)
    return values.cast(dtype, strict=False)


def _refuse(frame: pl.DataFrame, faulty: pl.Series, reason: str) -> None:
    for line, batch in frame[LINE, BATCH].filter(faulty).head(1).rows():
        raise Refusal(reason, line, batch)
