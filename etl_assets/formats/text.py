"""Bytes in the declared encoding become blocks of checked UTF-8."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from etl_assets.core import notices
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Unsettled
from etl_assets.formats.kinds import TextFormat

_WIDE = re.compile(rb"\0?(?:[^\0]\0){3}")
"""UTF-16 without its mark is valid UTF-8 as long as its letters are ASCII."""
_MARKS = {
    codecs.BOM_UTF8: ("utf-8",),
    codecs.BOM_UTF32_LE: ("utf-32", "utf-32-le"),  # It starts like the mark of UTF-16, so it comes first.
    codecs.BOM_UTF32_BE: ("utf-32", "utf-32-be"),
    codecs.BOM_UTF16_LE: ("utf-16", "utf-16-le"),
    codecs.BOM_UTF16_BE: ("utf-16", "utf-16-be"),
}
"""Each byte-order mark, and the encodings that agree with it."""
_WORTH_THREADS = 2**18
"""Fewer bytes are cut into lines sooner than Polars' threads wake."""


def utf8_blocks(content: Content[TextFormat]) -> Iterator[bytes]:
    """The text without its byte-order mark. No block is empty, or ends inside a character."""
    blocks = _decoded(content)
    if first := next(blocks, b"").removeprefix(codecs.BOM_UTF8):
        yield first
    yield from blocks


def _decoded(content: Content[TextFormat]) -> Iterator[bytes]:
    encoding = content.reading.encoding
    decoder, done, block = codecs.getincrementaldecoder(encoding)(), 0, b""
    is_ebcdic = "\n".encode(encoding) == b"\x25"  # Its lines mostly end in NL, which decodes as U+0085.
    try:
        for block in content.blocks():
            if not done:
                _check_start(block, encoding)
            if encoding == "utf-8" and not decoder.getstate()[0] and _is_utf8(block):
                data = block
            else:
                text = decoder.decode(block)
                data = (text.replace("\x85", "\n") if is_ebcdic else text).encode()
            done += 1
            if data:
                content.last_line_end = data[-8:].rstrip(b"\x1a").endswith((b"\n", b"\r"))
                yield data
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        last = error.object[: error.start].decode(encoding, "ignore") if isinstance(error, UnicodeDecodeError) else ""
        before = chain(codecs.iterdecode(islice(content.blocks(), done), encoding, "ignore"), [last])
        line = 1 + sum(text.count("\n") or text.count("\r") for text in before)
        message = f"line {line}: not {encoding.upper()} text. {_cure(block, encoding)}"
        raise Unsettled(message, "encoding", for_sender=_save_as(encoding).at(line)) from None


def _is_utf8(block: bytes) -> bool:
    """Polars tells five times as fast as decoding does, and lets other threads run meanwhile."""
    try:
        as_series(block)
    except pl.exceptions.ComputeError:
        return False
    return True


def _check_start(block: bytes, encoding: str) -> None:
    marked = next((names for mark, names in _MARKS.items() if block.startswith(mark)), None)
    if marked and encoding not in marked:
        raise Unsettled(
            f"line 1: the byte-order mark says that this is {marked[0].upper()} text, not {encoding.upper()}. "
            f'Set "encoding: {marked[0]}" under extract.',
            "encoding",
            marked[:1],
            _save_as(encoding),
        )
    if encoding == "utf-8" and _WIDE.match(block):
        raise UnicodeError


def _save_as(encoding: str) -> notices.Notice:
    return replace(notices.OTHER_ENCODING, ask=f"Save the file as {encoding.upper()} text, and send it again.")


def _cure(block: bytes, encoding: str) -> str:
    if encoding != "utf-8":
        return 'Set "encoding" under extract to the one that the sender uses.'
    if 0 in block[:64]:
        likely = "utf-16-be" if block[0] == 0 else "utf-16-le"
        return f'If it was saved as "Unicode text", set "encoding: {likely}" under extract.'
    return 'If Excel on Windows saved it, set "encoding: cp1252" under extract.'


def after_last_line(data: bytes) -> int:
    """Where the last whole line ends. A CR at the very end may yet be half of a CRLF."""
    end = data.rfind(b"\n") + 1
    return data.rfind(b"\r", end, len(data) - 1) + 1 or end


def with_lf(data: bytes) -> bytes:
    """The text with LF for every kind of line end."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def nulls(count: int) -> pl.Series:
    """A text column without any value."""
    return pl.Series(dtype=pl.String).extend_constant(None, count)


def as_series(data: bytes) -> pl.Series:
    return pl.Series([data], dtype=pl.Binary).cast(pl.String)


def lines_of(data: bytes) -> pl.Series:
    """The lines of text that ends in LF. A CR stays."""
    return lines_below_first(b"\n" + data)


def lines_below_first(data: bytes) -> pl.Series:
    """As `lines_of`, under a first line of our own. Polars could take a sender's for a compressed file's signature."""
    if b"\r" in data or len(data) < _WORTH_THREADS:
        return as_series(data).str.split("\n").explode()[1:-1]
    return pl.read_lines(data, name="").to_series()[1:]  # Twice as fast, but it drops CRs.


def joined(texts: pl.Series, separator: str) -> bytes:
    whole: bytes = texts.str.join(separator).cast(pl.Binary).item()
    return whole


def numbered(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, dtype=pl.Int64, eager=True)
