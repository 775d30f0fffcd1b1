"""Reads the top of a CSV file: its delimiter, its header, where its records begin, and how many fields they have."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import ClassVar

from etl_assets.core.errors import Held
from etl_assets.formats.content import EMPTY
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.control import as_lines, other_rows
from etl_assets.formats.dialect import LINE_END, Dialect, Width, line_at
from etl_assets.formats.headers import (
    SAMPLED,
    SEARCHED,
    Row,
    find_header,
    header_of,
    likely_header,
    no_header,
    without_footnotes,
)
from etl_assets.formats.kinds import Csv

DELIMITERS = ",;\t|"
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Start:
    """The records begin at `end`, below the rows of `top`."""

    dialect: Dialect
    header: Sequence[str]
    top: Sequence[Row]
    end: int
    width: Width


@dataclass(frozen=True)
class _Line(Row):
    """The record that starts on a line, in one dialect. The next begins at `end`."""

    typed: ClassVar[bool] = False
    dialect: Dialect
    end: int
    written: str

    @property
    def text(self) -> str:
        return self.written.rstrip("\r\n")


@dataclass(frozen=True)
class Head:
    """The first lines of a file, which begin at `start` in `text`, on the line `first_line`."""

    text: str
    reading: Csv
    start: int = 0
    first_line: int = 1

    def lines(self, delimiters: str) -> Iterator[_Line]:
        """The record at the start of each line, by each delimiter, so a quote in a title cannot hide the header."""
        dialects, at = [Dialect.of(delimiter, self.reading) for delimiter in delimiters], self.start
        for number in range(self.first_line, self.first_line + SEARCHED):
            if not (line := line_at(self.text, at)):
                break
            for dialect in dialects:
                if dialect is dialects[0] or dialect.delimiter in line or (dialect.quote and dialect.quote in line):
                    cells, end = dialect.cells_at(self.text, at)
                    yield _Line(number, cells, dialect, end, line)
            at += len(line)

    def sample(self, delimiter: str) -> list[Row]:
        """The first rows that are neither blank nor control rows. Each has its position for a line."""
        dialect, at, rows = Dialect.of(delimiter, self.reading), self.start, list[Row]()
        while at < len(self.text) and len(rows) < SAMPLED:
            cells, end = dialect.cells_at(self.text, at)
            if any(map(str.strip, cells)):
                rows.append(_Line(len(rows), cells, dialect, end, self.text[at:end]))
            at = end
        return other_rows(rows, self.reading.control)

    def steadiest(self, delimiters: str) -> tuple[str, int]:
        """The delimiter that cuts the most rows into the same number of fields, and that number."""

        def rank(delimiter: str) -> tuple[int, int]:
            widths = Counter(len(row.cells) for row in without_footnotes(self.sample(delimiter)))
            width, rows = max(widths.items(), key=lambda each: each[::-1], default=(1, 0))
            return (rows if width > 1 else 0), width

        best = max(delimiters, key=rank)
        return best, rank(best)[1]


def find_start(text: str, reading: Csv, layout: Layout, info: FileInfo) -> Start:
    head, delimiters = Head(text, reading), reading.delimiter or DELIMITERS.replace(reading.quote or '"', "")
    if stated := re.match(rf'"?sep=([^"\r\n])"?[,;\t|]*(?:{LINE_END})', text, re.IGNORECASE):
        head, delimiters = Head(text, reading, stated.end(), 2), reading.delimiter or stated[1]
        info.skip("separator", as_lines([Row(1, [stated[0].rstrip("\r\n")])]))
    if not text[head.start :].strip(f" \r\n\x1a{delimiters}"):
        _refuse_too_wide(head.lines(delimiters), reading)
        raise Held(EMPTY)
    top: list[_Line] = []
    header: Row
    if reading.header:
        top = _down_to_header(head, delimiters, layout.by_header)
        dialect, header, end = top[-1].dialect, top[-1], top[-1].end
    else:
        delimiter, names = _without_header(head, delimiters, layout)
        dialect, header, end = Dialect.of(delimiter, reading), Row(head.first_line, names), head.start
    _refuse_too_wide([*top, header], reading)
    names = header.cells[: header.width or None]  # Separators after the last name make no column.
    width = _width(replace(head, start=end), dialect.delimiter, len(names), len(header.cells))
    return Start(dialect, names, [row for row in top if row.filled], end, width)


def _down_to_header(head: Head, delimiters: str, layout: Layout) -> list[_Line]:
    found = find_header(head.lines(delimiters), layout) if layout.columns else None
    if found is None:
        lines = list(head.lines(delimiters)) if layout.columns else []
        _refuse_too_wide(lines, head.reading)
        rows = other_rows(list(head.lines(head.steadiest(delimiters)[0])), head.reading.control)
        if (found := likely_header(rows)) is None:
            raise Held(EMPTY)
        if layout.columns:
            raise no_header(lines, found, layout)
    if len(found.cells) == 1 and layout.decimal_mark == "," and len(delimiters) > 1:
        found = replace(found, dialect=Dialect.of(";", head.reading))
    above = takewhile(lambda row: row.line < found.line, head.lines(found.dialect.delimiter))
    # A quote that is still open at the header is a title's, and splits no cells.
    return [*(row if row.end < found.end else replace(row, cells=[row.text]) for row in above), found]


def _without_header(head: Head, delimiters: str, layout: Layout) -> tuple[str, Sequence[str]]:
    """The delimiter, and a name for each column."""
    names = [header_of(*each) for each in layout.columns.items()]
    delimiter, width = head.steadiest(delimiters)
    if not names or any(column.at for column in layout.columns.values()):
        return delimiter, [""] * width
    if 1 < width < len(names) and all(column.optional for column in list(layout.columns.values())[width:]):
        return delimiter, names[:width]

    def fitting(delimiter: str) -> int:
        return sum(row.width <= len(names) <= len(row.cells) for row in head.sample(delimiter))

    # With one column, a delimiter that the file never uses fits every row, and would hide a second column.
    used = [each for each in delimiters if each != layout.decimal_mark or len(names) > 1] or [delimiters]
    return max(used, key=fitting) if len(names) > 1 else used[0], names


def _refuse_too_wide(rows: Iterable[Row], reading: Csv) -> None:
    for row in rows:
        if len(row.cells) > reading.limits.columns:
            raise reading.limits.too_wide(row.line)


def _width(body: Head, delimiter: str, columns: int, in_header: int) -> Width:
    """Blank fields after the last column are allowed as far as the file has the habit.

    In a single record, such a field may be the blank last column, pushed out by a delimiter inside a value.
    """
    rows = body.sample(delimiter)
    rows = rows[: -body.reading.skip_footer or None] or rows
    rows = [row for row in rows if row.width <= columns <= len(row.cells)]
    counts = Counter(len(row.cells) for row in rows)
    ending_blank = sum(row.width < len(row.cells) != in_header for row in rows)
    if not rows or counts[in_header] > ending_blank:
        return Width(columns, columns, in_header)
    usual, records = counts.most_common(1)[0]
    most = usual if records >= _NEARLY_ALL * counts.total() else min(counts)
    return Width(columns, most if most > in_header else columns, most)
