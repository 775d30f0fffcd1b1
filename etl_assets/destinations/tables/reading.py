"""Reads a batch's rows back from a table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from etl_assets.core.names import LINE
from etl_assets.core.spool import Spool
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables import layout
from etl_assets.destinations.tables.bookkeeping import Bookkeeping
from etl_assets.destinations.tables.database import quoted


def rows_of_batch(
    books: Bookkeeping, receipt: Receipt, schema: pl.Schema, scratch: Path | None
) -> Iterator[pl.DataFrame]:
    """Outranked rows too. They are fetched at once, so the connection is free whatever the caller does."""
    columns = {store: books.columns[store] for store in books.stores}
    spellings = layout.spellings(schema.names(), columns[books.table])
    shared = {name: dtype for name, dtype in schema.items() if spellings.get(name, name) in columns[books.table]}
    wanted = pl.Schema(shared or {LINE: pl.Int64()})
    names = [spellings.get(name, name) for name in wanted]
    spool = Spool(scratch)
    for store, present in columns.items():
        texts = ", ".join(f"cast({quoted(name)} as text)" if name in present else "null" for name in names)
        query = f"select {texts} from {store} where {books.of_batch(receipt.pipeline, receipt.batch)}"
        for rows in books.database.stream(query):
            values = zip(*rows, strict=True)
            spool.append(pl.DataFrame([_parsed(*field, next(values)) for field in wanted.items()]))
    return iter(spool if spool.height else [wanted.to_frame()])


def _parsed(name: str, dtype: pl.DataType, values: Sequence[Any]) -> pl.Series:
    texts = pl.Series("text", values, pl.String)
    if dtype == pl.Boolean:
        typed = texts.is_in(["true", "1"])
    elif dtype == pl.Date:
        typed = texts.str.head(10).str.to_date("%F", strict=False)
    elif isinstance(dtype, pl.Datetime):
        in_utc = texts.str.replace(" ", "T").str.replace(r"\+00(:00)?$", "")
        typed = in_utc.str.to_datetime("%FT%T%.f", strict=False).cast(dtype)
    else:
        typed = texts.cast(dtype, strict=False)
    return typed.alias(name)
