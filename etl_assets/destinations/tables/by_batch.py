"""Changes a table whose mode shows a batch whole or not at all."""

from collections.abc import Iterable

import polars as pl

from etl_assets.core.names import BATCH
from etl_assets.destinations.contract import Moved, Written
from etl_assets.destinations.tables.adapter import Where
from etl_assets.destinations.tables.segment import OUTRANKED
from etl_assets.destinations.tables.values import conformed
from etl_assets.destinations.tables.work import Work


def change_batch(work: Work, frames: Iterable[pl.DataFrame] | None) -> Written:
    """Make `frames` the batch's rows. Without them, remove it."""
    gone, rows = work.adapter.replace(work.own_rows, frames, work.previous.columns if work.previous else ())
    return Written(work.adapter.label, rows, gone, moved=Moved(gone, rows))


def change_snapshot(work: Work, frames: Iterable[pl.DataFrame] | None) -> Written:
    """The same, where only the newest batch is shown."""
    adapter, aside, pipeline, batch = work.adapter, work.aside, work.receipt.pipeline, work.receipt.batch
    filled, everything = aside.schema.names(), Where(pipeline)
    frames = None if frames is None else adapter.spool(work.received(frames)) if work.mode.time else frames
    removed = sum(records.height for _, records in aside.take_batch(batch))
    newest = work.batches(with_own=frames is not None)[BATCH].last()
    if newest == batch:
        retired = adapter.spool(adapter.read(Where(pipeline, besides=batch), aside.schema))
        for records in retired:
            aside.add(OUTRANKED, records)
        gone, rows = adapter.replace(everything, frames, filled)
        return Written(adapter.label, rows, removed + gone - retired.height, displaced=gone, moved=Moved(gone, rows))
    due = adapter.spool(records for _, records in aside.take_batch(str(newest))) if newest else adapter.spool()
    leaving, entering = (everything, due) if due.height else (work.own_rows, None)
    moved = Moved(*adapter.replace(leaving, entering, filled if due.height else ()))
    removed += moved.taken_out
    if frames is None:
        return Written(adapter.label, 0, removed, moved=moved)
    rows = 0
    for records in adapter.as_stored(conformed(frame, aside.schema) for frame in frames):
        aside.add(OUTRANKED, records)
        rows += records.height
    return Written(adapter.label, rows, removed, outranked=rows, moved=moved)
