"""The grammar of CSV, as patterns that Python and Polars read alike.

A quote is special only at a field's start, where spaces may come before it. Each pattern matches without a choice,
so its time is linear.
"""

import re
from dataclasses import dataclass

import polars as pl

from etl_assets.formats.text import as_series

LINE_END = r"\r\n?|\n"
_OPEN = r'"[^"]*(?:""[^"]*)*'
_QUOTED = _OPEN + '"'


@dataclass(frozen=True)
class Dialect:
    delimiter: str

    @property
    def _mark(self) -> str:
        return rf"\x{ord(self.delimiter):02x}" if self.delimiter.isascii() else self.delimiter

    @property
    def _pad(self) -> str:
        return "" if self.delimiter == " " else " *"

    @property
    def _bare(self) -> str:
        return rf'[^"{self._mark}\r\n][^{self._mark}\r\n]*'

    @property
    def _sound_field(self) -> str:
        start = rf'[^ "{self._mark}\r\n]'
        return rf"{self._pad}(?:{_QUOTED}{self._pad}|{start}[^{self._mark}\r\n]*)?"

    def _field(self, end: str) -> str:
        """Any field, even one with text after its closing quote, or whose quote is still open at `end`."""
        return rf"{self._pad}(?:{_QUOTED}(?:{self._bare})?|{_OPEN}{end}|{self._bare})?"

    def cells_at(self, text: str, start: int) -> tuple[list[str], int]:
        """The cells of the record that begins at `start`, and where the next begins."""
        field = self._field(r"\Z")
        pattern = re.compile(rf"({field})(?:({self._mark})|{LINE_END}|\Z)")
        cells = []
        for found in pattern.finditer(text, start):
            quoted = re.fullmatch(rf" *({_QUOTED}) *", found[1]) if '"' in found[1] else None
            cells.append(quoted[1][1:-1].replace('""', '"') if quoted else found[1])
            if not found[2]:
                break
        return cells, found.end()

    def records(self, data: bytes) -> tuple[pl.Series, bytes]:
        """Whole lines as records with their line ends, and the start of one whose quote is still open."""
        field = self._field(r"\z")
        pattern = rf"{field}(?:{self._mark}{field})*(?:{LINE_END}|\z)"
        # The added letter ends up in the last match, alone unless a quote is open.
        found = as_series(data + b"x").str.extract_all(pattern).explode()
        return found.head(-1), found[-1][:-1].encode()

    def is_plain(self, records: pl.Series, width: int) -> pl.Series:
        """Which records Polars' own parser reads exactly: `width` fields, and quotes only around whole fields."""
        return self._has_fields(records, width, rf'(?:{_QUOTED}|[^"{self._mark}\r\n]*)')

    def is_tidy(self, records: pl.Series, width: int) -> pl.Series:
        """Which records are plain, and have no value that trimming would change. Wide ones are not worth asking."""
        if width > 50:
            return pl.repeat(False, len(records), eager=True)
        edge, quoted_edge = rf'[^"{self._mark}\s]', r'(?:[^"\s]|"")'
        bare = rf'{edge}(?:[^"{self._mark}\r\n]*{edge})?'
        return self._has_fields(records, width, rf'(?:{bare}|"(?:{quoted_edge}(?:(?:[^"]|"")*{quoted_edge})?)?")?')

    def _has_fields(self, records: pl.Series, width: int, field: str) -> pl.Series:
        if not self.delimiter.isascii() or width > 1_000:
            return pl.repeat(False, len(records), eager=True)
        return records.str.contains(rf"^{field}(?:{self._mark}{field}){{{width - 1}}}{self._mark}*\r?$")

    def is_sound(self, records: pl.Series) -> pl.Series:
        """Which records close each quote at its field's end."""
        return records.str.contains(rf"^{self._sound_field}(?:{self._mark}{self._sound_field})*\r?$")

    def fields(self, records: pl.Series) -> pl.Series:
        """Each sound record as a list of values."""
        value = pl.element().str.strip_suffix(self.delimiter)
        inner = value.str.strip_chars(" ")
        unquoted = inner.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        found = (records.str.strip_suffix("\r") + self.delimiter).str.extract_all(self._sound_field + self._mark)
        return found.list.eval(pl.when(inner.str.starts_with('"')).then(unquoted).otherwise(value))
