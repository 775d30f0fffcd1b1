"""Reads a sheet back, whichever spreadsheet has saved it and in whatever order its rows and columns now stand."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from python_calamine import CellError

from etl_assets.columns.column import NUMBERS, Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.limits import PastLimit
from etl_assets.core.names import LINE, PART
from etl_assets.engine.sheet.form import DROP, EMPTY, HELP_TAB, PROBLEMS, STAMP_LABEL, Stamp, header_for, meant, shown
from etl_assets.engine.stages.amended import column_named, source_of
from etl_assets.formats import reader
from etl_assets.formats.books import Book
from etl_assets.formats.cells import cell_text, column_texts, first_uncalculated
from etl_assets.formats.contract import Layout
from etl_assets.formats.kinds import Workbook
from etl_assets.formats.reading import Reading
from etl_assets.formats.workbook import damage_held, open_book
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.overlay import Value

_EXACT_BELOW = 10**15
_NO_WORKBOOK = "The sheet cannot be read: it is not a workbook, is damaged, or has a password. Save it as .xlsx."


class Cell(NamedTuple):
    value: Any
    """As the spreadsheet has typed it."""
    text: str
    """As its column reads it."""

    def stored(self, name: str, layout: Layout) -> Value:
        """The cell as an overlay keeps it, in a form that a later change of the pipeline's spelling leaves alone."""
        source, text = source_of(name, layout), None if self.text.strip().lower() == EMPTY else self.text or None
        if text and type(self.value) in (int, float):
            mark = layout.decimal_mark if column_named(name, layout).type in NUMBERS else "."
            return Value(text=text.replace(mark, "."), kind="number", source=source)
        return Value(text=text, kind="date" if isinstance(self.value, dt.date) else "text", source=source)


class FilledRow(NamedTuple):
    number: int
    """As the spreadsheet shows it."""
    part: str | None
    line: int
    drop: bool
    cells: Mapping[str, Cell]

    def changes(self, before: Mapping[str, str | None], layout: Layout) -> dict[str, Value]:
        """The cells that no longer have the text that the sheet was given."""
        columns = {name: column_named(name, layout) for name in self.cells}
        found = {name: one for name, one in self.cells.items() if _differs(one, shown(before.get(name)), columns[name])}
        for name, cell in found.items():
            where = f'In row {self.number} of the sheet, the cell under "{name}"'
            if name not in before:
                raise PipelineError(f"{where} is in a column that the record's part does not have. Clear it.")
            if isinstance(cell.value, CellError):
                raise PipelineError(f"{where} shows a formula's error. Type the value itself.")
            if type(cell.value) in (int, float) and abs(cell.value) >= _EXACT_BELOW and columns[name].type != "float":
                raise PipelineError(f"{where} has more digits than a spreadsheet's number keeps. Type it as text.")
        return {name: Cell(cell.value, meant(cell.text)).stored(name, layout) for name, cell in found.items()}


def _differs(cell: Cell, given: str, column: Column) -> bool:
    with suppress(ValueError):
        if column.type in ("text", "integer") and type(cell.value) in (int, float) and given.isdecimal():
            return f"{float(given):.15g}" != f"{cell.value:.15g}"  # Made a number, 007 has not been changed to 7.
    text = cell.text.replace("\r\n", "\n")
    return text != given and bool(text.strip() or given)


@contextmanager
def opened(path: Path, pipeline: Pipeline, scratch: Path) -> Iterator[Book]:
    try:
        # Under the suffix .xls, the content tells which of the three kinds of workbook it is.
        with damage_held(), reader.opened(path, "sheet.xls", Reading(), scratch, reader.CHUNK_BYTES) as content:
            if not isinstance(content.reading, Workbook):
                raise PipelineError(_NO_WORKBOOK)
            with open_book(content, pipeline.validation.layout) as book:
                yield book
    except PastLimit:
        raise PipelineError("The sheet is too large to read. Delete what is not a rejected record.") from None
    except Held:
        raise PipelineError(_NO_WORKBOOK) from None


def stamp_of(book: Book) -> Stamp:
    for name in reversed(list(book.visible)):
        for row in book.load(name)[0].rows():
            if row[0] == STAMP_LABEL and (stamp := Stamp.from_code("".join(map(str, row[1:2])))):
                return stamp
    raise PipelineError(
        f'The sheet has no tab "{HELP_TAB}" with a code, so it cannot be told which delivery it is for. '
        'Make the changes in the workbook that "etl rejects" wrote.'
    )


def rows_of(book: Book, pipeline: Pipeline, columns: Sequence[str]) -> Iterator[FilledRow]:
    """Those that are not empty. A column that the person has added, say for notes, is passed over."""
    cells, facts = next((tab for tab in map(book.load, book.visible) if _is_of_records(tab[0].rows())), (None, None))
    if not (cells and facts):
        raise PipelineError(f'No tab of the sheet has the columns "{LINE}" and "{PROBLEMS}" in its first row.')
    header, *rows = cells.rows()
    places = _places([cell_text(cell) or "" for cell in header], header_for(pipeline, columns))
    used = pl.col("column").is_in([at + cells.left for at in places.values()])
    if number := first_uncalculated(facts.formulas.filter(used)):
        raise PipelineError(f"Row {number} of the sheet has a formula that was never calculated. Type the value.")
    layout, formats = pipeline.plan.layout, facts.by_column(facts.formatted.filter(pl.col("line") > 1), 2)
    texts = {
        name: column_texts(
            [row[at] for row in rows],
            column_named(name, layout) if name in columns else Column(),
            layout.spelling,
            formats[at + cells.left],
        ).fill_null("")
        for name, at in places.items()
    }
    drops = convert(texts[DROP], Column(type="boolean"), Spelling())
    if len(drops.failed):
        raise PipelineError(f'In row {drops.failed[0] + 2} of the sheet, "{DROP}" is neither yes, no nor empty.')
    for number, (row, text, drop) in enumerate(
        zip(rows, pl.DataFrame(texts).iter_rows(named=True), drops.values, strict=True), 2
    ):
        if not "".join(text.values()).strip():
            continue
        if not (line := text[LINE].strip()).isdecimal():
            raise PipelineError(f'Row {number} of the sheet has no number under "{LINE}". A record cannot be added.')
        values = {name: Cell(row[places[name]], text[name]) for name in columns}
        yield FilledRow(number, meant(text[PART]) if PART in text else None, int(line), bool(drop), values)


def _is_of_records(rows: Iterator[list[Any]]) -> bool:
    return any(cell in (LINE, PROBLEMS, DROP) for cell in next(rows, []))


def _places(header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    for name in names:
        if (count := header.count(shown(name))) != 1:
            fault = f'has the column "{name}" {count} times' if count else f'lacks the column "{name}"'
            raise PipelineError(f'The sheet {fault}. Put that right, or get a new sheet with "etl rejects".')
    return {name: header.index(shown(name)) for name in names}
