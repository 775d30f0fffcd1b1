"""What every reader is told, and what it gives back."""

import bisect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from etl_assets.columns.column import Column, Known, Spelling
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, PART
from etl_assets.core.problems import NO_PROBLEMS

_LISTED_LINES = 1_000
_LISTED_CHARACTERS = 500

Cut = Callable[[pl.DataFrame, Column], pl.Series]
"""From control rows, each a `_line` and a `text`, to the text at a column's `at`."""


class Unsettled(Held):
    """The file can be read once `key` is set, to one of `choices` if there are any."""

    def __init__(
        self, message: str, key: str, choices: Sequence[Any] = (), for_sender: notices.Notice = notices.OTHER_LAYOUT
    ) -> None:
        super().__init__(message, for_sender=for_sender)
        self.key = key
        self.choices = choices


class StrayElements(Held):
    """The XML elements at `path` may be records, until they are named under `control`."""

    def __init__(self, path: str, why: str, records: str) -> None:
        super().__init__(
            f'the elements at {path} {why}, but "records" leaves them out. If they are not to be '
            f'loaded, name them under "control" in extract, as in "other: {{element: {path}, required: false}}".',
            for_sender=notices.stray_elements(path, records),
        )
        self.path = path


class Uncalculated(Held):
    """A cell that would be loaded has a formula that was never calculated."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(
            f"line {line}: a formula has no stored result, since it was never calculated. Open the workbook in a "
            'spreadsheet, recalculate all of it, and save it. If the row is no record, name it under "control".',
            for_sender=notices.UNCALCULATED.at(line),
        )
        self.text = text


@dataclass(frozen=True)
class Layout:
    """The columns to find. With none, the first row that can be a header is one."""

    columns: Mapping[str, Column]
    keep_others: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    others_as: Column = field(default_factory=Column)
    """The column that will read the text of kept columns. A workbook spells its number cells to suit it."""
    not_unpivoted: frozenset[str] | None = None
    """Where a step makes values of the kept columns' headers: the columns that are named up to that step."""

    @property
    def decimal_mark(self) -> str:
        return self.spelling.decimal_mark

    @property
    def by_header(self) -> "Layout":
        """Without the columns that are found by position."""
        return replace(self, columns={name: column for name, column in self.columns.items() if not column.at})

    @property
    def in_records(self) -> "Layout":
        """Without the columns that are `from` elsewhere."""
        return replace(self, columns={name: column for name, column in self.columns.items() if not column.from_})


@dataclass(frozen=True)
class SkippedLine:
    """A line that is neither blank nor a record. The report lists each."""

    line: int
    kind: str
    """`separator`, `title`, `header`, `footer`, or `control NAME`."""
    text: str
    part: str = ""


@dataclass
class FileInfo:
    """What a reader learns about a file besides its records. Complete once the last chunk is read."""

    others: list[str] = field(default_factory=list)
    """The file's columns that no declared column matches, in the file's order."""
    headers: dict[str, list[str]] = field(default_factory=dict)
    """What the file calls each declared column. Its parts may differ in that."""
    absent: list[str] = field(default_factory=list)
    """Declared columns without a default that no JSON record has."""
    skipped: list[SkippedLine] = field(default_factory=list)
    """In line order. To bound memory, it has the first thousand of each kind, and the start of a long text."""
    skipped_counts: Counter[str] = field(default_factory=Counter)
    """How many lines of each kind were passed over, listed or not."""
    content: str = ""
    """The hash of the unpacked bytes, if the file is packed."""
    numbering: str = "line"
    """What a record's `_line` counts, in a word for the sender: `line`, `row` or `record`."""
    first_record: int = 0
    """If records share lines and so are numbered one after another, the `_line` of the first."""
    last_line_end: bool | None = None
    """Whether the text ends with a line end. None in a format that is not text."""
    quick: bool = False
    """Whether its format is."""
    done: float = 0.0
    """The share of the file read so far."""
    control_rows: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    """Those that wait for the next chunk to take them along: a name, with the `_line` and `text` of its rows."""
    parts: list[str] = field(default_factory=list)
    """In the order in which they were read, if the pipeline has parts."""
    left_out: list[str] | None = None
    """Sheets and members that have the columns and are not read. They are sought only if this starts as a list."""
    unnamed_totals: list[tuple[str, int]] = field(default_factory=list)
    """The part and line of each record that looks like the total of others."""

    def note_header(self, name: str, header: str) -> None:
        if header not in (known := self.headers.setdefault(name, [])):
            known.append(header)

    def add_part(self, name: str, part: "FileInfo") -> None:
        """Take in what was learned of one sheet or member."""
        self.parts.append(name)
        self.unnamed_totals += [(name, line) for _, line in part.unnamed_totals]
        self.numbering = part.numbering
        self.others[:] = dict.fromkeys(self.others + part.others)
        self.absent[:] = dict.fromkeys(self.absent + part.absent)
        for column, headers in part.headers.items():
            for header in headers:
                self.note_header(column, header)
        listed = self.skipped_counts.copy()
        for line in part.skipped:
            listed[line.kind] += 1
            if listed[line.kind] <= _LISTED_LINES:
                self.skipped.append(replace(line, part=name))
        self.skipped_counts += part.skipped_counts

    def skip(self, kind: str, lines: pl.DataFrame) -> None:
        """Note that these lines, each a `_line` and a `text`, are passed over."""
        room = max(_LISTED_LINES - self.skipped_counts[kind], 0)
        for line, text in lines.head(room)[LINE, "text"].rows():
            bisect.insort(self.skipped, SkippedLine(line, kind, text[:_LISTED_CHARACTERS]), key=lambda each: each.line)
        self.skipped_counts += {kind: lines.height}


