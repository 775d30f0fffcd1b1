"""The grammar of CSV, as patterns that Python and Polars read alike.

A quote is special only at a field's start, where spaces may come before it. Each pattern matches without a choice,
so its time is linear.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from etl_assets.formats.kinds import Csv
from etl_assets.formats.text import as_series

LINE_END = r"\r\n?|\n"
_NOTHING = r"[^\s\S]"
_LINE = re.compile(rf"[^\r\n]*(?:{LINE_END})?")


def _escaped(character: str) -> str:
    return rf"\x{ord(character):02x}" if character and character.isascii() else character


def line_at(text: str, start: int) -> str:
    """The rest of the line, with its end."""
    return next(_LINE.finditer(text, start))[0]


@dataclass(frozen=True)
class Width:
    """How many fields a file's records have. Those past its `columns` are blank."""

    columns: int
    most: int


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """One character, which may stand in for several."""
    quote: str
    """Empty where quotes are plain text."""
    most_fields: int

    @classmethod
    def of(cls, delimiter: str, reading: Csv) -> "Dialect":
        return cls(delimiter, reading.quote_character, reading.limits.columns)

    @property
    def _mark(self) -> str:
        return _escaped(self.delimiter)

    @property
    def _q(self) -> str:
        return _escaped(self.quote)

    @property
    def _open(self) -> str:
        q = self._q
        return rf"{q}[^{q}]*(?:{q}{q}[^{q}]*)*" if q else _NOTHING

    @property
    def _quoted(self) -> str:
        return self._open + self._q

    @property
    def _pad(self) -> str:
        return "" if self.delimiter == " " else " *"

    @property
    def _bare(self) -> str:
        return rf"[^{self._q}{self._mark}\r\n][^{self._mark}\r\n]*"

    @property
    def _sound_field(self) -> str:
        start = rf"[^ {self._q}{self._mark}\r\n]"
        return rf"{self._pad}(?:{self._quoted}{self._pad}|{start}[^{self._mark}\r\n]*)?"

    def _field(self, end: str) -> str:
        """Any field, even one with text after its closing quote, or whose quote is still open at `end`."""
        return rf"{self._pad}(?:{self._quoted}(?:{self._bare})?|{self._open}{end}|{self._bare})?"

    @cached_property
    def _cell(self) -> re.Pattern[str]:
        """A field and what ends it. Unless a repeated group is possessive, Python keeps state for each repeat."""
        field = self._field(r"\Z")
        cell = rf"(?:{self._pad}(?P<quoted>{self._quoted}){self._pad}|(?P<bare>{field}))"
        return re.compile(rf"{cell}(?:(?P<more>{self._mark})|{LINE_END}|\Z)".replace("]*)*", "]*)*+"))

    def cells_at(self, text: str, start: int) -> tuple[list[str], int]:
        """The cells of the record that begins at `start`, and where the next begins.

        It stops at one cell more than `most_fields`, and takes the record to end with that line.
        """
        cells = []
        for found in self._cell.finditer(text, start):
            quoted = found["quoted"]
            cells.append(quoted[1:-1].replace(self.quote * 2, self.quote) if quoted else found["bare"])
            if not found["more"]:
                break
            if len(cells) > self.most_fields:
                return cells, found.end() + len(line_at(text, found.end()))
        return cells, found.end()

    def is_too_wide(self, records: pl.Series) -> pl.Series:
        """Which records have more than `most_fields`, told without cutting up the whole of any."""
        wide = records.str.count_matches(self.delimiter, literal=True) >= self.most_fields
        at = wide.arg_true()
        counts = [len(self.cells_at(text, 0)[0]) for text in records.gather(at)]
        return wide.scatter(at, pl.Series(counts, dtype=pl.Int64) > self.most_fields)

    def records(self, data: bytes) -> tuple[pl.Series, bytes]:
        """Whole lines as records with their line ends, and the start of one whose quote is still open."""
        field = self._field(r"\z")
        pattern = rf"{field}(?:{self._mark}{field})*(?:{LINE_END}|\z)"
        # The added letter ends up in the last match, alone unless a quote is open.
        found = as_series(data + b"x").str.extract_all(pattern).explode()
        return found.head(-1), found[-1][:-1].encode()

    def is_plain(self, records: pl.Series, width: Width) -> pl.Series:
        """Which records Polars' own parser reads exactly: the right fields, and quotes only around whole fields."""
        return self._has_fields(records, width, rf"(?:{self._quoted}|[^{self._q}{self._mark}\r\n]*)")

    def is_tidy(self, records: pl.Series, width: Width) -> pl.Series:
        """Which records are plain, and have no value that trimming would change. Wide ones are not worth asking."""
        if width.columns > 50:
            return pl.repeat(False, len(records), eager=True)
        q = self._q
        edge, quoted_edge = rf"[^{q}{self._mark}\s]", rf"(?:[^{q}\s]|{q}{q})"
        bare = rf"{edge}(?:[^{q}{self._mark}\r\n]*{edge})?"
        quoted = rf"{q}(?:{quoted_edge}(?:(?:[^{q}]|{q}{q})*{quoted_edge})?)?{q}" if q else _NOTHING
        return self._has_fields(records, width, rf"(?:{bare}|{quoted})?")

    def _has_fields(self, records: pl.Series, width: Width, field: str) -> pl.Series:
        if not (self.delimiter + self.quote).isascii() or width.columns > 1_000:
            return pl.repeat(False, len(records), eager=True)
        spare = f"{self._mark}{{0,{width.most - width.columns}}}"
        return records.str.contains(rf"^{field}(?:{self._mark}{field}){{{width.columns - 1}}}{spare}\r?$")

    def is_sound(self, records: pl.Series) -> pl.Series:
        """Which records close each quote at its field's end."""
        return records.str.contains(rf"^{self._sound_field}(?:{self._mark}{self._sound_field})*\r?$")

    def fields(self, records: pl.Series) -> pl.Series:
        """Each sound record as a list of values. As in Polars' parser, an empty field without quotes is null."""
        value = pl.when(pl.element() != self.delimiter).then(pl.element().str.strip_suffix(self.delimiter))
        found = (records.str.strip_suffix("\r") + self.delimiter).str.extract_all(self._sound_field + self._mark)
        if not (quote := self.quote):
            return found.list.eval(value)
        inner = value.str.strip_chars(" ")
        unquoted = inner.str.strip_prefix(quote).str.strip_suffix(quote).str.replace_all(quote * 2, quote, literal=True)
        return found.list.eval(pl.when(inner.str.starts_with(quote)).then(unquoted).otherwise(value))

    def loose_fields(self, lines: pl.Expr) -> pl.Expr:
        """Each line as a list of fields, where a quote that is alone, or is not closed on that line, is text."""
        q, mark = self._q, self._mark
        closed = rf"{q}(?:[^{q}{mark}]|{q}{q})(?:[^{q}]|{q}{q})*{q}"
        found = (lines + self.delimiter).str.extract_all(rf"(?:{closed}|[^{mark}]*){mark}")
        return found.list.eval(pl.element().str.strip_suffix(self.delimiter))
