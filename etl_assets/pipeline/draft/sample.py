"""Reads a sample without a declaration, settling the keys of `extract` on the way."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from etl_assets import formats
from etl_assets.columns.column import Column, Spelling
from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, fold
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Uncalculated, Unsettled
from etl_assets.formats.control import kind_of
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import TOTAL, has_label
from etl_assets.formats.reader import CHUNK_BYTES, opened
from etl_assets.formats.reading import Reading
from etl_assets.formats.titles import RecordAboveHeader
from etl_assets.pipeline.draft.patterns import literal, start_pattern

_COMMON_ENCODINGS = "utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 cp1253 cp1255 cp1256 cp932 cp949 gb18030 big5"
_HEAD_BYTES = 2**18
_FIRST_ROWS = 200
_LAST_ROWS = 10
_MOST_CONTROL_ROWS = 30
_REQUIRED = ("total", "head", "tail")
"""The kinds of control row whose absence shows that a file is cut off."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts the sample's name before a refusal."""
    try:
        yield
    except Held as held:
        raise Held(f"{name}: {held}") from None


@dataclass(frozen=True)
class Line:
    line: int
    text: str
    cells: dict[str, str]
    """Trimmed, by header. Empty if the line does not have the header's fields."""


@dataclass(eq=False)
class Sample:
    """One table: a file, a sheet or a member."""

    path: Path
    name: str
    own: dict[str, Any] = field(default_factory=dict)
    """The keys that pick it out of its file. The others may be shared with other samples."""
    format: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    """The keys that could have another value than the one in `settings`."""
    questions: dict[str, str] = field(default_factory=dict)
    """The names under `control` whose rows may be records, each with what to ask."""
    footers: set[str] = field(default_factory=set)
    """The names under `control` that become `skip_footer`, since a pattern would take later records too."""
    footer_count: int = 0
    headers: list[str] = field(default_factory=list)
    nested: set[str] = field(default_factory=set)
    types: dict[str, pl.DataType] = field(default_factory=dict)
    """The file's own, where it has any."""
    names: str = ""
    """In fixed width, the line that names the columns."""
    spans: dict[str, range] = field(default_factory=dict)
    """In fixed width, each column's characters."""
    first: list[Line] = field(default_factory=list)
    ends: list[Line] = field(default_factory=list)
    """The last few lines."""
    rows: int = 0
    faults: int = 0

    @property
    def control(self) -> dict[str, dict[str, Any]]:
        control: dict[str, dict[str, Any]] = self.settings.setdefault("control", {})
        return control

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
        return len(self.control) < _MOST_CONTROL_ROWS

    def is_like(self, other: "Sample") -> bool:
        """They have most of their columns in common."""
        mine, theirs = (set(map(fold, each.headers)) for each in (self, other))
        if not (self.settings.get("header", True) and other.settings.get("header", True)):
            return mine == theirs
        return self.format == other.format and len(mine & theirs) * 2 > max(len(mine), len(theirs))

    def opened(self, chunk_bytes: int = _HEAD_BYTES) -> AbstractContextManager[Content[Any]]:
        return opened(self.path, self.path.name, Reading.model_validate(self.settings | self.own), None, chunk_bytes)

    def chunks(self, layout: Layout, info: FileInfo | None = None) -> Iterator[Chunk]:
        reading = Reading.model_validate(self.settings | self.own)
        return formats.read(self.path, self.path.name, reading, layout, info or FileInfo())

    def lines(self) -> pl.DataFrame:
        """The `_line` and `text` of each record."""
        return pl.concat(chunk.lines() for chunk in self.chunks(Layout({})))

    def digest(self) -> tuple[list[str], int]:
        """What changes if the records are read in another way."""
        cells = (chunk.rows.cast(pl.String).hash_rows().sum() for chunk in self.chunks(Layout({}, keep_others=True)))
        return self.headers, hash(tuple(cells if self.is_table else self.lines()["text"].hash()))

    def explore(self) -> None:
        """Learn the headers."""
        self.settling(self.read_through)

    def settling(self, read: Callable[[], None]) -> None:
        """Call `read` until it works. Each refusal that a key can settle is settled, once."""
        while True:
            try:
                return read()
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
                if self.format == "xml":  # What repeats inside a record becomes a list in it.
                    found = [each for each in found if not each.startswith(f"{found[0]}.")]
                if len(found) > 1:
                    self.choices[unsettled.key] = found

    def read_through(self) -> None:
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
            next(self.chunks(self.declaring(self.headers)))

    def forget(self, names: list[str]) -> None:
        """Take these rows out of `control`."""
        for name in names:
            del self.control[name]
            self.questions.pop(name, None)
            self.footer_count -= name in self.footers
            self.footers.discard(name)

    def forget_doubts(self) -> None:
        """Titles and long rows are judged again once types are known."""
        self.forget([name for name in self.control if name.startswith("title")])
        self.settings.pop("long_rows", None)

    def settle_with(self, layout: Layout) -> None:
        """Count the records as the draft reads them. Types can clear a doubt, and can show a title to be a record."""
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

    def mark(self, kind: str, pattern: str, question: str = "") -> str:
        """Name the rows under `control`. Gives the name."""
        name = free_name(kind, self.control)
        self.control[name] = {"matches": pattern} | ({} if kind in _REQUIRED else {"required": False})
        self.questions |= {name: question} if question else {}
        return name

    def pass_over(self, kind: str, row: Line, *, sure: bool, like_a_record: bool = False) -> str:
        """Name the row under `control`, by its start if no record has the same, else by all of it. Gives the name."""
        control, name = self.control, self.mark(kind, start_pattern(row.text))
        info = FileInfo()
        with suppress(Held):
            deque(self.chunks(Layout({}), info), maxlen=0)
        rows = info.skipped_counts[kind_of(name)]
        if rows > 1 and kind == "total" and has_label(row.text, row.cells.values()):
            self.questions[name] = f"Are all {rows:,} rows that match {control[name]['matches']} totals?"
            control[name]["repeats"] = True
            return name
        if rows != 1:
            control[name]["matches"] = f"^{literal(row.text)}$"
        if not sure:
            self.questions[name] = f"Is line {row.line}, which matches {control[name]['matches']}, no record?"
        if like_a_record:
            self.footers.add(name)
            self.footer_count += 1
        return name

    def _encoding(self) -> list[str]:
        from charset_normalizer import from_bytes

        with self.opened(CHUNK_BYTES) as content:
            best = from_bytes(b"".join(content.blocks()), cp_isolation=_COMMON_ENCODINGS.split()).best()
        return [best.encoding.replace("_", "-")] if best else []

    def can_declare(self, headers: list[str]) -> bool:
        """A column without a header, or with one that another has too, cannot be declared."""
        with suppress(Held):
            return next(self.chunks(self.declaring(headers))) is not None
        return False

    def declarable(self) -> list[str]:
        return self.headers if self.can_declare(self.headers) else [h for h in self.headers if self.can_declare([h])]

    def values(self, headers: list[str]) -> dict[str, pl.Series]:
        """Each column's distinct values."""
        parts: dict[str, list[pl.Series]] = {header: [] for header in headers}
        for chunk in self.chunks(self.declaring(headers)):
            for header, column in zip(headers, chunk.rows.drop(LINE), strict=True):
                parts[header].append(column.str.strip_chars().drop_nulls().unique(maintain_order=True))
        distinct = {header: pl.concat(found).unique(maintain_order=True) for header, found in parts.items()}
        return {header: values.filter(values != "") for header, values in distinct.items()}

    def declaring(self, headers: list[str]) -> Layout:
        """Floats are declared as such, since in a text column NaN is blank. XML repeats only in a `json` column."""
        types = {header: "float" for header, dtype in self.types.items() if dtype.is_float()}
        types |= dict.fromkeys(self.nested if self.format == "xml" else (), "json")
        return self.layout({header: {"type": types.get(header, "text")} for header in headers})

    def layout(self, columns: Mapping[str, dict[str, Any]], spelling: Spelling | None = None) -> Layout:
        """From the keys of each header's column. The columns are named by their number."""
        declared = (Column.model_validate(keys | self.place_of(header)) for header, keys in columns.items())
        return Layout({str(at): column for at, column in enumerate(declared)}, spelling=spelling or Spelling())

    def place_of(self, header: str) -> dict[str, str]:
        if span := self.spans.get(header):
            return {"at": f"{span.start + 1}-{span.stop}" if len(span) > 1 else str(span.stop)}
        return {"header": header}


def _is_nested(column: pl.Series) -> bool:
    if column.dtype == JSON:
        return (column.bin.starts_with(b"{") | column.bin.starts_with(b"[")).any()
    return column.dtype.is_nested()


def _lines(chunk: Chunk, rows: pl.DataFrame) -> list[Line]:
    texts = (chunk.texts or chunk.records)(rows[LINE])
    cells = rows.select(LINE, cs.string().str.strip_chars().fill_null("")).iter_rows(named=True)
    return [Line(row.pop(LINE), text, row) for text, row in zip(texts, cells, strict=True)]
