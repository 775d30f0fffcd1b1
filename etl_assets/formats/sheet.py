"""One sheet of a workbook: its header, and its rows with each cell as Excel shows it in full."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import polars as pl

from etl_assets.columns.column import NUMBERS, Known
from etl_assets.core.names import LINE
from etl_assets.formats import headers
from etl_assets.formats.books import Cells
from etl_assets.formats.cells import SheetFacts, are_moments, cell_text, column_texts, first_uncalculated
from etl_assets.formats.common_keys import CommonKeys
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Uncalculated
from etl_assets.formats.control import other_rows, pass_over
from etl_assets.formats.grid import Grid
from etl_assets.formats.header_rows import possible_headers
from etl_assets.formats.headers import Row
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.text import numbered

_Merges = dict[int, list[tuple[int, int]]]
"""By its top row, the place and bottom row of each cell that is merged downwards. Rows count from 0."""


@dataclass(frozen=True)
class Sheet:
    cells: Cells
    facts: SheetFacts
    names: frozenset[str]
    """The declared headers, folded."""

    def top(self) -> Iterator[Row]:
        styled = self.facts.formatted.filter(pl.col("line") <= headers.SEARCHED)
        formats = {(line, at): self.facts.formats[style] for line, at, style in styled.iter_rows()}

        def text(cell: Any, shown: NumberFormat | None) -> str:
            plain = cell_text(cell) or ""
            if shown and type(cell) in (int, float) and plain not in self.names:
                return shown.padded(cell) or plain
            return plain

        rows = (
            Row(line, [text(cell, formats.get((line, at))) for at, cell in enumerate(row, self.cells.left)])
            for line, row in enumerate(self.cells.rows(), 1)
        )
        return islice((row for row in rows if row.filled), headers.SEARCHED)

    def header(self, reading: Workbook, layout: Layout) -> Row | None:
        if not reading.header:
            names = [headers.header_of(*each) for each in layout.columns.items()]
            return next(self.top(), None) and Row(0, (names + [""] * self.cells.width)[: self.cells.width])
        if layout.columns:
            return headers.find_header(possible_headers(self.top(), reading.header_rows), layout)
        return headers.likely_header(possible_headers(other_rows(self.top(), reading.control), reading.header_rows))


def refuse_uncalculated(sheet: Sheet, after: int, grid: Grid, step: int) -> None:
    """Hold the batch if a cell that would be loaded has a formula without a result. Other cells do not count."""
    used = {*grid.places.declared.values(), *(grid.places.others.values() if grid.layout.keep_others else ())}
    formulas = sheet.facts.formulas.filter(
        pl.col("line") > after, (pl.col("column") - sheet.cells.left).is_in([at for at in used if at is not None])
    )
    if (grid.reading.control or grid.reading.skip_footer) and (formulas["missing"] | formulas["placeholder"]).any():
        chunks = sheet_chunks(sheet, after, replace(grid, info=FileInfo(), top=()), step)
        formulas = formulas.filter(_is_loaded(chunks, grid.reading))
    if line := first_uncalculated(formulas):
        row = next(islice(sheet.cells.rows(), line - 1, None), [])
        raise Uncalculated(line, "\t".join(cell_text(cell) or "" for cell in row))


def _is_loaded(chunks: Iterator[Chunk], reading: CommonKeys) -> pl.Expr:
    """Whether a `line` is neither a control row nor in the footer. A row of formulas without results is in no chunk."""
    control, others = [], []
    for lines in map(Chunk.lines, chunks):
        control.append(pass_over(lines, reading.control, FileInfo()))
        others.append(lines[LINE].filter(~lines[LINE].is_in(control[-1].implode())))
    footer = pl.concat(others).tail(reading.skip_footer)
    loaded = ~pl.col("line").is_in(pl.concat(control).implode())
    return loaded & (pl.col("line") < footer[0]) if len(footer) else loaded


def sheet_chunks(sheet: Sheet, after: int, grid: Grid, step: int) -> Iterator[Chunk]:
    declared = [(name, at, grid.layout.columns[name]) for name, at in grid.places.declared.items() if at is not None]
    by_place = {at: column for _, at, column in declared}
    merges = _merges(sheet, after, {at for _, at, column in declared if column.type in NUMBERS})
    rows = islice(_filled(sheet.cells.rows(), merges) if merges else sheet.cells.rows(), after, None)
    formatted = _formatted(sheet, merges)
    height, spelling = sheet.cells.height, grid.layout.spelling
    for first in range(after + 1, max(height, after + 1) + 1, step):
        # Rows that were kept as lists would each be a job for the garbage collector.
        flat = list(chain.from_iterable(islice(rows, step)))
        cells = [flat[at :: len(grid.header)] for at in range(len(grid.header))]
        lines = numbered(first, len(cells[0]))
        in_chunk = formatted.filter(pl.col("line").is_between(first, first + len(lines) - 1))
        formats = sheet.facts.by_column(in_chunk, first)
        texts = [
            column_texts(each, by_place.get(at, grid.layout.others_as), spelling, formats[at]).alias(str(at))
            for at, each in enumerate(cells)
        ]
        typed = {name: lines.filter(are_moments(cells[at])) for name, at, column in declared if column.format}
        grid.info.done = min(first / height, 1.0)
        chunk = _chunk(pl.DataFrame(texts), first, grid, Known(typed=typed, from_1904=sheet.facts.from_1904))
        # Two columns may be declared under one header, and a cell can mean something else to each.
        own = [
            column_texts(cells[at], column, spelling, formats[at]).gather(chunk.rows[LINE] - first).alias(name)
            for name, at, column in declared
            if column != by_place[at]
        ]
        yield replace(chunk, rows=chunk.rows.with_columns(own)) if own else chunk


def _formatted(sheet: Sheet, merges: _Merges) -> pl.DataFrame:
    """The line, place and style of the cells with a number format. All of a merged cell has the style of its top."""
    cells = sheet.facts.formatted.with_columns(pl.col("column") - sheet.cells.left)
    if not merges or cells.is_empty():
        return cells
    below = [
        (row + 1, at, top + 1) for top, starts in merges.items() for at, end in starts for row in range(top, end + 1)
    ]
    merged = pl.DataFrame(below, ["line", "column", "top"], orient="row")
    spread = merged.join(cells.rename({"line": "top"}), ["top", "column"]).drop("top")
    return pl.concat([cells.join(merged, ["line", "column"], "anti"), spread])


def _chunk(cells: pl.DataFrame, first: int, grid: Grid, known: Known) -> Chunk:
    def records(lines: pl.Series) -> pl.Series:
        cell = pl.all().fill_null("")
        quoted = pl.lit('"') + cell.str.replace_all('"', '""', literal=True) + '"'
        fields = cells[lines - first].select(
            pl.when(cell.str.contains('[",\r\n]')).then(quoted).otherwise(cell).name.keep()
        )
        return fields.select(pl.concat_str(pl.all(), separator=",")).to_series()

    return grid.chunk(cells.with_columns(numbered(first, cells.height).alias(LINE)), records, [], known)


def _merges(sheet: Sheet, after: int, numbers: set[int]) -> _Merges:
    """The cells merged down several rows, whose value belongs to each. A number is left out, or it would add up."""
    starts: _Merges = {}
    for top, bottom, left in sheet.cells.merged:
        if after <= top < bottom and 0 <= (at := left - sheet.cells.left) < sheet.cells.width and at not in numbers:
            starts.setdefault(top, []).append((at, min(bottom, sheet.cells.height - 1)))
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
