"""Reads a sample without a declaration, settling the keys of `extract` on the way."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from etl_assets import formats
from etl_assets.columns.column import Column
from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Uncalculated, Unsettled
from etl_assets.formats.control import kind_of
from etl_assets.formats.csv_start import Head
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import TOTAL, has_label
from etl_assets.formats.reader import CHUNK_BYTES, opened
from etl_assets.formats.reading import Reading
from etl_assets.formats.text import utf8_blocks
from etl_assets.formats.titles import RecordAboveHeader
from etl_assets.pipeline.draft.delimiters import is_fixed_width, is_split_by_spaces, rare_delimiter

_COMMON_ENCODINGS = "utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 cp1253 cp1255 cp1256 cp932 cp949 gb18030 big5"
_HEAD_BYTES = 2**18
_FIRST_ROWS = 200
_LAST_ROWS = 10
_LONGEST_START = 40
_MOST_CONTROL_ROWS = 30


@dataclass(frozen=True)
class Line:
    line: int
    text: str
    cells: dict[str, str]
    """Trimmed, by header. Empty if the line does not have the header's fields."""


@dataclass
class Sample:
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    """The keys that could have another value than the one in `settings`."""
    questions: dict[str, str] = field(default_factory=dict)
    """The names under `control` whose rows may be records, each with what to ask."""
    footers: set[str] = field(default_factory=set)
    """The names under `control` that become `skip_footer`, since a pattern would take later records too."""
    headers: list[str] = field(default_factory=list)
    nested: set[str] = field(default_factory=set)
    types: dict[str, pl.DataType] = field(default_factory=dict)
    """The file's own, where it has any."""
    first: list[Line] = field(default_factory=list)
    ends: list[Line] = field(default_factory=list)
    """The last few lines."""
    rows: int = 0
    faults: int = 0

    @cached_property
    def format(self) -> str:
        with opened(self.path, self.path.name, Reading(), None, CHUNK_BYTES) as content:
            return content.format

    @property
    def last(self) -> Line:
        return self.ends[-1]

    @property
    def is_table(self) -> bool:
        """It has rows of cells under a header, among which some may be no records."""
        return self.format in ("csv", "xlsx", "xls", "ods")

    @property
    def has_room_for_control(self) -> bool:
        """Each control row costs two passes over the sample."""
        return len(self.settings.get("control", ())) < _MOST_CONTROL_ROWS

    def chunks(self, layout: Layout, info: FileInfo | None = None) -> Iterator[Chunk]:
        reading = Reading.model_validate(self.settings)
        return formats.read(self.path, self.path.name, reading, layout, info or FileInfo())

    def explore(self) -> None:
        """Learn the headers. Each refusal that a key can settle is settled, once."""
        while True:
            try:
                return self._explore()
            except RecordAboveHeader as above:
                self._ask_about_titles(above)
            except Uncalculated as row:
                if not self.has_room_for_control or not has_label(row.text, (), TOTAL):
                    raise
                self.pass_over("total", Line(0, f"{row.text.rstrip()}\t0", {}), sure=True)
            except Unsettled as unsettled:
                found = list(unsettled.choices) or ([] if unsettled.key in self.settings else self._encoding())
                if not found or self.settings.get(unsettled.key) == found[0]:
                    raise
                self.settings[unsettled.key] = found[0]
                if len(found) > 1:
                    self.choices[unsettled.key] = found

    def _explore(self) -> None:
        if self.format == "csv" and not self.headers:
            self._settle_delimiter()
        headers: dict[str, None] = {}
        self.rows = self.faults = 0
        self.first, self.ends = [], []
        for chunk in self.chunks(Layout({}, keep_others=True)):
            headers |= dict.fromkeys(chunk.rows.columns[1:])
            self.nested.update(column.name for column in chunk.rows if _is_nested(column))
            self.types |= chunk.rows.schema if self.format == "parquet" else {}
            self.rows += chunk.rows.height
            self.faults += chunk.faults.height
            self.first += _lines(chunk, chunk.rows.head(_FIRST_ROWS - len(self.first)))
            faults = [Line(line, text, {}) for line, text in chunk.faults["line", "record"].tail(_LAST_ROWS).rows()]
            ends = [*self.ends, *_lines(chunk, chunk.rows.tail(_LAST_ROWS)), *faults]
            self.ends = sorted(ends, key=lambda each: each.line)[-_LAST_ROWS:]
        self.headers = list(headers)
        if self.format == "parquet":  # A column of bytes may need a key once it is declared.
            next(self.chunks(self._declaring(self.headers)))

    def settle_with(self, layout: Layout) -> None:
        """Judge titles and long rows again. Types can clear a doubt, and can show a title to be a record."""
        control = self.settings.get("control", {})
        for name in [name for name in control if name.startswith("title")]:
            del control[name], self.questions[name]
        self.settings.pop("long_rows", None)
        while True:
            try:
                counts = [(chunk.rows.height, chunk.faults.height) for chunk in self.chunks(layout)]
                self.rows, self.faults = map(sum, zip(*counts, strict=True))
                return
            except RecordAboveHeader as above:
                self._ask_about_titles(above)
            except Unsettled as unsettled:
                self.settings[unsettled.key] = unsettled.choices[0]

    def _ask_about_titles(self, above: RecordAboveHeader) -> None:
        if not self.has_room_for_control:
            raise above
        self.pass_over("title", Line(above.rows[0].line, above.rows[0].text, {}), sure=False)

    def _settle_delimiter(self) -> None:
        reading = Reading.model_validate(self.settings)
        with opened(self.path, self.path.name, reading, None, _HEAD_BYTES) as content:
            head = Head(next(utf8_blocks(content), b"").decode(), content.reading)
        if delimiter := rare_delimiter(head):
            self.settings["delimiter"] = delimiter
        elif is_split_by_spaces(head):
            self.settings["delimiter"] = " "
        elif is_fixed_width(head):
            raise Held(
                "the sample looks like fixed width: its values stand at fixed places, with no delimiter between them. "
                'Write the pipeline from the sender\'s layout, with "format: fixed" and an "at" for each column.'
            )

    def pass_over(self, kind: str, row: Line, *, sure: bool, like_a_record: bool = False) -> str:
        """Name the row under `control`, by its start if no record has the same, else by all of it. Gives the name."""
        control = self.settings.setdefault("control", {})
        name = free_name(kind, control)
        # Only a total's absence shows that a file is cut off.
        keys = {} if kind == "total" else {"required": False}
        control[name] = {"matches": _start_pattern(row.text), **keys}
        info = FileInfo()
        with suppress(Held):
            deque(self.chunks(Layout({}), info), maxlen=0)
        rows = info.skipped_counts[kind_of(name)]
        if rows > 1 and kind == "total" and has_label(row.text, row.cells.values()):
            self.questions[name] = f"Are all {rows:,} rows that match {control[name]['matches']} totals?"
            return name
        if rows != 1:
            control[name]["matches"] = f"^{_literal(row.text)}$"
        if not sure:
            self.questions[name] = f"Is line {row.line}, which matches {control[name]['matches']}, no record?"
        if like_a_record:
            self.footers.add(name)
        return name

    def _encoding(self) -> list[str]:
        from charset_normalizer import from_bytes

        with opened(self.path, self.path.name, Reading(), None, CHUNK_BYTES) as content:
            best = from_bytes(b"".join(content.blocks()), cp_isolation=_COMMON_ENCODINGS.split()).best()
        return [best.encoding.replace("_", "-")] if best else []

    def can_declare(self, headers: list[str]) -> bool:
        """A column without a header, or with one that another has too, cannot be declared."""
        with suppress(Held):
            return next(self.chunks(self._declaring(headers))) is not None
        return False

    def values(self, headers: list[str]) -> dict[str, pl.Series]:
        """Each column's distinct values."""
        parts: dict[str, list[pl.Series]] = {header: [] for header in headers}
        for chunk in self.chunks(self._declaring(headers)):
            for header, column in zip(headers, chunk.rows.drop(LINE), strict=True):
                parts[header].append(column.str.strip_chars().drop_nulls().unique(maintain_order=True))
        distinct = {header: pl.concat(found).unique(maintain_order=True) for header, found in parts.items()}
        return {header: values.filter(values != "") for header, values in distinct.items()}

    def _declaring(self, headers: list[str]) -> Layout:
        """Floats are declared as such, since in a text column NaN is blank."""
        floats = {header for header, dtype in self.types.items() if dtype.is_float()}
        columns = (Column(header=header, type="float" if header in floats else "text") for header in headers)
        return Layout({str(at): column for at, column in enumerate(columns)})


