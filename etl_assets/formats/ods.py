"""Opens an OpenDocument spreadsheet.

Calamine would lose its errors, merged cells and number formats, and would expand repeated cells past any limit.
"""

import datetime as dt
import re
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse
from xml.parsers import expat

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.books import DAMAGED, Book, Cells, Gathered, OpenFile, Wanted, check_extent, check_size
from etl_assets.formats.cells import SheetFacts
from etl_assets.formats.number_formats import NumberFormat
from etl_assets.formats.ods_styles import OFFICE, TABLE, TEXT, Styles

_ROW, _COLUMN, _SHEET = f"{TABLE}table-row", f"{TABLE}table-column", f"{TABLE}table"
_REPEATED, _DEFAULT_STYLE = f"{TABLE}number-columns-repeated", f"{TABLE}default-cell-style-name"
_STYLES = (f"{OFFICE}styles", f"{OFFICE}automatic-styles")
_SIGNS = {f"{TEXT}s": " ", f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}
_DURATION = re.compile(r"(-?)P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")
_PERCENT = NumberFormat("0%")


class _Run(NamedTuple):
    """Equal cells side by side."""

    columns: range
    value: Any
    shown: NumberFormat | None
    formula: tuple[bool, bool] | None
    """Whether its result is missing, and whether it may be a placeholder."""
    rows_spanned: int


@dataclass
class _Sheet:
    """As the file has it, with nothing repeated yet."""

    rows: list[tuple[range, list[_Run]]] = field(default_factory=list)
    column_styles: list[tuple[int, str | None]] = field(default_factory=list)
    """The end of each run of columns, and its cells' style."""
    height: int = 0
    visible: bool = True


