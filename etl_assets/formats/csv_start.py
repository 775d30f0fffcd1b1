"""Reads the top of a CSV file: its delimiter, its header, where its records begin, and how many fields they have."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import ClassVar

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats.content import EMPTY
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.control import as_lines, other_rows
from etl_assets.formats.dialect import LINE_END, Dialect, Width, line_at
from etl_assets.formats.header_rows import as_one
from etl_assets.formats.headers import (
    SAMPLED,
    SEARCHED,
    ColumnPositions,
    Row,
    find_header,
    header_of,
    in_declared_order,
    likely_header,
    match,
    no_header,
    without_footnotes,
)
from etl_assets.formats.kinds import DELIMITERS, Csv
from etl_assets.formats.long_rows import LongRows
from etl_assets.formats.stand_ins import DELIMITER, StandIns


@dataclass(frozen=True)
class Start:
    """What the top of a file tells. Its records begin at `end`, below the rows of `top`."""

    dialect: Dialect
    header: Sequence[str]
    top: Sequence[Row]
    end: int
    places: ColumnPositions
    width: Width
    long_rows: LongRows


@dataclass(frozen=True)
class _Line(Row):
    """The record that starts on a line, in one dialect. The next begins at `end`."""

    typed: ClassVar[bool] = False
    dialect: Dialect
    start: int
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
                    yield self._line(number, cells, dialect, at, end, line)
            at += len(line)

    def headers(self, delimiters: str) -> Iterator[_Line]:
        """Each line, with the names that a header would have if it began there."""
        if self.reading.header_rows == 1:
            return self.lines(delimiters)
        runs = (self.header_from(line) for line in self.lines(delimiters) if line.filled)
        return (replace(run[0], cells=as_one(run).cells) for run in runs)

    def header_from(self, first: _Line) -> list[_Line]:
        """The rows of a header that begins with this one."""
        lines = len(re.findall(LINE_END, self.text[first.start : first.end]))
        below = replace(self, start=first.end, first_line=first.line + lines)._rows(first.dialect)
        return [first, *islice(below, self.reading.header_rows - 1)]

    def sample(self, delimiter: str) -> list[Row]:
        """The first rows that are neither blank nor control rows."""
        return list(other_rows(islice(self._rows(Dialect.of(delimiter, self.reading)), SAMPLED), self.reading.control))

    def _rows(self, dialect: Dialect) -> Iterator[_Line]:
        """The records that are not blank."""
        at, number = self.start, self.first_line
        while at < len(self.text):
            cells, end = dialect.cells_at(self.text, at)
            if any(map(str.strip, cells)):
                yield self._line(number, cells, dialect, at, end, self.text[at:end])
            at, number = end, number + len(re.findall(LINE_END, self.text[at:end]))

    def _line(self, number: int, cells: list[str], dialect: Dialect, start: int, end: int, text: str) -> _Line:
        cells, text = StandIns.of(self.reading).in_row(cells, text)
        return _Line(number, cells, dialect, start, end, text)

    def steadiest(self, delimiters: str) -> tuple[str, int]:
        """The delimiter that cuts the most rows into the same number of fields, and that number."""

        def rank(delimiter: str) -> tuple[int, int]:
            widths = Counter(len(row.cells) for row in without_footnotes(self.sample(delimiter)))
            width, rows = max(widths.items(), key=lambda each: each[::-1], default=(1, 0))
            return (rows if width > 1 else 0), width

        best = max(delimiters, key=rank)
        return best, rank(best)[1]


def find_start(text: str, reading: Csv, layout: Layout, info: FileInfo) -> Start:
    delimiter = DELIMITER if len(reading.delimiter or "") > 1 else reading.delimiter
    head, delimiters = Head(text, reading), delimiter or DELIMITERS.replace(reading.quote or '"', "")
    if stated := re.match(rf'"?sep=([^"\r\n])"?[,;\t|]*(?:{LINE_END})', text, re.IGNORECASE):
        head, delimiters = Head(text, reading, stated.end(), 2), delimiter or stated[1]
        info.skip("separator", as_lines([Row(1, [stated[0].rstrip("\r\n")])]))
    if not text[head.start :].strip(f" \r\n\x1a{delimiters}"):
        _refuse_too_wide(head.lines(delimiters), reading)
        raise Held(EMPTY, for_sender=notices.EMPTY)
    top: list[_Line] = []
    header: Row
    if reading.header:
        top = _down_to_header(head, delimiters, layout.by_header)
        dialect, header, end = top[-1].dialect, as_one(top[-reading.header_rows :]), top[-1].end
    else:
        delimiter, names = _without_header(head, delimiters, layout)
        dialect, header, end = Dialect.of(delimiter, reading), Row(head.first_line, names), head.start
    _refuse_too_wide([*top, header], reading)
    names = header.cells[: header.width or None]  # Separators after the last name make no column.
    places = match(names, layout) if reading.header else in_declared_order(len(names), layout)
    long_rows = LongRows(dialect, places, layout, reading.long_rows == "trim")
    sample = replace(head, start=end).sample(dialect.delimiter)
    width = long_rows.width(sample[: -reading.skip_footer or None] or sample, len(names), len(header.cells))
    return Start(dialect, names, [row for row in top if row.filled], end, places, width, long_rows)


def _down_to_header(head: Head, delimiters: str, layout: Layout) -> list[_Line]:
    found = find_header(head.headers(delimiters), layout) if layout.columns else None
    if found is None:
        lines = list(head.headers(delimiters)) if layout.columns else []
        _refuse_too_wide(lines, head.reading)
        rows = other_rows(head.headers(head.steadiest(delimiters)[0]), head.reading.control)
        if (found := likely_header(rows)) is None:
            raise Held(EMPTY, for_sender=notices.EMPTY)
        if layout.columns:
            raise _with_separator(no_header(lines, found, layout), head, delimiters, layout)
    one_column = len(found.cells) == 1 and layout.decimal_mark == "," and len(delimiters) > 1
    *above, first = takewhile(lambda row: row.line <= found.line, head.lines(found.dialect.delimiter))
    if len(header := head.header_from(first)) < head.reading.header_rows:
        raise Held(
            f'line {first.line}: the file ends inside its header, which "header_rows" makes longer.',
            for_sender=notices.CUT_OFF.at(first.line),
        )
    if one_column:
        header[-1] = replace(header[-1], dialect=Dialect.of(";", head.reading))
    # A quote that is still open at the header is a title's, and splits no cells.
    return [*(row if row.end < first.end else replace(row, cells=[row.text]) for row in above), *header]


def _with_separator(error: Held, head: Head, delimiters: str, layout: Layout) -> Held:
    """The error, with a notice for the sender if the columns are there under another separator."""
    others = "".join(each for each in DELIMITERS if each not in delimiters and each != head.reading.quote)
    if len(delimiters) == 1 and (found := find_header(head.headers(others), layout)):
        error.for_sender = [notices.other_separator(head.reading.delimiter or delimiters, found.dialect.delimiter)]
    return error


def _without_header(head: Head, delimiters: str, layout: Layout) -> tuple[str, Sequence[str]]:
    """The delimiter, and a name for each column."""
    names = [header_of(*each) for each in layout.columns.items()]
    delimiter, width = head.steadiest(delimiters)
    if not names or any(column.at for column in layout.columns.values()):
        return delimiter, [""] * width
    if 1 < width < len(names) and all(column.optional for column in list(layout.columns.values())[width:]):
        return delimiter, names[:width]

    def fitting(delimiter: str) -> int:
        fewest = 2 if head.reading.short_rows == "pad" else len(names)
        return sum(row.width <= len(names) and fewest <= len(row.cells) for row in head.sample(delimiter))

    # With one column, a delimiter that the file never uses fits every row, and would hide a second column.
    used = [each for each in delimiters if each != layout.decimal_mark or len(names) > 1] or [delimiters]
    return max(used, key=fitting) if len(names) > 1 else used[0], names


def _refuse_too_wide(rows: Iterable[Row], reading: Csv) -> None:
    for row in rows:
        if len(row.cells) > reading.limits.columns:
            raise reading.limits.too_wide(row.line)
