"""Changes a table whose mode shows a batch whole or not at all."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Written
from etl_assets.destinations.tables.in_place import replace_rows
from etl_assets.destinations.tables.modes import Mode
from etl_assets.destinations.tables.writer import Writer


def change_by_batch(writer: Writer, mode: Mode, names: list[str], frames: Iterable[pl.DataFrame] | None) -> Written:
    """Make `frames`, which have the columns `names`, the batch's rows. Without them, remove it."""
    books, pipeline, batch = writer.books, writer.receipt.pipeline, writer.receipt.batch
    rivals = [writer.rival.receipt.batch] if writer.rival else []
    shown = mode.shown_batches(sorted([*rivals, batch] if frames else rivals, key=natural_key, reverse=True))
    if frames and batch in shown:
        leaving, retired = writer.of_batch, 0
        if mode.lists_everything:
            leaving = writer.of_pipeline
            others = f"{leaving} and _batch <> {books.database.literal(batch)}"
            retired = writer.insert(books.table, books.outranked, others)
        gone, rows = replace_rows(writer, leaving, batch, names, partial(writer.load, frames=frames))
        return Written(books.label, rows, gone - retired, displaced=gone if mode.lists_everything else 0)
    due = books.of_batch(pipeline, shown[0]) if shown and mode.keeps_outranked else None
    if due and books.database.count(books.outranked, due):
        bring_back = partial(writer.move, books.outranked, condition=due)
        gone, _ = replace_rows(writer, writer.of_pipeline, shown[0], writer.loaded, bring_back)
    else:
        gone = writer.delete(books.table, writer.of_batch)
    if frames:  # These rows may have to be shown one day, so a missing right to insert is met now.
        writer.insert(books.outranked, books.table, "false")
    rows = writer.load(books.outranked, frames) if frames else 0
    return Written(books.label, rows, gone, outranked=rows)
