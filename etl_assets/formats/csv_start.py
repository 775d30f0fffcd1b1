"""Reads the top of a CSV file: its delimiter, its header, and where its records begin."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from etl_assets.core.errors import Held
from etl_assets.formats.content import EMPTY
from etl_assets.formats.contract import Layout, Reading
from etl_assets.formats.dialect import LINE_END, Dialect
from etl_assets.formats.headers import SEARCHED, Row, find_header, header_of, likely_header, no_header

DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Start(Row):
    """A row that may be the header. The records after it begin at `end`."""

    delimiter: str
    end: int
    rows_above: int = 0
    """How many of the rows above it are as full as it is, and so look less like a title than like records."""


def find_start(text: str, reading: Reading, layout: Layout) -> Start:
    stated = re.match(rf'"?sep=([^"\r\n])"?[,;\t|]*(?:{LINE_END})', text, re.IGNORECASE)
    top = stated.end() if stated else 0
    delimiters = reading.delimiter or (stated[1] if stated else DELIMITERS)
    if not text[top:].strip(f" \r\n\x1a{delimiters}"):
        raise Held(EMPTY)
    if not reading.header:
        return _without_header(text, top, delimiters, layout)
    if not layout.columns:
        found = likely_header(_rows(text, top, _steadiest(text, top, delimiters)[0]))
    else:
        found = find_header(_rows(text, top, delimiters), layout)
    if found is None:
        likely = likely_header(_rows(text, top, _steadiest(text, top, delimiters)[0]))
        raise no_header(list(_rows(text, top, delimiters)), likely, layout) if likely else Held(EMPTY)
    if len(found.cells) == 1 and layout.decimal_mark == "," and len(delimiters) > 1:
        return replace(found, delimiter=";")
    above = takewhile(lambda row: row.line < found.line, _rows(text, top, found.delimiter))
    return replace(found, rows_above=sum(row.filled >= found.filled > 1 for row in above))


def _rows(text: str, top: int, delimiters: str) -> Iterator[Start]:
    """The record at the start of each line, by each delimiter, so a quote in a title cannot hide the header."""
    lines = re.compile(rf"[^\r\n]+(?:{LINE_END})?|{LINE_END}").finditer(text, top)
    for number, line in enumerate(islice(lines, SEARCHED), 2 if top else 1):
        for delimiter in delimiters:
            if delimiter == delimiters[0] or delimiter in line[0] or '"' in line[0]:
                cells, end = Dialect(delimiter).cells_at(text, line.start())
                yield Start(number, cells, delimiter, end)


def _sample(text: str, top: int, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    while top < len(text) and len(rows) < 50:
        cells, top = Dialect(delimiter).cells_at(text, top)
        if any(map(str.strip, cells)):
            rows.append(Row(0, cells))
    return rows


def _steadiest(text: str, top: int, delimiters: str) -> tuple[str, int]:
    """The delimiter that cuts the most rows into the same number of fields, and that number."""

    def rank(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row.cells) for row in _sample(text, top, delimiter))
        width, rows = max(widths.items(), key=lambda each: each[::-1], default=(1, 0))
        return (rows if width > 1 else 0), width

    best = max(delimiters, key=rank)
    return best, rank(best)[1]


def _without_header(text: str, top: int, delimiters: str, layout: Layout) -> Start:
    names: Sequence[str] = [header_of(*each) for each in layout.columns.items()]
    if not names:
        delimiter, width = _steadiest(text, top, delimiters)
        return Start(0, [""] * width, delimiter, top)

    delimiter, width = _steadiest(text, top, delimiters)
    if 1 < width < len(names) and all(column.optional for column in list(layout.columns.values())[width:]):
        return Start(0, names[:width], delimiter, top)

    def fitting(delimiter: str) -> int:
        return sum(row.width <= len(names) <= len(row.cells) for row in _sample(text, top, delimiter))

    # With one column, a delimiter that the file never uses fits every row, and would hide a second column.
    used = [each for each in delimiters if each != layout.decimal_mark or len(names) > 1] or [delimiters]
    return Start(0, names, max(used, key=fitting) if len(names) > 1 else used[0], top)
