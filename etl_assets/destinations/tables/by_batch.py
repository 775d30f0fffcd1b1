"""Changes a table whose mode shows a batch whole or not at all."""

from collections.abc import Iterable

import polars as pl

from etl_assets.core.names import BATCH
from etl_assets.destinations.contract import Written
from etl_assets.destinations.tables.adapter import Where
from etl_assets.destinations.tables.segment import OUTRANKED
from etl_assets.destinations.tables.values import conformed
from etl_assets.destinations.tables.work import Work


def change_batch(work: Work, frames: Iterable[pl.DataFrame] | None) -> Written:
    """Make `frames` the batch's rows. Without them, remove it."""
    gone, rows = work.adapter.replace(work.own_rows, frames, work.previous.columns if work.previous else ())
    return Written(work.adapter.label, rows, gone)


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
        return Written(adapter.label, rows, removed + gone - retired.height, displaced=gone)
    due = adapter.spool(records for _, records in aside.take_batch(str(newest))) if newest else adapter.spool()
    removed += (
        adapter.replace(everything, due, filled)[0] if due.height else adapter.replace(work.own_rows, None, ())[0]
    )
    if frames is None:
        return Written(adapter.label, 0, removed)
    rows = 0
    for records in adapter.as_stored(conformed(frame, aside.schema) for frame in frames):
        aside.add(OUTRANKED, records)
        rows += records.height
    return Written(adapter.label, rows, removed, outranked=rows)
