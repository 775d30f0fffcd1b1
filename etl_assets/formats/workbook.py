"""Workbooks: finds the sheet and its header, and gives each cell as Excel shows it in full."""

import zipfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from typing import Any
from xml.parsers.expat import ExpatError

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from etl_assets.columns.column import NUMBERS, Known
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, fold, unknown
from etl_assets.formats import headers
from etl_assets.formats.archives import Zip
from etl_assets.formats.cells import SheetFacts, are_moments, cell_text, changes_values, column_texts
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Unsettled
from etl_assets.formats.control import other_rows
from etl_assets.formats.grid import Grid
from etl_assets.formats.headers import Row
from etl_assets.formats.kinds import Xlsx
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.text import numbered
from etl_assets.formats.workbook_parts import Package

_CELL_BYTES = 32
_DAMAGE = (CalamineError, *Zip.damage, ExpatError, KeyError, ValueError, RuntimeError, OSError)

_Merges = dict[int, list[tuple[int, int]]]
"""By its top row, the place and bottom row of each cell that is merged downwards. Rows count from 0."""


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    facts: SheetFacts

    @property
    def left(self) -> int:
        return self.cells.start[1] if self.cells.start else 0

    def rows(self) -> Iterator[list[Any]]:
        """From the sheet's first row, and from the first column that is in use."""
        return self.cells.iter_rows(preserve_errors=True, empty_as_none=True) if self.cells.start else iter(())

    def top(self) -> Iterator[Row]:
        rows = (Row(line, [cell_text(cell) or "" for cell in row]) for line, row in enumerate(self.rows(), 1))
        return islice((row for row in rows if row.filled), headers.SEARCHED)

    def header(self, reading: Xlsx, layout: Layout) -> Row | None:
        if not reading.header:
            names = [headers.header_of(*each) for each in layout.columns.items()]
            return next(self.top(), None) and Row(0, (names + [""] * self.cells.width)[: self.cells.width])
        if layout.columns:
            return headers.find_header(self.top(), layout)
        return headers.likely_header(other_rows(list(self.top()), reading.control))


