"""Brings a delimiter of several characters, and escaped characters, within the plain grammar of CSV.

Each is replaced by one character before the text is cut into fields, and put back in whatever comes out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.kinds import DELIMITERS, Csv
from etl_assets.formats.text import after_last_line, as_series

DELIMITER = "\x01"
"""Stands in for a long delimiter. It is ASCII, as Polars' parser needs."""
_RESERVED = [chr(code) for code in range(0xFDD0, 0xFDE0)]
"""Unicode keeps these out of all text, for a program's inner use."""
_LINE_ENDS = ("\r\n", "\n", "\r")
LINE_BREAK = f"[{''.join(_RESERVED[: len(_LINE_ENDS)])}]"
"""A pattern for the stand-in of an escaped line break."""


@dataclass(frozen=True)
class StandIns:
    written: dict[str, str]
    """By stand-in, what the file has."""
    meant: dict[str, str]
    """By stand-in, what a value gets."""

    @staticmethod
    def of(reading: Csv) -> "StandIns":
        return _stand_ins(reading.delimiter or "", reading.quote_character, reading.escape)

    def put_in(self, blocks: Iterator[bytes], limits: Limits) -> Iterator[bytes]:
        if not self.written:
            yield from blocks
            return
        rest = b""
        for block in blocks:
            rest += block
            if end := after_last_line(rest):
                yield self._replaced(rest[:end])
                rest = rest[end:]
            if len(rest) > limits.record_size:
                raise limits.exceeded("record_size", "the size of a line")
        if rest:
            yield self._replaced(rest)

    def _replaced(self, lines: bytes) -> bytes:
        text = as_series(lines)
        if text.str.contains_any(_RESERVED).item():
            raise Held(
                "the text has a code from U+FDD0 to U+FDDF, which is no character. Have the file sent again.",
                for_sender=notices.OTHER_ENCODING,
            )
        text = text.str.replace_many(list(self.written.values()), list(self.written), leftmost=True)
        replaced: bytes = text.cast(pl.Binary).item()
        return replaced

    def as_written(self, texts: pl.Series) -> pl.Series:
        return texts.str.replace_many(self.written) if self.written else texts

    def as_meant(self, cells: pl.DataFrame) -> pl.DataFrame:
        return cells.with_columns(pl.col(pl.String).str.replace_many(self.meant)) if self.meant else cells

    def fields_of(self, texts: pl.Series, split: Callable[[pl.Series], pl.Series]) -> pl.Series:
        """The values of rows as they are written, for a `split` that knows the plain grammar."""
        if not self.written:
            return split(texts)
        plain = texts.str.replace_many(list(self.written.values()), list(self.written), leftmost=True)
        return split(plain).list.eval(pl.element().str.replace_many(self.meant))

    def in_row(self, cells: list[str], text: str) -> tuple[list[str], str]:
        """One row's cells as they are meant, and its text as it is written."""
        if not self.written:
            return cells, text
        meant = str.maketrans(self.meant)
        return [cell.translate(meant) for cell in cells], text.translate(str.maketrans(self.written))


@lru_cache(16)
def _stand_ins(delimiter: str, quote: str, escape: str | None) -> StandIns:
    pairs = []
    if escape:
        special = dict.fromkeys((*_LINE_ENDS, escape, quote, delimiter, *delimiter[:1], *DELIMITERS))
        pairs = [(escape + each, each) for each in special if each]
    if len(delimiter) < 2:
        found = dict(zip(_RESERVED, pairs, strict=False))
    else:
        found = {DELIMITER: (delimiter, delimiter)} | dict(zip(_RESERVED, [*pairs, (DELIMITER,) * 2], strict=False))
    return StandIns({key: pair[0] for key, pair in found.items()}, {key: pair[1] for key, pair in found.items()})
