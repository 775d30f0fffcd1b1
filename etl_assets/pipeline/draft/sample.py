"""A sample: what is known of it so far, and the ways to read it with that."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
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
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.reader import opened
from etl_assets.formats.reading import Reading

_HEAD_BYTES = 2**18
_FIRST_ROWS = 200
_LAST_ROWS = 10


@contextmanager
def said_of(name: str) -> Iterator[None]:
    """Put the sample's name before the message of a refusal."""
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
    doubts: dict[str, str] = field(default_factory=dict)
    """The keys in `settings` that the sample cannot confirm, each with what to ask."""
    lacking: dict[str, list[str]] = field(default_factory=dict)
    """The names under `control` that some samples have no row for, each with those samples."""
    questions: dict[str, str] = field(default_factory=dict)
    """The names under `control` whose rows may be records, each with what to ask."""
    fields: dict[str, list[str]] = field(default_factory=dict)
    """In XML, for each name under `control`, the paths in its element that may state a count or a sum."""
    footers: set[str] = field(default_factory=set)
    """The names under `control` that become `skip_footer`, since a pattern would take later records too."""
    footer_count: int = 0
    headers: list[str] = field(default_factory=list)
    other_headers: dict[str, list[str]] = field(default_factory=dict)
    """For a column that may have been renamed, what other samples have in its place."""
    nested: set[str] = field(default_factory=set)
    types: dict[str, pl.DataType] = field(default_factory=dict)
    """The columns' types, where the file has its own."""
    names: str = ""
    """In fixed width, the line that names the columns."""
    rule: str = ""
    """In fixed width, the dashes below the names."""
    spans: dict[str, range] = field(default_factory=dict)
    """In fixed width, each column's characters."""
    first: list[Line] = field(default_factory=list)
    ends: list[Line] = field(default_factory=list)
    """The last few lines."""
    misfits: list[str] = field(default_factory=list)
    """The first lines that do not have the header's fields."""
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
    def first_headers(self) -> dict[str, str]:
        """For each of `other_headers`, folded, the header in the first sample."""
        return {fold(other): header for header, others in self.other_headers.items() for other in others}

    def is_like(self, other: "Sample") -> bool:
        """Whether the two have most of their columns in common."""
        mine, theirs = (set(map(fold, each.headers)) for each in (self, other))
        if not (self.settings.get("header", True) and other.settings.get("header", True)):
            return mine == theirs
        return self.format == other.format and len(mine & theirs) * 2 > max(len(mine), len(theirs))

    def copy(self, **changes: Any) -> "Sample":
        """A deep copy, on which to try other keys."""
        return replace(deepcopy(self), **changes)

    def opened(self, chunk_bytes: int = _HEAD_BYTES) -> AbstractContextManager[Content[Any]]:
        return opened(self.path, self.path.name, Reading.model_validate(self.settings | self.own), None, chunk_bytes)

    def chunks(self, layout: Layout, info: FileInfo | None = None) -> Iterator[Chunk]:
        reading = Reading.model_validate(self.settings | self.own)
        return formats.read(self.path, self.path.name, reading, layout, info or FileInfo())

    def lines(self) -> pl.DataFrame:
        """The `_line` and `text` of each record."""
        return pl.concat(chunk.lines() for chunk in self.chunks(Layout({})))

    def digest(self) -> tuple[list[str], int]:
        """The headers and a hash of the records, which change if the sample is read in another way."""
        cells = (chunk.rows.cast(pl.String).hash_rows().sum() for chunk in self.chunks(Layout({}, keep_others=True)))
        return self.headers, hash(tuple(cells if self.is_table else self.lines()["text"].hash()))

    def read_through(self) -> None:
        """Read the whole sample with its present settings, and note its headers, counts, and first and last rows."""
        headers: dict[str, None] = {}
        self.rows = self.faults = 0
        self.first, self.ends, self.misfits = [], [], []
        for chunk in self.chunks(Layout({}, keep_others=True)):
            headers |= dict.fromkeys(chunk.rows.columns[1:])
            self.nested.update(column.name for column in chunk.rows if _is_nested(column))
            self.types |= chunk.rows.schema if self.format == "parquet" else {}
            self.rows += chunk.rows.height
            self.faults += chunk.faults.height
            self.first += _lines(chunk, chunk.rows.head(_FIRST_ROWS - len(self.first)))
            self.misfits += chunk.faults["record"].head(_FIRST_ROWS - len(self.misfits)).to_list()
            faults = [Line(line, text, {}) for line, text in chunk.faults["line", "record"].tail(_LAST_ROWS).rows()]
            ends = [*self.ends, *_lines(chunk, chunk.rows.tail(_LAST_ROWS)), *faults]
            self.ends = sorted(ends, key=lambda each: each.line)[-_LAST_ROWS:]
        self.headers = list(headers)
        if self.format == "parquet":  # A column of bytes may need a key once it is declared.
            next(self.chunks(self.declaring(self.headers)))

    def can_declare(self, headers: list[str]) -> bool:
        """Whether the reader finds a column for each header. It does not for a blank or a repeated one."""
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
        """A layout that reads these columns as text.

        Floats are declared as such, since in a text column NaN is blank. XML repeats only in a `json` column.
        """
        types = {header: "float" for header, dtype in self.types.items() if dtype.is_float()}
        types |= dict.fromkeys(self.nested if self.format == "xml" else (), "json")
        return self.layout({header: {"type": types.get(header, "text")} for header in headers})

    def layout(self, columns: Mapping[str, dict[str, Any]], spelling: Spelling | None = None) -> Layout:
        """A layout of columns with these keys, by header. The columns are named by their number."""
        declared = (Column.model_validate(keys | self.place_of(header)) for header, keys in columns.items())
        return Layout({str(at): column for at, column in enumerate(declared)}, spelling=spelling or Spelling())

    def place_of(self, header: str) -> dict[str, Any]:
        """The `at` or `header` key that finds this column in the file."""
        if span := self.spans.get(header):
            return {"at": f"{span.start + 1}-{span.stop}" if len(span) > 1 else str(span.stop)}
        return {"header": [header, *others] if (others := self.other_headers.get(header)) else header}


def _is_nested(column: pl.Series) -> bool:
    if column.dtype == JSON:
        return (column.bin.starts_with(b"{") | column.bin.starts_with(b"[")).any()
    return column.dtype.is_nested()


def _lines(chunk: Chunk, rows: pl.DataFrame) -> list[Line]:
    texts = (chunk.texts or chunk.records)(rows[LINE])
    cells = rows.select(LINE, cs.string().str.strip_chars().fill_null("")).iter_rows(named=True)
    return [Line(row.pop(LINE), text, row) for text, row in zip(texts, cells, strict=True)]
