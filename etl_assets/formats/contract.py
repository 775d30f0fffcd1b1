"""What every reader is told, and what it gives back."""

import bisect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from pydantic import Field, NonNegativeInt, field_validator

from etl_assets.columns.column import Column, Known, Spelling
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.model import Model
from etl_assets.core.names import LINE
from etl_assets.core.problems import NO_PROBLEMS

_LISTED_LINES = 1_000
_LISTED_CHARACTERS = 500


class Unsettled(Held):
    """The file can be read once `key` is set, to one of `choices` if there are any."""

    def __init__(self, message: str, key: str, choices: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.key = key
        self.choices = choices


class Uncalculated(Held):
    """A cell that would be loaded has a formula that was never calculated."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(
            f"line {line}: a formula has no stored result, since it was never calculated. Open the workbook in a "
            'spreadsheet, recalculate all of it, and save it. If the row is no record, name it under "control".'
        )
        self.text = text


class ControlRow(Model):
    """A row that is not a record, such as a trailer, a total, a row of units or a note."""

    matches: str = Field(min_length=1)
    """A regular expression that is searched in the row's text."""
    required: bool = True

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"matches": declared} if isinstance(declared, str) else declared

    @field_validator("matches")
    @classmethod
    def _tells_rows_apart(cls, pattern: str) -> str:
        try:
            matches_anything = pl.Series(["", "a", "0"]).str.contains(pattern).all()
        except pl.exceptions.PolarsError:
            raise ValueError("not a regular expression that can be used. Look-around is not supported.") from None
        if matches_anything:
            raise ValueError("matches every row, so no record would be left.")
        return pattern


class CommonKeys(Model):
    """The keys that apply to every format."""

    skip_footer: NonNegativeInt = 0
    control: dict[str, ControlRow] = Field(default_factory=dict)
    limits: Limits = Field(default_factory=Limits)


@dataclass(frozen=True)
class Layout:
    """The columns to find. With none, the first row that can be a header is one."""

    columns: Mapping[str, Column]
    keep_others: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    others_as: Column = field(default_factory=Column)
    """The column that will read the text of kept columns. A workbook spells its number cells to suit it."""

    @property
    def decimal_mark(self) -> str:
        return self.spelling.decimal_mark


@dataclass(frozen=True)
class SkippedLine:
    """A line that is neither blank nor a record. The report lists each."""

    line: int
    kind: str
    """`separator`, `title`, `header`, `footer`, or `control NAME`."""
    text: str


@dataclass
class FileInfo:
    """What a reader learns about a file besides its records. Complete once the last chunk is read."""

    others: list[str] = field(default_factory=list)
    """The file's columns that no declared column matches, in the file's order."""
    absent: list[str] = field(default_factory=list)
    """Declared columns without a default that no JSON record has."""
    skipped: list[SkippedLine] = field(default_factory=list)
    """In line order. To bound memory, it has the first thousand of each kind, and the start of a long text."""
    skipped_counts: Counter[str] = field(default_factory=Counter)
    """How many lines of each kind were passed over, listed or not."""
    content: str = ""
    """The hash of the unpacked bytes, if the file is packed."""
    done: float = 0.0
    """The share of the file read so far."""

    def skip(self, kind: str, lines: pl.DataFrame) -> None:
        """Note that these lines, each a `_line` and a `text`, are passed over."""
        room = max(_LISTED_LINES - self.skipped_counts[kind], 0)
        for line, text in lines.head(room).select(LINE, pl.col("text").str.head(_LISTED_CHARACTERS)).rows():
            bisect.insort(self.skipped, SkippedLine(line, kind, text), key=lambda each: each.line)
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

    def lines(self, after: int = 0) -> pl.DataFrame:
        """The `_line` and `text` of each row and fault past the line `after`, in order."""
        lines = self.rows[LINE].filter(self.rows[LINE] > after)
        faults = self.faults.filter(pl.col("line") > after).select(pl.col("line").alias(LINE), text="record")
        rows = pl.DataFrame({LINE: lines, "text": (self.texts or self.records)(lines)}, schema=faults.schema)
        return rows.merge_sorted(faults, LINE)

    def without(self, lines: pl.Series) -> "Chunk":
        if lines.is_empty():
            return self
        rows = self.rows.filter(~self.rows[LINE].is_in(lines.implode()))
        return replace(self, rows=rows, faults=self.faults.filter(~pl.col("line").is_in(lines.implode())))
