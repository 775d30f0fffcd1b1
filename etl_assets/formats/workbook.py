"""Workbooks: finds the sheet and its header, and gives each cell as Excel shows it in full."""

import datetime as dt
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from etl_assets.columns.column import NUMBERS, Known
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, fold, unknown
from etl_assets.formats import headers
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Reading, Unsettled
from etl_assets.formats.grid import Grid
from etl_assets.formats.headers import Row
from etl_assets.formats.text import numbered
from etl_assets.formats.typed import float_text
from etl_assets.formats.workbook_parts import Cell, inspect

_CELL_BYTES = 32
_DIGITS = 15


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet

    @property
    def left(self) -> int:
        return self.cells.start[1] if self.cells.start else 0

    def rows(self) -> Iterator[list[Any]]:
        """From the sheet's first row, and from the first column that is in use."""
        return self.cells.iter_rows(preserve_errors=True, empty_as_none=True) if self.cells.start else iter(())

    def top(self) -> Iterator[Row]:
        rows = (Row(line, [_text(cell) or "" for cell in row]) for line, row in enumerate(self.rows(), 1))
        return islice((row for row in rows if row.filled), headers.SEARCHED)

    def header(self, reading: Reading, layout: Layout) -> Row | None:
        if not reading.header:
            names = [headers.header_of(*each) for each in layout.columns.items()]
            return next(self.top(), None) and Row(0, (names + [""] * self.cells.width)[: self.cells.width])
        return headers.find_header(self.top(), layout) if layout.columns else headers.likely_header(self.top())


