"""Opens an .xlsx workbook. Calamine gives its values, and its parts tell the rest."""

import datetime as dt
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.books import DAMAGED, Book, Cells, OpenFile, Wanted
from etl_assets.formats.cells import SheetFacts
from etl_assets.formats.workbook_parts import Package


@contextmanager
def opened(path: Path, limits: Limits, scratch: Path | None) -> Iterator[OpenFile]:
    with _damage_held(), zipfile.ZipFile(path) as archive:
        package = Package(archive, limits)
        with package.for_calamine(path, scratch) as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            visible = {each.name: each.visible == SheetVisibleEnum.Visible for each in sheets}
            yield lambda wanted: Book(visible, partial(_load, book, package, wanted))


@contextmanager
def _damage_held() -> Iterator[None]:
    try:
        yield
    except CalamineError:
        raise Held(DAMAGED, for_sender=notices.DAMAGED) from None


def _load(book: CalamineWorkbook, package: Package, wanted: Wanted, name: str) -> tuple[Cells, SheetFacts]:
    facts, scanned = package.facts(name, wanted)
    negative, merges = scanned.negative_moments, scanned.merges_down
    with _damage_held():
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)  # For those, it parses the whole sheet again.
    left, height = (sheet.start[1], sheet.total_height + 1) if sheet.start else (0, 0)

    def rows() -> Iterator[list[Any]]:
        try:
            for line, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True) if height else (), 1):
                yield _with_numbers(row, negative[line], left) if line in negative else row
        except OverflowError:
            raise Held(
                "a cell has the format of a duration, and is too large for one. Have it corrected.",
                for_sender=notices.LONG_DURATION,
            ) from None

    ranges = sheet.merged_cell_ranges if merges else []
    merged = [(top, bottom, column) for (top, column), (bottom, _) in ranges]
    return Cells(rows, left, sheet.width, height, merged), facts


def _with_numbers(row: list[Any], numbers: dict[int, float], left: int) -> list[Any]:
    """Excel has no date below zero. Calamine gives a time of day for one, so the number is put back."""
    return [numbers.get(at, cell) if type(cell) is dt.time else cell for at, cell in enumerate(row, left)]
