"""What every reader is told, and what it gives back."""

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl
from pydantic import Field, NonNegativeInt, field_validator

from etl_assets.columns.column import Column, Known, Spelling
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.model import Model
from etl_assets.core.problems import NO_PROBLEMS

Format = Literal["csv", "json", "jsonl", "xlsx", "parquet"]


class Unsettled(Held):
    """The file can be read once `key` is set, to one of `choices` if there are any."""

    def __init__(self, message: str, key: str, choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.key = key
        self.choices = choices


class Reading(Model):
    """The keys of `extract`, and of an input, that say how bytes become records."""

    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header: bool = True
    skip_footer: NonNegativeInt = 0
    sheet: str | None = None
    records: str | None = None
    limits: Limits = Field(default_factory=Limits)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'unknown encoding "{name}". Common ones are utf-8, cp1252 and utf-16.') from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and delimiter.lower() in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError('a delimiter is "tab" or one character, other than a quote or a line break.')
        return delimiter


@dataclass(frozen=True)
class Layout:
    """The columns to find. With none, the first row that can be a header is one."""

    columns: Mapping[str, Column]
    keep_others: bool = False
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def decimal_mark(self) -> str:
        return self.spelling.decimal_mark


@dataclass(frozen=True)
class SkippedLine:
    """A line that is neither blank nor a record. The report lists each."""

    line: int
    kind: str
    """Such as title, header or footer."""
    text: str


@dataclass
class FileInfo:
    """What a reader learns about a file besides its records. Complete once the last chunk is read."""

    others: list[str] = field(default_factory=list)
    """The file's columns that no declared column matches, in the file's order."""
    absent: list[str] = field(default_factory=list)
    """Declared columns without a default that no JSON record has."""
    skipped: list[SkippedLine] = field(default_factory=list)
    rows_above: int = 0
    """Rows above the header that were taken for a title, though they are as full as the header."""
    content: str = ""
    """The hash of the unpacked bytes, if the file is packed."""
    done: float = 0.0
    """The share of the file read so far."""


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