@dataclass(frozen=True)
class Chunk:
    """Consecutive records of a file. A reader yields at least one chunk, even with no rows."""

    rows: pl.DataFrame
    """`_line` (Int64, ascending), then each declared column under its declared name, then any kept others.

    A declared column is String, null where absent, and not yet trimmed; a `json` column holds JSON text. A number that
    the format itself typed is, in a number column, spelled with the layout's decimal mark. A kept column is String, or
    JSON if the file is JSON, or a Parquet file's own type; in JSON it can first appear in a later chunk.
    """
    records: Callable[[pl.Series], pl.Series]
    """The original text of the rows at these `_line`s."""
    faults: pl.DataFrame = field(default_factory=lambda: NO_PROBLEMS)
    """Records that could not become rows: one problem each, with its `record`."""
    known: Known = field(default_factory=Known)
    texts: Callable[[pl.Series], pl.Series] | None = None
    """The text that `control` is searched in, where that is not what `records` gives."""
    cut: Cut | None = None
    """None in a format that has no positions."""
    control: Sequence[tuple[str, pl.DataFrame]] = ()
    """The control rows since the chunk before: a name, with the `_line` and the typed columns of its rows."""
    part: str = ""
    """If the pipeline has parts, the one that all of the chunk is from. Rows and faults then start with `_part`."""
    carried: pl.DataFrame | None = None
    """For each fault, the columns that are `from` elsewhere, which it keeps if an amendment makes a row of it."""
    before_drops: "Chunk | None" = None
    """With the records that an amendment has dropped, if it has. Like any filtered ones, they count in totals."""

    @property
    def size(self) -> int:
        return self.rows.height + self.faults.height

    def in_part(self, name: str) -> "Chunk":
        rows, faults = (
            pl.DataFrame([pl.repeat(name, frame.height, dtype=pl.String, eager=True).alias(PART), *frame])
            for frame in (self.rows, self.faults)
        )
        return replace(self, rows=rows, faults=faults, part=name)

    def lines(self, after: int = 0) -> pl.DataFrame:
        """The `_line` and `text` of each row and fault past the line `after`, in order."""
        lines = self.rows[LINE].filter(self.rows[LINE] > after) if after else self.rows[LINE]
        faults = self.faults.filter(pl.col("line") > after).select(pl.col("line").alias(LINE), text="record")
        rows = pl.DataFrame({LINE: lines, "text": (self.texts or self.records)(lines)}, schema=faults.schema)
        return rows.merge_sorted(faults, LINE) if faults.height else rows

    def without(self, lines: pl.Series) -> "Chunk":
        if lines.is_empty():
            return self
        rows = self.rows.filter(~self.rows[LINE].is_in(lines.implode()))
        return replace(self, rows=rows, faults=self.faults.filter(~pl.col("line").is_in(lines.implode())))