def read(content: Content, layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading = content.reading
    with content.on_disk() as path:
        try:
            uncalculated = inspect(path, reading.limits)
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                sheet, header = _choose(book, reading, layout)
        except (CalamineError, zipfile.BadZipFile, KeyError, ValueError, RuntimeError, OSError):
            raise Held('the file is cut off, damaged or not a workbook. Have it sent again, or set "format".') from None
    if len(header.cells) > reading.limits.columns:
        raise reading.limits.exceeded("columns", "the number of columns")
    if not reading.header and len(header.cells) < sum(not column.optional for column in layout.columns.values()):
        raise Held(f'the sheet has {len(header.cells)} columns, fewer than are declared, and "header" is false.')
    places = (
        headers.match(header.cells, layout) if reading.header else headers.in_declared_order(len(header.cells), layout)
    )
    top = list(takewhile(lambda row: row.line <= header.line, sheet.top()))
    grid = Grid(header.cells, places, layout, info, reading, top)
    _refuse_uncalculated(uncalculated.get(sheet.cells.name, ()), sheet, header, grid)
    return _chunks(sheet, header.line, grid, max(content.chunk_bytes // (_CELL_BYTES * len(header.cells)), 1))


def _choose(book: CalamineWorkbook, reading: Reading, layout: Layout) -> tuple[_Sheet, Row]:
    """A hidden sheet is taken only if no visible one has the columns."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    groups = [
        [each.name for each in sheets if (each.visible == SheetVisibleEnum.Visible) == shown] for shown in (True, False)
    ]
    if reading.sheet is not None:
        groups = [
            [reading.sheet] if reading.sheet in names else [each for each in names if fold(each) == fold(reading.sheet)]
        ]
        if not groups[0]:
            raise Held(f'"sheet" names an {unknown("sheet", reading.sheet, names)}')
    tops: list[Row] = []
    for group in groups:
        found = {}
        for name in group:
            sheet = _Sheet(book.get_sheet_by_name(name, load_merged_cells=True))
            if header := sheet.header(reading, layout):
                found[name] = sheet, header
            else:
                tops += sheet.top()
        if len(found) > 1:
            shown = ", ".join(f'"{name}"' for name in found)
            widest_first = sorted(found, key=lambda name: -found[name][1].filled)
            raise Unsettled(
                f'the sheets {shown} all fit. Set "sheet" under extract to one of them.', "sheet", widest_first
            )
        if found:
            return found.popitem()[1]
    raise headers.no_header(tops, headers.likely_header(tops), layout) if tops else Held("the sheet is empty.")


def _refuse_uncalculated(cells: Iterable[Cell], sheet: _Sheet, header: Row, grid: Grid) -> None:
    used = {*grid.places.declared.values(), *(grid.places.others.values() if grid.layout.keep_others else ())}
    for row, column in cells:
        if row >= header.line and column - sheet.left in used:
            raise Held(
                f"line {row + 1}: a formula has no stored result. Open the workbook in a spreadsheet and save it."
            )


def _chunks(sheet: _Sheet, after: int, grid: Grid, step: int) -> Iterator[Chunk]:
    columns = grid.layout.columns
    numbers = {at for name, at in grid.places.declared.items() if columns[name].type in NUMBERS}
    rows = islice(_unmerged(sheet, after, numbers), after, None)
    height = sheet.cells.total_height + 1
    for first in range(after + 1, max(height, after + 1) + 1, step):
        by_place = list(zip(*islice(rows, step), strict=True)) or [()] * len(grid.header)
        marks = (grid.layout.decimal_mark if at in numbers else "." for at in range(len(by_place)))
        texts = [
            _texts(cells, mark).alias(str(at)) for at, (cells, mark) in enumerate(zip(by_place, marks, strict=True))
        ]
        grid.info.done = min(first / height, 1.0)
        yield _chunk(pl.DataFrame(texts), first, grid)


def _chunk(cells: pl.DataFrame, first: int, grid: Grid) -> Chunk:
    def records(lines: pl.Series) -> pl.Series:
        cell = pl.all().fill_null("")
        quoted = pl.lit('"') + cell.str.replace_all('"', '""', literal=True) + '"'
        fields = cells[lines - first].select(
            pl.when(cell.str.contains('[",\r\n]')).then(quoted).otherwise(cell).name.keep()
        )
        return fields.select(pl.concat_str(pl.all(), separator=",")).to_series()

    return grid.chunk(cells.with_columns(numbered(first, cells.height).alias(LINE)), records, [], Known())


def _unmerged(sheet: _Sheet, after: int, numbers: set[int | None]) -> Iterator[list[Any]]:
    """A cell that is merged down several rows belongs to each. In a number column it would be counted twice."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.cells.merged_cell_ranges:
        if after <= top < bottom and 0 <= (at := left - sheet.left) < sheet.cells.width and at not in numbers:
            starts.setdefault(top, []).append((at, bottom))
    return _filled(sheet.rows(), starts) if starts else sheet.rows()


def _filled(rows: Iterator[list[Any]], starts: dict[int, list[tuple[int, int]]]) -> Iterator[list[Any]]:
    running: list[tuple[int, int, Any]] = []
    for number, row in enumerate(rows):
        running = [each for each in running if number <= each[1]]
        if any(cell is not None for cell in row):
            for at, _, value in running:
                row[at] = value
        running += [(at, bottom, row[at]) for at, bottom in starts.get(number, ())]
        yield row


def _texts(cells: Sequence[Any], mark: str) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds == {dt.date}:
        return pl.Series(cells, dtype=pl.Date).cast(pl.String)
    if kinds == {float}:
        texts = float_text(pl.Series(cells, dtype=pl.Float64))
        if len(long := (texts.str.len_bytes() > _DIGITS).arg_true()):
            texts.scatter(long, [_number(cells[at]) for at in long])
        return texts.str.replace(".", mark, literal=True)
    return pl.Series([_text(cell, mark) for cell in cells], dtype=pl.String)


def _text(cell: Any, mark: str = ".") -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return _number(cell).replace(".", mark)
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell).upper()


def _number(value: float) -> str:
    """Excel shows 15 digits, so 0.1 + 0.2 is 0.3. A whole number that a float holds exactly keeps them all."""
    return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else f"{value:.{_DIGITS}g}"
