"""Finds a sample's rows that are not records: units below the header, and totals and notes at the end."""

import re

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.formats.contract import Layout
from etl_assets.formats.footers import Sums
from etl_assets.formats.labels import TOTAL, has_label
from etl_assets.pipeline.draft.guess import MARKERS, Guess, guess
from etl_assets.pipeline.draft.sample import Line, Sample

_UNIT = re.compile(
    r"[(\[].*[)\]]|\D*[%°²³µ$€£¥].*|[^\W\d]+[23]?(?:/[^\W\d]+[23]?)+|(?:[ymdhs]+[-/.: ]?){3,}|in \w+"
    r"|[kmc]?[gml]|[kmg]?(?:wh?|pa|hz)|hpa|m?bar|m?[vas]|t|h|min|pcs|units|ppm|lbs?|ft|deg ?[cf]?|usd|eur|gbp|chf",
    re.IGNORECASE,
)
Types = dict[str, tuple[Guess, str]]
"""The columns that are not text, each with its declaration and the decimal mark that it needs."""


def name_control_rows(sample: Sample) -> None:
    """Add them to the sample's `control`."""
    while sample.is_table and sample.rows > 1 and sample.has_room_for_control and (found := _next(sample)):
        kind, row = found
        sample.pass_over(kind, row.text)
        sample.explore()


def _next(sample: Sample) -> tuple[str, Line] | None:
    first, last, types = sample.first[0], sample.last, _types(sample)
    if has_label(last.text, last.cells.values(), TOTAL):
        return "total", last
    if len(sample.headers) > 1 and _is_note(last, sample, types):
        return "note", last
    if _is_sum(last, sample, types):
        return "total", last
    return ("units", first) if sample.settings.get("header", True) and _is_units(first, types) else None


def _is_note(last: Line, sample: Sample, types: Types) -> bool:
    """A short row with values is no note, but a record that is cut off."""
    if not last.cells:
        return has_label(last.text, ()) or _is_prose(last.text.strip('",;|\t '))
    filled = {header: cell for header, cell in last.cells.items() if cell}
    if has_label(last.text, filled.values()):
        return len(filled) < len(last.cells) or bool(_misfits(last, types))
    if len(filled) != 1 or any(sum(map(bool, row.cells.values())) == 1 for row in _inner(sample)[:-5]):
        return False
    ((header, cell),) = filled.items()
    if header in types:
        return bool(_misfits(last, types)) and (_is_prose(cell) or not re.search(r"\d", cell))
    return _is_prose(cell) and (len(sample.headers) > 2 or bool(re.search(r"^[*#†]|\w{5}\.$", cell)))


def _is_prose(text: str) -> bool:
    """Several words, or a footnote's mark, and no delimiter but the commas of a sentence."""
    return not re.search(r"[;|\t^~]\S|,[^\s\d]|\D,\d", text) and bool(re.search(r"^[*#†(\[]|\S \S+ \S", text))


def _is_sum(last: Line, sample: Sample, types: Types) -> bool:
    """A record can equal the sum by chance, so a total also needs a gap, a word out of place, or a telling word."""
    numbers = {header: (found.keys, mark) for header, (found, mark) in types.items() if found.is_number}
    words = _misfits(last, types)
    cells = {header: None if header in words else last.cells.get(header) or None for header in sample.first[0].cells}
    has_gap = any(not cell and all(row.cells[header] for row in _inner(sample)) for header, cell in cells.items())
    if not (numbers and last.cells and (has_gap or re.search(r"(?i)^\W*alle?\b|total", last.text))):
        return False
    columns = {header: Column.model_validate(numbers[header][0] if header in numbers else {}) for header in cells}
    spelling = Spelling.model_validate({"decimal_mark": min(mark for _, mark in numbers.values())})
    typed, _ = Checks(columns, spelling).apply(pl.DataFrame([cells], dict.fromkeys(cells, pl.String)))
    sums = Sums.above(last.line, sample.chunks(Layout({}, keep_others=True)), Layout(columns, spelling=spelling))
    return sums.shown_by(typed.row(0, named=True))


def _is_units(first: Line, types: Types) -> bool:
    """It has no value in any column of numbers or dates, but units or a second set of names."""
    words = _misfits(first, types)
    if any(first.cells.get(header, "") not in ("", *MARKERS) for header in types.keys() - words):
        return False
    cells = {first.cells[header] for header in words}
    return any(map(_UNIT.fullmatch, cells)) or (len(cells) == len(types) > 1 and not re.search(r"\d", first.text))


def _inner(sample: Sample) -> list[Line]:
    """Rows that are taken to be records: those below the first, and above the last if that leaves any."""
    rows = [row for row in sample.first if row.line < sample.last.line]
    return rows[1:] or sample.first[1:]


def _types(sample: Sample) -> Types:
    """Labelled and mostly blank rows are left out, since they may be totals and notes too."""
    rows = _inner(sample)
    most = max((sum(map(bool, row.cells.values())) for row in rows), default=0)
    rows = [row for row in rows if sum(map(bool, row.cells.values())) * 2 > most and not has_label(row.text, ())]
    types: Types = {}
    for header in sample.headers:
        values = pl.Series(sorted({row.cells.get(header, "") for row in rows} - {"", *MARKERS}), dtype=pl.String)
        for mark in ".,":
            if not (found := guess(values, mark)).is_text:
                types[header] = found, mark
                break
    return types


def _misfits(row: Line, types: Types) -> set[str]:
    """The columns of numbers or dates in which the row has a word."""
    cells = {header: row.cells.get(header, "") for header in types}
    return {
        header
        for header, cell in cells.items()
        if cell not in ("", *MARKERS) and guess(pl.Series([cell]), types[header][1]).is_text
    }
