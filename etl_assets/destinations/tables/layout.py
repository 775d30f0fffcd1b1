"""Fits a batch's columns and a table's to each other."""

from collections.abc import Collection, Mapping

import polars as pl

from etl_assets.core.dtypes import JSON, TIMESTAMP, as_text, widened
from etl_assets.core.names import BATCH, LINE, PART, PIPELINE, RESERVED
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables.bookkeeping import Bookkeeping
from etl_assets.destinations.tables.modes import Mode

_STORED = (pl.String, pl.Int64, pl.Decimal, pl.Float64, pl.Boolean, pl.Date, TIMESTAMP, JSON, pl.Null)


def spellings(names: list[str], columns: Mapping[str, str]) -> dict[str, str]:
    """The table's own spelling of each name that it has in another letter case only."""
    others = {column.lower(): column for column in columns if column not in names}
    return {name: others.pop(name.lower()) for name in names if name not in columns and name.lower() in others}


def storable(schema: pl.Schema, receipt: Receipt, columns: Mapping[str, str]) -> list[pl.Expr]:
    """Selects rows of `schema` in types that tables have, with their provenance last."""
    spelled = spellings(schema.names(), columns)
    values = [
        _stored(pl.nth(at), dtype).alias(spelled.get(name, name))
        for at, (name, dtype) in enumerate(schema.items())
        # A column of nothing but nulls has no type yet. The first batch that fills it adds it.
        if name not in RESERVED and (dtype != pl.Null or spelled.get(name, name) in columns)
    ]
    line = (pl.col(LINE) if LINE in schema else pl.lit(None)).cast(pl.Int64).alias(LINE)
    part = [pl.col(PART).cast(pl.String)] if PART in schema else []
    return [*values, pl.lit(receipt.pipeline).alias(PIPELINE), pl.lit(receipt.batch).alias(BATCH), *part, line]


def _stored(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return value.cast(widened(dtype)) if widened(dtype) in _STORED else as_text(value, dtype)


def extend_outranked(books: Bookkeeping, names: Collection[str]) -> list[str]:
    """Make the store of outranked rows follow the table. Return the columns that move between the two.

    Those are all that were ever loaded, and none of the user's own, which keep their defaults and values.
    """
    present = books.columns.get(books.outranked, {})
    moving = {name: kind for name, kind in books.columns[books.table].items() if name in names or name in present}
    for name, kind in moving.items():
        if present.get(name, kind) != kind:
            books.database.retype(books.outranked, name, kind)
    books.extend(books.outranked, moving)
    return list(moving)


def add_indexes(books: Bookkeeping, mode: Mode, stores: Collection[str]) -> None:
    for store in stores:
        for columns in filter(None, ([BATCH], mode.key)):
            books.database.ensure_index(books.schema, books.names[store], columns)
