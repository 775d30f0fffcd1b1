"""Notices a closing total that the pipeline does not name, and that would load as a record."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.footers import Sums
from etl_assets.formats.labels import TOTAL, has_label


def noting_a_total(
    chunks: Iterable[Chunk], records: Callable[[FileInfo], Iterator[Chunk]], layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """The same chunks. `info` is told if the last record is valid, has a total's label, and adds up the others.

    Only for such a label are the `records` read a second time.
    """
    last = None
    for chunk in chunks:
        last = chunk if chunk.rows.height else last
        yield chunk
    if last is None:
        return
    row = last.rows.tail(1)
    if any(has_label("", [cell], TOTAL) for column in row if column.dtype == pl.String for cell in column):
        typed, findings = Checks(layout.columns, layout.spelling).apply(row, last.known)
        line = row[LINE][0]
        if not findings and Sums.above(line, records(FileInfo()), layout).one_is_in(typed.row(0, named=True)):
            info.unnamed_totals.append(f"line {line}")