def _is_nested(column: pl.Series) -> bool:
    if column.dtype == JSON:
        return (column.bin.starts_with(b"{") | column.bin.starts_with(b"[")).any()
    return column.dtype.is_nested()


def _lines(chunk: Chunk, rows: pl.DataFrame) -> list[Line]:
    texts = (chunk.texts or chunk.records)(rows[LINE])
    cells = rows.select(LINE, cs.string().str.strip_chars().fill_null("")).iter_rows(named=True)
    return [Line(row.pop(LINE), text, row) for text, row in zip(texts, cells, strict=True)]


def _start_pattern(text: str) -> str:
    """A pattern for the row's text up to its first number, which the next file will have another of."""
    start = re.split(r"""["'(+\-$€£\s]*(?<![^\W\d])\d""", text.replace("\t", "\0"))[0].replace("\0", "\t")
    if start == text or not re.search(r"\w", start):
        whole = text.rstrip(",;|\t")
        return "^" + _literal(whole[:_LONGEST_START]) + (r"\W*$" if len(whole) <= _LONGEST_START else "")
    if not re.search(r"[^\W\d]", text.removeprefix(start)):
        return rf"^{_literal(start)}\PL*$"
    # Such as "Total (4 sites),,47": the blank cells after the label tell it from a record.
    blanks = re.search(r"[,;|\t]{2,}(?=[\W\d]*\d)", text.removeprefix(start))
    return rf"^{_literal(start)}[^\w,;|\t]*\d" + (f".*{_literal(blanks[0])}" if blanks else "")


def _literal(text: str) -> str:
    escaped = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
    return escaped.replace("\t", r"\t").replace("\n", r"\n").replace("\r", r"\r")