@contextmanager
def opened(path: Path, limits: Limits, scratch: Path | None) -> Iterator[OpenFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            document = _Document(archive, limits)
    except (ParseError, OverflowError):
        raise Held(DAMAGED, for_sender=notices.DAMAGED) from None

    def load(wanted: Wanted, name: str) -> tuple[Cells, SheetFacts]:
        return _expanded(document.sheets[name], wanted, limits).loaded(document.from_1904, limits)

    visible = {name: sheet.visible for name, sheet in document.sheets.items()}
    yield lambda wanted: Book(visible, partial(load, wanted))


def _expanded(sheet: _Sheet, wanted: Wanted, limits: Limits) -> Gathered:
    if sheet.rows:
        check_extent(max(runs[-1].columns.stop for _, runs in sheet.rows), sheet.rows[-1][0][-1], limits)
    used = {run.shown for _, runs in sheet.rows for run in runs}
    styles = {shown: style for style, shown in enumerate(used) if shown and wanted(shown)}
    found = Gathered({style: shown for shown, style in styles.items()})
    for lines, runs in sheet.rows:
        if values := {at: run.value for run in runs if run.value is not None for at in run.columns}:
            found.rows |= dict.fromkeys(lines, values)
        for columns, _, shown, formula, spanned in runs:
            if shown in styles:
                found.formatted += [(line, at, styles[shown]) for line in lines for at in columns]
            if formula:
                found.formulas += [(line, at, *formula) for line in lines for at in columns]
            if spanned > 1:
                found.merged += [(lines[0] - 1, lines[0] + spanned - 2, at) for at in columns]
    return found


class _Document:
    def __init__(self, archive: zipfile.ZipFile, limits: Limits) -> None:
        self.sheets: dict[str, _Sheet] = {}
        self.from_1904 = False
        self._limits, self._size = limits, 0
        self._styles = Styles()
        self._formats: dict[str | None, NumberFormat | None] = {}
        self._count(sum(part.file_size for part in archive.infolist()))
        names = archive.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise Held("the workbook has a password. Have it saved without one.", for_sender=notices.PASSWORD)
        for name in ("styles.xml", "content.xml"):
            if name in names:
                with archive.open(name) as part:
                    self._read(element for _, element in iterparse(_without_entities(part)))
        if not self.sheets:
            raise Held(
                'the file is a zip archive, but not an .ods workbook. Check its suffix and "format".',
                for_sender=notices.OTHER_KIND,
            )

    def _count(self, size: int) -> None:
        self._size += size
        check_size(self._size, self._limits)

    def _read(self, elements: Iterator[Element]) -> None:
        sheet, sheets = _Sheet(), {}
        for element in elements:
            if (tag := element.tag) == _ROW:
                lines = range(sheet.height + 1, sheet.height + 1 + _repeats(element, f"{TABLE}number-rows-repeated"))
                if runs := list(self._runs(element, sheet)):
                    sheet.rows.append((lines, runs))
                sheet.height = lines[-1]
                element.clear()
            elif tag == _COLUMN:
                start = sheet.column_styles[-1][0] if sheet.column_styles else 0
                sheet.column_styles.append((start + _repeats(element, _REPEATED), element.get(_DEFAULT_STYLE)))
            elif tag == _SHEET:
                sheet.visible = element.get(f"{TABLE}style-name") not in self._styles.hidden
                if name := element.get(f"{TABLE}name"):
                    sheets[name] = sheet
                sheet = _Sheet()
            elif tag in _STYLES:
                self._styles.add(element)
            elif tag == f"{TABLE}null-date":
                self.from_1904 = element.get(f"{TABLE}date-value", "").startswith("1904")
            elif tag == f"{OFFICE}spreadsheet":
                self.sheets = sheets

    def _runs(self, row: Element, sheet: _Sheet) -> Iterator[_Run]:
        """Those that have a value or a formula."""
        end = 0
        for cell in row:
            start, end = end, end + _repeats(cell, _REPEATED)
            kind, formula = cell.get(f"{OFFICE}value-type"), cell.get(f"{TABLE}formula")
            if not (kind or formula or len(cell)):
                continue
            style = cell.get(f"{TABLE}style-name") or row.get(_DEFAULT_STYLE)
            spanned = int(cell.get(f"{TABLE}number-rows-spanned", 1))
            for columns, own in [(range(start, end), style)] if style else _by_column_style(start, end, sheet):
                if own not in self._formats:
                    self._formats[own] = self._styles.number_format(own)
                shown = self._formats[own] or (_PERCENT if kind == "percentage" else None)
                value = self._value(cell, kind, shown)
                # A spreadsheet also stores the text that it shows for a result.
                doubts = (value is None, value == 0 and cell.find(f"{TEXT}p") is None) if formula else None
                if formula or value is not None:
                    yield _Run(columns, value, shown, doubts, spanned)

    def _value(self, cell: Element, kind: str | None, shown: NumberFormat | None) -> Any:
        if kind in ("float", "percentage", "currency"):
            if (number := cell.get(f"{OFFICE}value")) is None:
                return None
            # LibreOffice stores a truth value that has no format of its own as a formula's number, shown as a word.
            formula = cell.get(f"{TABLE}formula", "")
            is_word = formula and not shown and number in ("0", "1") and cell.findtext(f"{TEXT}p", "").isalpha()
            is_truth = is_word or formula.endswith((":=TRUE()", ":=FALSE()"))
            return bool(float(number)) if is_truth else float(number)
        if kind == "date":
            return _date(cell.attrib[f"{OFFICE}date-value"])
        if kind == "time":
            return _time(cell.attrib[f"{OFFICE}time-value"], is_duration=bool(shown and shown.is_duration))
        if kind == "boolean":
            return cell.attrib[f"{OFFICE}boolean-value"].lower() in ("true", "1")
        # An error has an empty value, and its name as its text.
        if stored := cell.get(f"{OFFICE}string-value"):
            return stored
        paragraphs = cell.findall(f"{TEXT}p")
        return "\n".join(map(self._text, paragraphs)) if paragraphs else stored

    def _text(self, element: Element) -> str:
        if sign := _SIGNS.get(element.tag):
            self._count(count := _repeats(element, f"{TEXT}c"))
            return sign * count
        if element.tag == f"{OFFICE}annotation":
            return ""
        return (element.text or "") + "".join(self._text(child) + (child.tail or "") for child in element)


def _without_entities(part: IO[bytes]) -> IO[bytes]:
    """No spreadsheet declares entities, and those that a file declares could grow past any limit."""

    def refuse(*_: Any) -> None:
        raise ParseError

    parser, started = expat.ParserCreate(), list[str]()
    parser.EntityDeclHandler, parser.StartElementHandler = refuse, lambda tag, _: started.append(tag)
    while not started and (block := part.read(2**12)):
        parser.Parse(block)
    part.seek(0)
    return part


def _repeats(element: Element, key: str) -> int:
    return max(int(element.get(key, 1)), 1)


def _by_column_style(start: int, end: int, sheet: _Sheet) -> Iterator[tuple[range, str | None]]:
    """Cells without a style of their own have their column's."""
    while start < end:
        at = bisect_right(sheet.column_styles, start, key=itemgetter(0))
        stop, style = sheet.column_styles[at] if at < len(sheet.column_styles) else (end, None)
        yield range(start, min(stop, end)), style
        start = stop


def _date(text: str) -> dt.date | str:
    """One that is outside the calendar stays text."""
    try:
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        return text
    return moment.date() if moment.timetz() == dt.time() else moment


def _time(text: str, is_duration: bool) -> dt.time | dt.timedelta | str:
    if not (found := _DURATION.fullmatch(text)):
        return text
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    span = dt.timedelta(days, round(seconds, 3), minutes=minutes, hours=hours) * (-1 if found[1] else 1)
    return span if is_duration or span.days else (dt.datetime.combine(dt.date.min, dt.time()) + span).time()