def read(content: Content[Xlsx], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading = content.reading
    try:
        with _xlsx(content, layout) as (book, facts):
            sheet, header = _choose(book, facts, reading, layout.by_header)
    except _DAMAGE:
        raise Held('the file is cut off, damaged or not a workbook. Have it sent again, or set "format".') from None
    if len(header.cells) > reading.limits.columns:
        raise reading.limits.exceeded("columns", "the number of columns")
    if not reading.header and len(header.cells) < sum(not column.optional for column in layout.columns.values()):
        raise Held(f'the sheet has {len(header.cells)} columns, fewer than are declared, and "header" is false.')
    places = (
        headers.match(header.cells, layout, sheet.left)
        if reading.header
        else headers.in_declared_order(len(header.cells), layout, sheet.left)
    )
    top = list(takewhile(lambda row: row.line <= header.line, sheet.top()))
    grid = Grid(header.cells, places, layout, info, reading, top, sheet.left)
    _refuse_uncalculated(sheet, header, grid)
    return _chunks(sheet, header.line, grid, max(content.chunk_bytes // (_CELL_BYTES * len(header.cells)), 1))


@contextmanager
def _xlsx(content: Content[Xlsx], layout: Layout) -> Iterator[tuple[CalamineWorkbook, Callable[[str], SheetFacts]]]:
    """The open workbook, and the way to a sheet's facts. Nothing else in this module is particular to .xlsx."""
    columns = [*layout.columns.values(), *[layout.others_as] * layout.keep_others]

    def wanted(number_format: NumberFormat) -> bool:
        return any(changes_values(number_format, column) for column in columns)

    with content.on_disk() as path, zipfile.ZipFile(path) as archive:
        package = Package(archive, content.reading.limits, wanted)
        with package.for_calamine(path, content.scratch) as file, CalamineWorkbook.from_filelike(file) as book:
            yield book, package.facts


def _choose(
    book: CalamineWorkbook, facts_of: Callable[[str], SheetFacts], reading: Xlsx, layout: Layout
) -> tuple[_Sheet, Row]:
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
            facts = facts_of(name)
            sheet = _Sheet(book.get_sheet_by_name(name, load_merged_cells=True), facts)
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


def _refuse_uncalculated(sheet: _Sheet, header: Row, grid: Grid) -> None:
    """Only in a cell that would be loaded: a title, a footer or an ignored column may have such a formula."""
    used = {*grid.places.declared.values(), *(grid.places.others.values() if grid.layout.keep_others else ())}
    cells = sheet.facts.uncalculated.filter(
        pl.col("line") > header.line, (pl.col("column") - sheet.left).is_in([at for at in used if at is not None])
    )
    if cells.height and (line := cells["line"].sort()[0]) < _footer_line(sheet, grid.reading.skip_footer):
        raise Held(
            f"line {line}: a formula has no stored result, since it was never calculated. "
            "Open the workbook in a spreadsheet, recalculate all of it, and save it."
        )


def _footer_line(sheet: _Sheet, rows: int) -> float:
    filled = (line for line, row in enumerate(sheet.rows(), 1) if any(cell not in (None, "") for cell in row))
    return deque(filled, rows)[0] if rows else float("inf")


def _chunks(sheet: _Sheet, after: int, grid: Grid, step: int) -> Iterator[Chunk]:
    declared = [(name, at, grid.layout.columns[name]) for name, at in grid.places.declared.items() if at is not None]
    by_place = {at: column for _, at, column in declared}
    merges = _merges(sheet, after, {at for _, at, column in declared if column.type in NUMBERS})
    rows = islice(_filled(sheet.rows(), merges) if merges else sheet.rows(), after, None)
    formatted = _formatted(sheet, merges)
    height, mark = sheet.cells.total_height + 1, grid.layout.decimal_mark
    for first in range(after + 1, max(height, after + 1) + 1, step):
        # Rows that were kept as lists would each be a job for the garbage collector.
        flat = list(chain.from_iterable(islice(rows, step)))
        cells = [flat[at :: len(grid.header)] for at in range(len(grid.header))]
        lines = numbered(first, len(cells[0]))
        formats = _formats(formatted.filter(pl.col("line").is_between(first, first + len(lines) - 1)), first, sheet)
        texts = [
            column_texts(each, by_place.get(at, grid.layout.others_as), mark, formats[at]).alias(str(at))
            for at, each in enumerate(cells)
        ]
        typed = {name: lines.filter(are_moments(cells[at])) for name, at, column in declared if column.format}
        grid.info.done = min(first / height, 1.0)
        chunk = _chunk(pl.DataFrame(texts), first, grid, Known(typed=typed, from_1904=sheet.facts.from_1904))
        # Two columns may be declared under one header, and a cell can mean something else to each.
        own = [
            column_texts(cells[at], column, mark, formats[at]).gather(chunk.rows[LINE] - first).alias(name)
            for name, at, column in declared
            if column != by_place[at]
        ]
        yield replace(chunk, rows=chunk.rows.with_columns(own)) if own else chunk


def _formatted(sheet: _Sheet, merges: _Merges) -> pl.DataFrame:
    """The line, place and style of the cells with a number format. All of a merged cell has the style of its top."""
    cells = sheet.facts.formatted.with_columns(pl.col("column") - sheet.left)
    if not merges or cells.is_empty():
        return cells
    below = [
        (row + 1, at, top + 1) for top, starts in merges.items() for at, end in starts for row in range(top, end + 1)
    ]
    merged = pl.DataFrame(below, ["line", "column", "top"], orient="row")
    spread = merged.join(cells.rename({"line": "top"}), ["top", "column"]).drop("top")
    return pl.concat([cells.join(merged, ["line", "column"], "anti"), spread])


def _formats(cells: pl.DataFrame, first: int, sheet: _Sheet) -> dict[int, list[tuple[NumberFormat, Sequence[int]]]]:
    """By place, each number format with the positions in the chunk that have it."""
    found: dict[int, list[tuple[NumberFormat, Sequence[int]]]] = defaultdict(list)
    for at, style, positions in cells.group_by("column", "style").agg(pl.col("line") - first).iter_rows():
        found[at].append((sheet.facts.formats[style], positions))
    return found


def _chunk(cells: pl.DataFrame, first: int, grid: Grid, known: Known) -> Chunk:
    def records(lines: pl.Series) -> pl.Series:
        cell = pl.all().fill_null("")
        quoted = pl.lit('"') + cell.str.replace_all('"', '""', literal=True) + '"'
        fields = cells[lines - first].select(
            pl.when(cell.str.contains('[",\r\n]')).then(quoted).otherwise(cell).name.keep()
        )
        return fields.select(pl.concat_str(pl.all(), separator=",")).to_series()

    return grid.chunk(cells.with_columns(numbered(first, cells.height).alias(LINE)), records, [], known)


def _merges(sheet: _Sheet, after: int, numbers: set[int]) -> _Merges:
    """A cell that is merged down several rows belongs to each. In a number column it would be counted twice."""
    starts: _Merges = {}
    for (top, left), (bottom, _) in sheet.cells.merged_cell_ranges:
        if after <= top < bottom and 0 <= (at := left - sheet.left) < sheet.cells.width and at not in numbers:
            starts.setdefault(top, []).append((at, min(bottom, sheet.cells.total_height)))
    return starts


def _filled(rows: Iterator[list[Any]], starts: _Merges) -> Iterator[list[Any]]:
    running: list[tuple[int, int, Any]] = []
    for number, row in enumerate(rows):
        running = [each for each in running if number <= each[1]]
        if any(cell is not None for cell in row):
            for at, _, value in running:
                row[at] = value
        running += [(at, bottom, row[at]) for at, bottom in starts.get(number, ())]
        yield row
