"""Workbooks: finds the sheet and its header, and gives each cell as Excel shows it in full."""

import pkgutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any
from xml.parsers.expat import ExpatError

import polars as pl

from etl_assets.columns.column import NUMBERS, Known
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats import headers
from etl_assets.formats.archives import Zip
from etl_assets.formats.books import CELL_BYTES, DAMAGED, Book, Cells
from etl_assets.formats.cells import (
    SheetFacts,
    are_moments,
    cell_text,
    changes_values,
    column_texts,
    first_uncalculated,
)
from etl_assets.formats.content import Content, Table
from etl_assets.formats.contract import Chunk, CommonKeys, FileInfo, Layout, Uncalculated, Unsettled
from etl_assets.formats.control import other_rows, pass_over
from etl_assets.formats.grid import Grid
from etl_assets.formats.header_rows import possible_headers
from etl_assets.formats.headers import Row
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.parts import can_match_several, selected
from etl_assets.formats.text import numbered

_DAMAGE = (*Zip.damage, ExpatError, KeyError, ValueError, RuntimeError, OSError)

_Merges = dict[int, list[tuple[int, int]]]
"""By its top row, the place and bottom row of each cell that is merged downwards. Rows count from 0."""


@dataclass(frozen=True)
class _Sheet:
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
        return headers.likely_header(
            possible_headers(other_rows(list(self.top()), reading.control), reading.header_rows)
        )


def sheets(content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[tuple[str, Table]]:
    """Those that are to be read. Parts are loaded one at a time."""
    reading, by_header = content.reading, layout.by_header
    with _damage_held(), _opened(content, layout) as book:
        names = list(book.visible)
        if reading.sheet is None:
            # A hidden sheet is taken only if no visible one has the columns.
            groups = [[name for name in names if book.visible[name] == shown] for shown in (True, False)]
        else:
            groups = [selected(reading.sheet, names, "sheet", "sheet")]
        if can_match_several(reading.sheet):
            tried = groups[0]
            for name in tried:
                yield name, partial(_read_part, book, name, content, layout)
        else:
            name, sheet, header = _choose(book, groups, reading, by_header)
            tried = [each for group in groups[: 1 + (name not in groups[0])] for each in group]
            yield "", partial(_read, sheet, header, content, layout)
        if info.left_out is not None:
            info.left_out += [name for name in names if name not in tried and _fits(book, name, reading, by_header)]


def sheet_names(content: Content[Workbook]) -> dict[str, bool]:
    """By name, whether each sheet is shown."""
    with _damage_held(), _opened(content, Layout({})) as book:
        return dict(book.visible)


@contextmanager
def _damage_held() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise Held(DAMAGED) from None


def _fits(book: Book, name: str, reading: Workbook, layout: Layout) -> bool:
    """Whether a sheet that is not read has the columns. Whatever is wrong with it holds nothing."""
    with suppress(Held), _damage_held():
        return not _is_too_narrow(_choose(book, [[name]], reading, layout)[2], reading, layout)
    return False


def _is_too_narrow(header: Row, reading: Workbook, layout: Layout) -> bool:
    return not reading.header and len(header.cells) < sum(not column.optional for column in layout.columns.values())


def _read_part(book: Book, name: str, content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    with _damage_held():
        try:
            _, sheet, header = _choose(book, [[name]], content.reading, layout.by_header)
        except Held as error:
            cure = ' If this sheet is not to be read, narrow "sheet".'
            raise Held(f"{error}{cure}", brief=error.brief + cure) from None
    return _read(sheet, header, content, layout, info)


def _read(sheet: _Sheet, header: Row, content: Content[Workbook], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    reading = content.reading
    content.allowance.add(sheet.cells.width * sheet.cells.height * CELL_BYTES)
    if len(header.cells) > reading.limits.columns:
        raise reading.limits.exceeded("columns", "the number of columns")
    if _is_too_narrow(header, reading, layout):
        raise Held(f'the sheet has {len(header.cells)} columns, fewer than are declared, and "header" is false.')
    places = (
        headers.match(header.cells, layout, sheet.cells.left)
        if reading.header
        else headers.in_declared_order(len(header.cells), layout, sheet.cells.left)
    )
    top = list(takewhile(lambda row: row.line <= header.line, sheet.top()))
    grid = Grid(header.cells, places, layout, info, reading, top, sheet.cells.left)
    step = max(content.chunk_bytes // (CELL_BYTES * len(header.cells)), 1)
    _refuse_uncalculated(sheet, header.line, grid, step)
    return _chunks(sheet, header.line, grid, step)


@contextmanager
def _opened(content: Content[Workbook], layout: Layout) -> Iterator[Book]:
    columns = [*layout.columns.values(), *[layout.others_as] * layout.keep_others]
    numbered_headers = layout.keep_others or any(map(str.isdigit, "".join(_names(layout))))

    def wanted(number_format: NumberFormat) -> bool:
        if number_format.pads and numbered_headers:
            return True
        return any(changes_values(number_format, column) for column in columns)

    opened = pkgutil.resolve_name(f"{__package__}.{content.reading.opener}:opened")
    with content.on_disk() as path, opened(path, wanted, content.reading.limits, content.scratch) as book:
        yield book


def _names(layout: Layout) -> frozenset[str]:
    return frozenset(headers.wanted_headers(layout))


def _choose(book: Book, groups: list[list[str]], reading: Workbook, layout: Layout) -> tuple[str, _Sheet, Row]:
    """The one sheet that has the columns, of the first group in which any has."""
    tops: list[Row] = []
    for group in groups:
        found = {}
        for name in group:
            sheet = _Sheet(*book.load(name), _names(layout))
            if header := sheet.header(reading, layout):
                found[name] = name, sheet, header
            else:
                tops += possible_headers(sheet.top(), reading.header_rows)
        if len(found) > 1:
            shown = ", ".join(f'"{name}"' for name in found)
            widest_first = sorted(found, key=lambda name: -found[name][2].filled)
            raise Unsettled(
                f'the sheets {shown} all fit. Set "sheet" under extract to one of them, or a list.',
                "sheet",
                widest_first,
            )
        if found:
            return found.popitem()[1]
    raise headers.no_header(tops, headers.likely_header(tops), layout) if tops else Held("the sheet is empty.")


def _refuse_uncalculated(sheet: _Sheet, after: int, grid: Grid, step: int) -> None:
    """Only the cells that would be loaded count. A formula in any other holds nothing, and vouches for nothing."""
    used = {*grid.places.declared.values(), *(grid.places.others.values() if grid.layout.keep_others else ())}
    formulas = sheet.facts.formulas.filter(
        pl.col("line") > after, (pl.col("column") - sheet.cells.left).is_in([at for at in used if at is not None])
    )
    if (grid.reading.control or grid.reading.skip_footer) and (formulas["missing"] | formulas["placeholder"]).any():
        chunks = _chunks(sheet, after, replace(grid, info=FileInfo(), top=()), step)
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


def _chunks(sheet: _Sheet, after: int, grid: Grid, step: int) -> Iterator[Chunk]:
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
        formats = _formats(formatted.filter(pl.col("line").is_between(first, first + len(lines) - 1)), first, sheet)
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


def _formatted(sheet: _Sheet, merges: _Merges) -> pl.DataFrame:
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
