"""Opens an .xls workbook, as Excel wrote it up to 2003."""

import datetime as dt
import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import xlrd
from xlrd import compdoc

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.books import DAMAGED, Book, Cells, Gathered, OpenFile, Wanted, check_size
from etl_assets.formats.cells import SheetFacts
from etl_assets.formats.number_formats import BUILT_IN, NumberFormat

_PASSWORD = "the workbook has a password, or is another kind of document. Have it saved without one."
_FORMULA, _END, _UNCALCULATED, _SHEET, _START = 0x06, 0x0A, 0x5E, 0x85, 0x809
"""Kinds of record."""
_CALCULATE_ON_LOAD = 2
_ZERO, _EMPTY_TEXT = bytes(8), b"\3\0\0\0\0\0\xff\xff"


@contextmanager
def opened(path: Path, limits: Limits, scratch: Path | None) -> Iterator[OpenFile]:
    check_size(path.stat().st_size, limits)
    with _damage_held():
        stream = _stream(path.read_bytes())
        book = xlrd.open_workbook(
            file_contents=stream, logfile=io.StringIO(), formatting_info=True, on_demand=True, ragged_rows=True
        )
        by_key = {
            key: NumberFormat(BUILT_IN.get(key) or each.format_str or "") for key, each in book.format_map.items()
        }
        formats = [by_key.get(style.format_key, NumberFormat("")) for style in book.xf_list]
        names, sheets = book.sheet_names(), list(_sheets(stream)) or [(0, True)]

    def load(wanted: Wanted, name: str) -> tuple[Cells, SheetFacts]:
        found = Gathered({style: each for style, each in enumerate(formats) if wanted(each)})
        with _damage_held():
            _gather(book.sheet_by_name(name), formats, found)
            book.unload_sheet(name)
            # Every spreadsheet notes its country. A library that does not also leaves empty text as each result.
            found.formulas += _formulas(stream, sheets[names.index(name)][0], by_library=not any(book.countries))
        return found.loaded(bool(book.datemode), limits)

    with book:
        visible = {name: shown for name, (_, shown) in zip(names, sheets, strict=True)}
        yield lambda wanted: Book(visible, partial(load, wanted))


@contextmanager
def _damage_held() -> Iterator[None]:
    """Damage makes xlrd raise errors of many kinds."""
    try:
        yield
    except (Held, MemoryError):
        raise
    except Exception as error:
        raise Held(
            _PASSWORD if "encrypted" in str(error) else DAMAGED,
            for_sender=notices.PASSWORD if "encrypted" in str(error) else notices.DAMAGED,
        ) from None


def _stream(file: bytes) -> bytes:
    """The workbook's records. Since 1993 they are one stream in a container."""
    if not file.startswith(compdoc.SIGNATURE):
        return file
    container = compdoc.CompDoc(file, logfile=io.StringIO())
    entry = next(
        (each for name in ("workbook", "book") for each in container.dirlist if each.name.lower() == name), None
    )
    if entry is None:
        raise Held(_PASSWORD, for_sender=notices.PASSWORD)
    if entry.tot_size < container.min_size_std_stream:
        # Where a short stream's sectors form a loop, xlrd would follow it for ever.
        sector = entry.first_SID
        for _ in container.SSAT:
            sector = container.SSAT[sector] if sector >= 0 else sector
        if sector >= 0:
            raise Held(DAMAGED, for_sender=notices.DAMAGED)
    stream: bytes = container.get_named_stream(entry.name)
    if len(stream) != entry.tot_size:
        raise Held(DAMAGED, for_sender=notices.DAMAGED)
    return stream


def _gather(sheet: Any, formats: list[NumberFormat], found: Gathered) -> None:
    for y in range(sheet.nrows):
        row: dict[int, Any] = {}
        for x, (kind, value) in enumerate(zip(sheet.row_types(y), sheet.row_values(y), strict=True)):
            if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                style = sheet.cell_xf_index(y, x)
                row[x] = _number(float(value), formats[style], kind == xlrd.XL_CELL_DATE, sheet.book.datemode)
                if style in found.formats:
                    found.formatted.append((y + 1, x, style))
            elif kind == xlrd.XL_CELL_TEXT:
                row[x] = value
            elif kind == xlrd.XL_CELL_BOOLEAN:
                row[x] = bool(value)
            elif kind == xlrd.XL_CELL_ERROR:
                row[x] = xlrd.error_text_from_code[value]
        if row:
            found.rows[y + 1] = row
    found.merged += [(top, below - 1, left) for top, below, left, _ in sheet.merged_cells]


def _number(value: float, shown: NumberFormat, is_moment: bool, date_system: int) -> Any:
    """What a number stands for. One that is outside the calendar stays a number."""
    try:
        if shown.is_duration:
            return dt.timedelta(milliseconds=round(value * 86_400_000))
        if not is_moment or value < 0:
            return value
        moment = xlrd.xldate_as_datetime(value, date_system)
    except OverflowError:
        return value
    return moment.time() if value < 1 else moment.date() if moment.time() == dt.time() else moment


def _records(stream: bytes, at: int) -> Iterator[tuple[int, int]]:
    """The kind of each record of a sheet or of the workbook's head, and where its data starts. Charts are inside."""
    depth = 0
    while True:
        kind, size = struct.unpack_from("<HH", stream, at)
        if kind == _END and not depth:
            return
        yield kind, at + 4
        at += 4 + size
        depth += (stream[at : at + 2] == _START.to_bytes(2, "little")) - (kind == _END)


def _sheets(stream: bytes) -> Iterator[tuple[int, bool]]:
    """Where each sheet of cells starts, and whether it is shown. The oldest files have one sheet, and list none."""
    for kind, at in _records(stream, 0):
        if kind == _SHEET:
            start, hidden, other_kind = struct.unpack_from("<IBB", stream, at)
            if not other_kind:
                yield start, not hidden


def _formulas(stream: bytes, start: int, by_library: bool) -> Iterator[tuple[int, int, bool, bool]]:
    """Which cells are formulas, which xlrd does not tell. Each has a result here, if only a placeholder."""
    stale = False
    for kind, at in _records(stream, start):
        stale |= kind == _UNCALCULATED
        if kind == _FORMULA:
            y, x, result, flags = struct.unpack_from("<HH2x8sH", stream, at)
            placeholder = (result == _ZERO and (stale or flags & _CALCULATE_ON_LOAD > 0)) or (
                by_library and result == _EMPTY_TEXT
            )
            yield y + 1, x, False, placeholder
