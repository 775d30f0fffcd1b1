"""The rows above a header. A title is passed over, and a record there holds the batch, since it would be lost."""

from collections.abc import Sequence

import polars as pl

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.core.errors import Held
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.control import as_lines, pass_over
from etl_assets.formats.headers import Places, Row
from etl_assets.formats.kinds import GridFormat


class RecordAboveHeader(Held):
    def __init__(self, row: Row, header: Row) -> None:
        super().__init__(
            f"line {row.line}: the row looks like a record, but stands above the header on line {header.line}. "
            'If it is a title, name it under "control" in extract. Otherwise have the file sent with its header first.'
        )
        self.row = row


def pass_over_top(top: Sequence[Row], places: Places, layout: Layout, reading: GridFormat, info: FileInfo) -> None:
    """Note the rows down to the header, which is the last of `top`, as skipped."""
    *above, header = top
    if above:
        named = set(pass_over(as_lines(above), reading.control, info))
        titles = [row for row in above if row.line not in named]
        if records := _converting([row for row in titles if _is_full(row, header)], places, layout):
            raise RecordAboveHeader(records[0], header)
        info.skip("title", as_lines(titles))
    _refuse_record_as_header(header, places, layout, reading)
    info.skip("header", as_lines([header]))


def _refuse_record_as_header(header: Row, places: Places, layout: Layout, reading: GridFormat) -> None:
    """Where every column is found by position, no name shows that the first row is a header."""
    if layout.by_header.columns or "header" in reading.model_fields_set:
        return
    if any(column.type != "text" for column in layout.columns.values()) and _converting([header], places, layout):
        raise Held(f'line {header.line}: the header looks like a record. Set "header" under extract to false or true.')


def _is_full(row: Row, header: Row) -> bool:
    """It has the header's width, and most of its cells are filled."""
    return row.width <= header.width <= len(row.cells) and row.filled * 2 > header.filled


def _converting(rows: list[Row], places: Places, layout: Layout) -> list[Row]:
    for name, at in places.declared.items():
        if at is None or not rows:
            continue
        column, cells = layout.columns[name], pl.Series([row.cells[at] for row in rows], dtype=pl.String)
        failed = set(convert(cells, column, layout.spelling).failed)
        if failed and rows[0].typed:
            plain = Column(type="float" if column.type == "decimal" else column.type)
            failed &= set(convert(cells, plain, Spelling()).failed)
        rows = [row for position, row in enumerate(rows) if position not in failed]
    return rows
