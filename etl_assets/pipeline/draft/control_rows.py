"""Finds a sample's rows that are not records: units below the header, and totals and notes at the end."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import NamedTuple

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import MOMENTS, Column, Spelling
from etl_assets.formats.contract import Layout
from etl_assets.formats.footers import Sums
from etl_assets.formats.labels import NOTE, STATISTIC, TOTAL, has_label
from etl_assets.pipeline.draft.control import (
    add_control_pattern,
    add_control_row,
    has_room_for_control,
    remove_control_rows,
)
from etl_assets.pipeline.draft.guess import MARKERS, Guess, guess
from etl_assets.pipeline.draft.patterns import ONLY_NUMBERS, start_pattern
from etl_assets.pipeline.draft.proofs import prove
from etl_assets.pipeline.draft.retries import scan
from etl_assets.pipeline.draft.sample import Line, Sample

_UNIT = re.compile(
    r"[(\[].*[)\]]|\D*[%°²³µ$€£¥].*|[^\W\d]+[23]?(?:/[^\W\d]+[23]?)+|(?:[ymdhs]+[-/.: ]?){3,}|in \w+"
    r"|[kmc]?[gml]|[kmg]?(?:wh?|pa|hz)|hpa|m?bar|m?[vas]|t|h|min|pcs|units|ppm|lbs?|ft|deg ?[cf]?|usd|eur|gbp|chf",
    re.IGNORECASE,
)
_SUBTOTAL = rf"(?i)^\W*[^,;|\t]*\b(?:sub-?)?(?:total|zwischensumme|summe)\b[^,;|\t]*[,;|\t]{ONLY_NUMBERS}"
_MOST_LABELS = 200
Types = dict[str, tuple[Guess, str]]
"""The columns that are not text, each with its declaration and the decimal mark that it needs."""


class _Candidate(NamedTuple):
    """A first or last row that seems to be no record."""

    kind: str
    row: Line
    sure: bool = True
    """It cannot be a record, so the draft need not ask."""
    like_a_record: bool = False
    """Only its place at the end tells it from a record."""


def find_control_rows(sample: Sample) -> None:
    """Add the units, totals and notes of a table to its `control`, one at a time from its ends."""
    statistics = []
    while sample.is_table and sample.rows > 1 and has_room_for_control(sample) and (found := _next(sample)):
        name = add_control_row(sample, found.kind, found.row, sure=found.sure, like_a_record=found.like_a_record)
        if found.kind == "statistic":
            statistics.append(name)
        elif found.kind == "total" and name not in sample.questions:
            for below_a_total in statistics:
                sample.questions.pop(below_a_total, None)
        scan(sample)
    if sample.is_table and sample.rows > 2 and has_room_for_control(sample):
        _find_subtotals(sample)


def _find_subtotals(sample: Sample) -> None:
    """Find rows such as "North total" among the records. They must add up, or else have a label and be asked about."""
    texts = sample.lines()["text"]
    found = texts.filter(texts.str.contains(_SUBTOTAL))
    if found.is_empty():
        return
    numbers = {header: (each.keys, mark) for header, (each, mark) in _types(sample).items() if each.is_exact}
    spelling = Spelling.model_validate({"decimal_mark": min((mark for _, mark in numbers.values()), default=".")})
    starts = {start_pattern(text) for text in found.head(_MOST_LABELS)}
    pattern = starts.pop() if len(starts) == 1 and len(found) > 1 else _SUBTOTAL
    # A closing total that fits the pattern too may be the last section's.
    for replaced in ([], [name for name in sample.control if name.startswith("total")][-1:]):
        control = {name: keys for name, keys in sample.control.items() if name not in replaced}
        row = {"matches": pattern, "required": False, "repeats": True}
        trial = replace(sample, settings=sample.settings | {"control": control | {"subtotal": row}})
        proofs = prove([trial], "subtotal", {header: keys for header, (keys, _) in numbers.items()}, spelling)
        if any(proof.has_sum for proof in proofs):
            remove_control_rows(sample, replaced)
            break
    else:
        if not any(has_label(text, (), TOTAL) for text in found.head(_MOST_LABELS)):
            return
    name = add_control_pattern(sample, "subtotal", pattern, f"Are the rows that match {pattern} totals?")
    sample.control[name]["repeats"] = True
    scan(sample)


def _next(sample: Sample) -> _Candidate | None:
    """The first or the last row, if it seems to be no record."""
    first, last, types = sample.first[0], sample.last, _types(sample)
    for row in (first, last):
        if all(re.fullmatch(r"[-=_]{2,}", cell) for cell in row.cells.values() or [row.text]):
            return _Candidate("rule", row)
    odd = not last.cells or _has_gap(last, sample) or bool(_misfits(last, types))
    if has_label(last.text, last.cells.values(), TOTAL):
        return _Candidate("total", last, odd or _is_sum(last, sample, types), like_a_record=not odd)
    if types and has_label(last.text, last.cells.values(), STATISTIC):
        return _Candidate("statistic", last, odd, like_a_record=not odd)
    if len(sample.headers) > 1 and (note := _note(last, sample, types)):
        return note
    # A record can equal the sum by chance, so a total also needs a gap, a word out of place, or a telling word.
    if (odd or re.search(r"(?i)^\W*alle?\b|total", last.text)) and _is_sum(last, sample, types):
        return _Candidate("total", last, odd, like_a_record=True)
    return _units(first, types) if sample.settings.get("header", True) else None


def _note(last: Line, sample: Sample, types: Types) -> _Candidate | None:
    """The last row, if it is a note.

    A short row with values is no note, but a record that is cut off. Words in a text column may be a name.
    """
    filled = {header: cell for header, cell in last.cells.items() if cell}
    if has_label(last.text, filled.values()):
        is_full = last.cells and len(filled) == len(last.cells) and not _misfits(last, types)
        return None if is_full else _Candidate("note", last)
    valueless = takewhile(lambda row: row.cells and not _has_value(row, types), reversed(sample.ends))
    if types and any(has_label(row.text, row.cells.values(), NOTE) for row in valueless):
        return _Candidate("note", last)
    header, cell = next(iter(filled.items()), (sample.headers[0], last.text.strip('",;|\t ')))
    if not last.cells:
        is_note = _is_prose(cell)
    elif len(filled) != 1 or any(sum(map(bool, row.cells.values())) == 1 for row in _inner(sample)[:-5]):
        is_note = False
    elif header in types:
        is_note = bool(_misfits(last, types)) and (_is_prose(cell) or not re.search(r"\d", cell))
    else:
        is_note = _is_prose(cell) and (len(sample.headers) > 2 or bool(re.search(r"^[*#†]|\w{5}\.$", cell)))
    sure = header in types or bool(re.match(r"[*†]|# |[(\[]\w[)\]]", cell))
    return _Candidate("note", last, sure) if is_note else None


def _is_prose(text: str) -> bool:
    """Whether a text is several words, or has a footnote's mark, and has no delimiter but the commas of a sentence."""
    return not re.search(r"[;|\t^~]\S|,[^\s\d]|\D,\d", text) and bool(re.search(r"^[*#†(\[]|\S \S+ \S", text))


