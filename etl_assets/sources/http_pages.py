"""Joins the pages of a fetch into one file. Records keep their own text, and envelopes are left out."""

import codecs
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import msgspec
from msgspec import Raw

from etl_assets.core.errors import Failed, Held
from etl_assets.core.names import fold
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Reading
from etl_assets.formats.text import utf8_blocks

_QUOTED = rb'(?<![^,;\t|\r\n]) *+"(?:[^"]++|"")*+"'
_CSV_RECORD = re.compile(rb"(?:%b|[^\r\n])++" % _QUOTED)
_LINE = re.compile(rb"[^\r\n]*\S[^\r\n]*")


@dataclass(frozen=True)
class Page:
    count: int = 0
    """Of its records."""
    digest: bytes = b""
    json: Raw | None = None


def start_of(value: Raw, size: int = 1) -> bytes:
    return bytes(memoryview(value)[:size])


def members(value: Raw) -> dict[str, Raw]:
    """An object's values by key, or a list's by position from either end. Nothing for any other value."""
    start = start_of(value)
    if start == b"[":
        items = msgspec.json.decode(value, type=list[Raw])
        return {str(at): items[at] for at in range(-len(items), len(items))}
    return msgspec.json.decode(value, type=dict[str, Raw]) if start == b"{" else {}


def at_path(value: Raw, path: str) -> Raw | None:
    """Keys compare like a file's, and may have dots of their own, as in @odata.nextLink."""
    for key, member in members(value).items():
        if fold(key) == fold(path):
            return member
        if fold(path).startswith(f"{fold(key)}.") and (
            found := at_path(member, path.split(".", key.count(".") + 1)[-1])
        ):
            return found
    return None


class Joiner:
    def __init__(self, out: IO[bytes], reading: Reading) -> None:
        self._out, self._reading = out, reading
        self._suffix = "jsonl"
        self._header: bytes | None = None
        self._encoder = codecs.getincrementalencoder(reading.encoding)()

    def add(self, content: Content, *, alone: bool) -> Page:
        if content.format == "json":
            return self._add_json(_whole(content), alone)
        self._suffix = content.format
        if alone:
            self._out.writelines(utf8_blocks(content) if content.format == "jsonl" else content.blocks())
            return Page()
        if content.format == "jsonl":
            return self._add_lines(_LINE.findall(_whole(content)))
        if content.format == "csv" and not self._reading.skip_footer:
            return self._add_csv(_CSV_RECORD.findall(_whole(content)))
        what = '"skip_footer"' if content.format == "csv" else content.format
        raise Held(f'Pages cannot be joined with {what}. To take the first page alone, set "paging: none".')

    def finish(self) -> str:
        """The file's suffix. A fetch without records is an empty list, since an empty file would be a damaged one."""
        if self._out.tell():
            return self._suffix
        self._out.write(b"[]")
        return "json"

    def _add_json(self, text: bytearray, alone: bool) -> Page:
        path = self._reading.records
        if alone and not path and not re.match(rb"\s*\[", text):
            # One record, JSON Lines or an envelope: the file's reader can tell, since it knows the columns.
            self._suffix = "json"
            self._out.write(text)
            return Page()
        if (whole := _parsed(text)) is None:
            raise Failed('the answer is not valid JSON. If it is another kind of file, set "format"')
        records = at_path(whole, path) if path else whole
        if records is None or start_of(records) not in b"[n":
            lists = [f'"records: {key}"' for key, value in members(whole).items() if start_of(value) == b"["]
            cure = f"Set {' or '.join(lists[:5])}" if lists else 'Set "records" to the dotted path of the list'
            raise Held(f"the answer has no list of records{f' at {path}' if path else ''}. {cure} under extract.")
        elements = msgspec.json.decode(records, type=list[Raw] | None) or []
        page = self._add_lines(bytes(element).translate(None, b"\r\n") for element in elements)
        return Page(page.count, page.digest, whole)

    def _add_lines(self, lines: Iterable[bytes]) -> Page:
        count, digest = 0, hashlib.sha256()
        for line in lines:
            count += 1
            digest.update(line)
            self._out.write(line + b"\n")
        return Page(count, digest.digest())

    def _add_csv(self, records: list[bytes]) -> Page:
        written = records
        if self._reading.header and records:
            header, records = records[0], records[1:]
            if self._header not in (None, header):
                raise Failed("its header is not that of the first page")
            written, self._header = (records if self._header else written), header
        self._out.write(self._encoder.encode(b"".join(record + b"\n" for record in written).decode()))
        return Page(len(records), hashlib.sha256(b"\n".join(records)).digest())


def _whole(content: Content) -> bytearray:
    text = bytearray()
    for block in utf8_blocks(content):
        text += block
        if len(text) > content.reading.limits.response_size:
            raise content.reading.limits.exceeded("response_size", "The unpacked answer")
    return text


def _parsed(text: bytearray) -> Raw | None:
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError):
        return None
