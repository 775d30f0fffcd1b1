"""Bytes in the declared encoding become blocks of checked UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator

import polars as pl

from etl_assets.formats.content import Content
from etl_assets.formats.contract import Unsettled

_WIDE = re.compile(rb"\0?(?:[^\0]\0){3}")
"""UTF-16 without its mark is valid UTF-8 as long as its letters are ASCII."""


def utf8_blocks(content: Content) -> Iterator[bytes]:
    """The text without its byte-order mark. No block is empty, or ends inside a character."""
    blocks = _decoded(content.blocks(), content.reading.encoding)
    if first := next(blocks, b"").removeprefix(codecs.BOM_UTF8):
        yield first
    yield from blocks


def _decoded(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line, block = 1, b""
    try:
        for block in blocks:
            if line == 1 and encoding == "utf-8" and _WIDE.match(block):
                raise UnicodeError
            text = decoder.decode(block)
            data = block if encoding == "utf-8" and block[0] < 0x80 and block[-1] < 0x80 else text.encode()
            line += data.count(b"\n") or data.count(b"\r")
            if data:
                yield data
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        before = error.object[: error.start].decode(encoding, "ignore") if isinstance(error, UnicodeDecodeError) else ""
        line += before.count("\n") or before.count("\r")
        raise Unsettled(f"line {line}: not {encoding.upper()} text. {_cure(block, encoding)}", "encoding") from None


def _cure(block: bytes, encoding: str) -> str:
    if encoding != "utf-8":
        return 'Set "encoding" under extract to the one that the sender uses.'
    if 0 in block[:64]:
        likely = "utf-16-be" if block[0] == 0 else "utf-16" if block[0] >= 0xFE else "utf-16-le"
        return f'If it was saved as "Unicode text", set "encoding: {likely}" under extract.'
    return 'If Excel on Windows saved it, set "encoding: cp1252" under extract.'


def after_last_line(data: bytes) -> int:
    """Where the last whole line ends. A CR at the very end may yet be half of a CRLF."""
    end = data.rfind(b"\n") + 1
    return data.rfind(b"\r", end, len(data) - 1) + 1 or end


def as_series(data: bytes) -> pl.Series:
    return pl.Series([data], dtype=pl.Binary).cast(pl.String)


def lines_of(data: bytes) -> pl.Series:
    """The lines of text that ends in LF. A CR stays."""
    return as_series(data).str.split("\n").explode().head(-1)


def joined(texts: pl.Series, separator: str) -> bytes:
    whole: bytes = texts.str.join(separator).cast(pl.Binary).item()
    return whole


def numbered(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.Int64, eager=True)
