"""Stages a batch's rows in a table, or their removal: the layout, the mode's work, and the receipt."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, LINE, PIPELINE
from etl_assets.destinations.contract import Moved, Payload, Receipt, UniqueColumns, Written
from etl_assets.destinations.tables import repeats, values
from etl_assets.destinations.tables.adapter import Adapter, Where
from etl_assets.destinations.tables.by_batch import change_batch, change_snapshot
from etl_assets.destinations.tables.by_key import change_by_key
from etl_assets.destinations.tables.entry import Entry
from etl_assets.destinations.tables.modes import Mode
from etl_assets.destinations.tables.modes.keyed import DELETED, KeyedMode
from etl_assets.destinations.tables.renames import follow_renames
from etl_assets.destinations.tables.work import Work


def stage(adapter: Adapter, receipt: Receipt, mode: Mode, ignore: Sequence[str], payload: Payload) -> Written:
    first, frames = values.peeked(payload.rows)
    previous, schema = _open(adapter, receipt, mode), first.schema
    spelled = values.spellings(schema.names(), adapter.columns())
    mode, ignored = mode.fitted(schema, spelled), [spelled.get(name, name) for name in (*ignore, *payload.stamps)]
    work = Work(adapter, receipt, mode, previous, ignored, unique=payload.unique)
    if (rival := adapter.rival(receipt.pipeline, receipt.batch)) and rival.mode != mode:
        raise Failed(
            f"its rows were loaded with other settings ({rival.mode}). Go back to those, or name a new table, "
            'or delete this pipeline\'s rows from it and load every batch again with "etl run --stale"'
        )
    storable = values.storable(schema, receipt, adapter.columns())
    stored = schema.to_frame().select(storable).drop(DELETED, strict=False).schema
    is_new = not adapter.columns()
    if mode.keeps_aside:
        follow_renames(adapter, receipt.pipeline, stored)
    descriptions = {spelled.get(name, name): text for name, text in payload.descriptions.items()}
    adapter.fit(mode.with_own_columns(stored), descriptions)
    if mode.keeps_aside and not is_new:
        adapter.check_may_add()
    if not (is_new or rival):
        _index(work)
    written = _change(work, stored, (frame.select(storable) for frame in frames), payload.at_end)
    if is_new:  # Building an index is quicker than keeping it up.
        _index(work)
    if not mode.keeps_aside:
        adapter.index_batches({receipt.batch: written.rows} | ({rival.receipt.batch: rival.rows} if rival else {}))
    repeats.index(work)
    return written


def _index(work: Work) -> None:
    """Where rows give way to others, those of a batch are soon scattered."""
    for columns in filter(None, ([BATCH], work.mode.key) if work.mode.keeps_aside else ()):
        work.adapter.index(columns)


def withdraw(adapter: Adapter, receipt: Receipt, mode: Mode, unique: UniqueColumns | None = None) -> Written:
    if not adapter.columns():
        return Written(adapter.label, 0)
    previous = _open(adapter, receipt, mode)
    if not adapter.has_provenance():  # The user has made the table anew.
        adapter.record(Entry(receipt, 0, mode))
        return Written(adapter.label, 0)
    # Without an entry it may still have rows, if the table was restored without its receipts.
    loaded = previous or adapter.rival(receipt.pipeline, receipt.batch)
    if loaded is None:
        gone, _ = adapter.replace(Where(receipt.pipeline, receipt.batch), None, ())
        adapter.record(Entry(receipt, 0, mode))
        return Written(adapter.label, 0, gone, moved=Moved(gone))
    if absent := [name for name in loaded.mode.ranking if name not in adapter.columns()]:
        raise Failed(f'its rows were loaded by the column "{absent[0]}", which is gone. Give it that name again')
    if loaded.mode.keeps_aside:
        follow_renames(adapter, receipt.pipeline, None)
    return _change(Work(adapter, receipt, loaded.mode, previous, unique=unique), pl.Schema(), None)


def restate(adapter: Adapter, receipt: Receipt, mode: Mode) -> None:
    adapter.open_for_writing()
    found = adapter.entries(pipeline=receipt.pipeline, batch=receipt.batch)
    adapter.record(replace(found[0], receipt=receipt) if found else Entry(receipt, 0, mode))


def _open(adapter: Adapter, receipt: Receipt, mode: Mode) -> Entry | None:
    """Returns the delivery that is replaced. If the user has emptied the table, the pipeline starts afresh in it."""
    adapter.open_for_writing()
    if adapter.hides_rows:
        _refuse_hidden_rows(adapter, receipt, mode)
    elif adapter.emptied(receipt.pipeline):
        adapter.forget(receipt.pipeline)
    found = adapter.entries(pipeline=receipt.pipeline, batch=receipt.batch)
    return next((entry for entry in found if entry.receipt.hash), None)


def _refuse_hidden_rows(adapter: Adapter, receipt: Receipt, mode: Mode) -> None:
    """A row that is hidden looks like one that the user deleted, and would be written a second time."""
    entries = adapter.entries(pipeline=receipt.pipeline, **({} if mode.keeps_aside else {"batch": receipt.batch}))
    missing = sum(one.rows - one.aside - adapter.count(receipt.pipeline, one.receipt.batch) for one in entries)
    if missing > 0:
        raise Failed(
            f"{missing:,} of the rows loaded before are deleted or hidden by row security, and hidden ones would be "
            "doubled. Load it as a database user to whom row security does not apply"
        )


def _change(
    work: Work, schema: pl.Schema, frames: Iterable[pl.DataFrame] | None, at_end: Callable[[], Receipt] | None = None
) -> Written:
    adapter, mode, batch, previous = work.adapter, work.mode, work.receipt.batch, work.previous
    had_aside = 0
    if previous and previous.mode != mode and previous.mode.keeps_aside:  # It is the pipeline's only batch.
        had_aside = previous.aside
        for segment in adapter.segments(work.receipt.pipeline):
            adapter.drop_segment(segment)
    if mode.keeps_aside:
        ignored = work.aside.ignored if frames is None else work.ignored
        work.aside.retype(_filled(work, schema), ignored, adapter.columns())
        written = change_by_key(work, mode, frames) if isinstance(mode, KeyedMode) else change_snapshot(work, frames)
        work.aside.close(besides=batch)
    else:
        written = change_batch(work, repeats.screened(work, frames))
    aside = written.outranked + written.unchanged + written.deletes
    receipt = at_end() if at_end else work.receipt
    adapter.record(Entry(receipt, written.rows, mode, schema.names(), aside, *work.times))
    tied = {} if frames is None else work.tied()
    return replace(written, removed=written.removed + had_aside, tied=tied, unsortable=work.unsortable())


def _filled(work: Work, arriving: pl.Schema) -> pl.Schema:
    """Every column that the pipeline has ever filled, in a type that holds all its values.

    The user's own columns are not among them, and so keep their defaults and values.
    """
    known, before = work.aside.schema, work.previous.columns if work.previous else ()
    names = {*known, *arriving, *before, *work.mode.ranking, PIPELINE, BATCH, LINE}
    return pl.Schema(
        {
            name: _or_text(values.wider(known.get(name) or work.adapter.dtype_of(name), arriving.get(name, pl.Null())))
            for name in work.adapter.columns()
            if name in names
        }
    )


def _or_text(dtype: pl.DataType) -> pl.DataType:
    return pl.String() if dtype == pl.Null else dtype