def _is_sum(last: Line, sample: Sample, types: Types) -> bool:
    """Whether the last row's numbers are the sums of the rows above it."""
    numbers = {header: (found.keys, mark) for header, (found, mark) in types.items() if found.is_number}
    words = _misfits(last, types) | {header for header, cell in last.cells.items() if has_label(cell, (), TOTAL)}
    cells = {header: None if header in words else last.cells.get(header) or None for header in sample.first[0].cells}
    if not (numbers and last.cells):
        return False
    columns = {header: Column.model_validate(numbers[header][0] if header in numbers else {}) for header in cells}
    spelling = Spelling.model_validate({"decimal_mark": min(mark for _, mark in numbers.values())})
    typed, _ = Checks(columns, spelling).apply(pl.DataFrame([cells], dict.fromkeys(cells, pl.String)))
    sums = Sums.above(last.line, sample.chunks(Layout({}, keep_others=True)), Layout(columns, spelling=spelling))
    return sums.shown_by(typed.row(0, named=True))


def _units(first: Line, types: Types) -> _Candidate | None:
    """The first row, if it has units or a second set of names, and no value in any column of numbers or dates."""
    if _has_value(first, types):
        return None
    words = {first.cells[header] for header in _misfits(first, types)}
    texts = [cell for header, cell in first.cells.items() if header not in types]
    # Beside texts of its own the row may be a record, and a lone letter is more often a size or a grade.
    has_text = any(cell not in ("", *MARKERS) and not re.fullmatch(r"[(\[].*[)\]]", cell) for cell in texts)
    if any(_UNIT.fullmatch(word) and not (has_text and len(word) == 1 and word.isalpha()) for word in words):
        return _Candidate("units", first, sure=not has_text)
    if len(words) > 1 and not re.search(r"\d", first.text) and (len(words) == len(types) or not has_text):
        return _Candidate("units", first, sure=bool(texts) and not has_text)
    return None


def _has_value(row: Line, types: Types) -> bool:
    return any(row.cells.get(header, "") not in ("", *MARKERS) for header in types.keys() - _misfits(row, types))


def _has_gap(row: Line, sample: Sample) -> bool:
    """Whether the row is blank in a column that every record fills."""
    records = [each for each in _inner(sample) if not has_label(each.text, ())]
    return any(not cell and all(each.cells[header] for each in records) for header, cell in row.cells.items())


def _inner(sample: Sample) -> list[Line]:
    """Rows that are taken to be records: those below the first, and above the last if that leaves any."""
    rows = [row for row in sample.first if row.line < sample.last.line][1:] or sample.first[1:]
    # A second and a third row of units have no number either.
    numbered = list(dropwhile(lambda row: not any(re.match(r"\W*\d", cell) for cell in row.cells.values()), rows))
    return numbered if numbered and len(rows) - len(numbered) < 3 else rows


def _types(sample: Sample) -> Types:
    """Guess the columns' types from the inner rows.

    Labelled and mostly blank rows are left out, since they may be totals and notes too.
    """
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
    """The columns of numbers or dates in which the row has a word, or a footnote's number for a date."""
    cells = {header: row.cells.get(header, "") for header in types}
    marks = {header for header, (found, _) in types.items() if found.keys["type"] in MOMENTS and len(cells[header]) < 3}
    return {
        header
        for header, cell in cells.items()
        if cell not in ("", *MARKERS) and (header in marks or _is_word(cell, types[header][1]))
    }


@lru_cache(1024)
def _is_word(cell: str, mark: str) -> bool:
    return guess(pl.Series([cell]), mark).is_text
