"""Walks a JSON document of any size, holding little more than a block of it."""

import json
import re
from collections.abc import Iterator

import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats import json_syntax as syntax
from etl_assets.formats.text import as_series

_SPACE = re.compile(rb"[ \t\r\n]*")


class Cursor:
    def __init__(self, blocks: Iterator[bytes], limits: Limits) -> None:
        self._blocks = blocks
        self._limits = limits
        self._data = b""
        self._at = 0
        self._lines_before = 0

    @property
    def line(self) -> int:
        return self._lines_before + self._data.count(b"\n", 0, self._at) + 1

    def peek(self) -> bytes:
        """The next character that is not white space, or nothing at the end."""
        while True:
            self._at = space.end() if (space := _SPACE.match(self._data, self._at)) else self._at
            if self._at < len(self._data) or not self._more():
                return self._data[self._at : self._at + 1]

    def take(self, choices: bytes) -> bytes:
        if not (found := self.peek()) or found not in choices:
            raise self.invalid(" or ".join(f"'{chr(each)}'" for each in choices))
        self._at += 1
        return found

    def invalid(self, expected: str) -> Held:
        if not self.peek():
            return Held(
                f"line {self.line}: the JSON is cut off. Have it sent again.", for_sender=notices.CUT_OFF.at(self.line)
            )
        return Held(
            f"line {self.line}: not valid JSON: {expected} should come here. Have the sender correct it.",
            for_sender=notices.MALFORMED.at(self.line),
        )

    def value(self) -> str:
        """The next value's text, unchecked."""
        if self.peek() in b",:]}":
            raise self.invalid("a value")
        while (end := syntax.value_end(self._data, self._at, self._limits, is_record=True)) is None:
            if len(self._data) - self._at > self._limits.record_size:
                raise self._limits.exceeded("record_size", f"line {self.line}: the record")
            if not self._more():
                raise Held(
                    f"line {self.line}: the JSON is cut off, or a quote or bracket is never closed.",
                    for_sender=notices.CUT_OFF.at(self.line),
                )
        start, self._at = self._at, end
        return self._data[start:end].decode()

    def members(self) -> Iterator[str]:
        """The keys of the next object. The caller takes each one's value."""
        self.take(b"{")
        more = self.peek() != b"}" or not self.take(b"}")
        while more:
            if self.peek() != b'"':
                raise self.invalid("a key in double quotes")
            try:
                key = json.loads(self.value())
            except ValueError:
                raise self.invalid("a valid key") from None
            self.take(b":")
            yield key
            more = self.take(b",}") == b","

    def elements(self, window: int) -> Iterator[pl.Series]:
        """The unchecked elements of the next list, in runs of at most about `window` bytes."""
        self.take(b"[")
        more = self.peek() != b"]" or not self.take(b"]")
        size = min(window, 2**12)
        while more:
            run = self._run(size)
            # The pattern stops at the list's last element, at a deep one, and at the end of what has been read.
            run = pl.concat([run, pl.Series([self.value()])])
            yield run
            size = min(window, 16 * int(run.str.len_bytes().sum()))
            more = self.take(b",]") == b","

    def _run(self, size: int) -> pl.Series:
        if len(self._data) - self._at < size:
            self._more()
        end = self._data.rfind(b",", self._at, self._at + size) + 1
        pattern = rf"[ \t\r\n]*{syntax.value_pattern(self._limits)}[ \t\r\n]*,|(?s:.+)"
        found = as_series(self._data[self._at : end] + b" ").str.extract_all(pattern).explode().head(-1)
        self._at += int(found.str.len_bytes().sum())
        return found.str.strip_chars(syntax.SPACE + ",")

    def _more(self) -> bool:
        if not (block := next(self._blocks, b"")):
            return False
        self._lines_before = self.line - 1
        self._data, self._at = self._data[self._at :] + block, 0
        return True
