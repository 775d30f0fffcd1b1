"""Stages a batch's rows in a table, or their removal: the layout, the mode's work, and the receipt."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import RESERVED
from etl_assets.destinations.contract import Receipt, Written
from etl_assets.destinations.tables import layout
from etl_assets.destinations.tables.bookkeeping import Bookkeeping, Entry
from etl_assets.destinations.tables.by_batch import change_by_batch
from etl_assets.destinations.tables.by_key import change_by_key
from etl_assets.destinations.tables.modes.base import KeyedMode, Mode
from etl_assets.destinations.tables.writer import Writer


def stage(
    books: Bookkeeping, receipt: Receipt, mode: Mode, schema: pl.Schema, frames: Iterable[pl.DataFrame]
) -> Written:
    writer = _open(books, receipt, mode)
    columns = books.columns.get(books.table, {})
    mode = mode.fitted(schema, layout.spellings(schema.names(), columns))
    if writer.rival and writer.rival.mode != mode:
        raise Failed(
            f"its rows were loaded with other settings ({writer.rival.mode}). Go back to those, or name a new table, "
            'or delete this pipeline\'s rows from it and load every batch again with "etl run --stale"'
        )
    storable = layout.storable(schema, receipt, columns)
    stored = schema.to_frame().select(storable).schema
    return _change(writer, mode, stored, (frame.select(storable) for frame in frames))


def withdraw(books: Bookkeeping, receipt: Receipt, mode: Mode) -> Written:
    if books.table not in books.columns:
        return Written(books.label, 0)
    writer = _open(books, receipt, mode)
    if writer.previous and books.table in books.stores:
        return _change(writer, writer.previous.mode, pl.Schema(), None)
    strays = books.table in books.stores and writer.delete(books.table, writer.of_batch)  # Rows without a receipt.
    books.record(Entry(receipt, 0, mode, []))
    return Written(books.label, 0, strays)


def restate(books: Bookkeeping, receipt: Receipt, mode: Mode) -> None:
    books.open_for_writing()
    found = books.entries({"pipeline": receipt.pipeline, "batch": receipt.batch})
    books.record(replace(found[0], receipt=receipt) if found else Entry(receipt, 0, mode, []))


def _open(books: Bookkeeping, receipt: Receipt, mode: Mode) -> Writer:
    """If the user has emptied the table, the pipeline starts afresh in it."""
    books.open_for_writing()
    pipeline, batch = receipt.pipeline, books.database.literal(receipt.batch)
    constraints = books.database.constraints(books.schema, books.name)
    if constraints.hides:
        _refuse_hidden_rows(books, receipt, mode)
    elif books.emptied(pipeline):
        books.forget(pipeline)
    previous, rival = (next(iter(books.loaded(pipeline, f"batch {sign} {batch}", 1)), None) for sign in ("=", "<>"))
    return Writer(books, constraints, receipt, previous, rival)


def _refuse_hidden_rows(books: Bookkeeping, receipt: Receipt, mode: Mode) -> None:
    """A row that is hidden looks like one that the user deleted, and would be written a second time."""
    pipeline, batch = receipt.pipeline, receipt.batch
    entries = books.entries({"pipeline": pipeline} | ({} if mode.keeps_outranked else {"batch": batch}))
    visible = books.count(books.of_pipeline(pipeline) if mode.keeps_outranked else books.of_batch(pipeline, batch))
    if (missing := sum(entry.rows for entry in entries) - visible) > 0:
        raise Failed(
            f"{missing:,} of the rows loaded before are deleted or hidden by row security, and hidden ones would be "
            "doubled. Load it as a database user to whom row security does not apply"
        )


def _change(writer: Writer, mode: Mode, schema: pl.Schema, frames: Iterable[pl.DataFrame] | None) -> Written:
    books, before = writer.books, list(writer.books.columns)
    own_types = {name: books.database.own_type(dtype) for name, dtype in schema.items() if dtype != pl.Null}
    books.extend(books.table, own_types)
    if mode.keeps_outranked:
        writer.loaded = layout.extend_outranked(books, [*schema, *RESERVED, *mode.ranking])
    elif writer.previous:
        # Format 1 does not say which columns it filled, so any but a key may be one.
        keys = {name for key in writer.constraints.keys for name in key}
        filled = writer.previous.columns or writer.kinds.keys() - keys
        writer.loaded = [name for name in writer.kinds if name in filled]
    if not writer.rival:
        layout.add_indexes(books, mode, [store for store in books.stores if store in before])
    aside = writer.delete(books.outranked, writer.of_batch) if books.outranked in before else 0
    if isinstance(mode, KeyedMode):
        written = change_by_key(writer, mode, frames, aside)
    else:
        written = change_by_batch(writer, mode, schema.names(), frames)
    writer.drop_temporaries()
    # Last, since building an index is quicker than keeping it up.
    layout.add_indexes(books, mode, [store for store in books.stores if store not in before])
    books.record(Entry(writer.receipt, written.rows, mode, schema.names()))
    return replace(written, removed=written.removed + aside)
