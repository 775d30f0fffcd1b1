"""Joins the pages of a fetch into one file. Records keep their own text, and envelopes are left out."""

import codecs
import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec
from msgspec import Raw

from etl_assets.core.errors import Failed, Held
from etl_assets.formats.content import Content
from etl_assets.formats.kinds import Csv, Json, Xml
from etl_assets.formats.reading import Reading
from etl_assets.formats.text import utf8_blocks
from etl_assets.sources.http_envelope import at_path, members, parsed_json, start_of

_QUOTED = rb'(?<![^,;\t|\r\n]) *+"(?:[^"]++|"")*+"'
_CSV_RECORD = re.compile(rb"(?:%b|[^\r\n])++" % _QUOTED)
_LINE = re.compile(rb"[^\r\n]*\S[^\r\n]*")


@dataclass(frozen=True)
class Page:
    """What paging needs to know of one answer, once its records are written."""

    count: int = 0
    """The number of its records."""
    digest: bytes = b""
    start: bytes = b""
    """Its first record, unless a header shows that the page is one of records."""
    json: Raw | None = None
    records: Raw | None = None
    """The list in `json`, or the null in its place."""
    counted: bool = True
    """False for a file whose records only its reader can count."""

    @property
    def is_null(self) -> bool:
        return self.records is not None and start_of(self.records) == b"n"


class Joiner:
    """Appends the records of each page to one file."""

    def __init__(self, out: IO[bytes], reading: Reading) -> None:
        self._out, self._csv, self._json = out, reading.settings(Csv), reading.settings(Json)
        self._xml = reading.settings(Xml)
        self._suffix = "jsonl"
        self._header: bytes | None = None
        self._encoder = codecs.getincrementalencoder(self._csv.encoding)()

    def add(self, content: Content[Any], *, alone: bool) -> Page:
        if content.format == "json":
            return self._add_json(_whole(content), alone)
        self._suffix = content.format
        if alone:
            return self._add_file(content)
        if content.format == "jsonl":
            return self._add_lines(_LINE.findall(_whole(content)))
        of_one_file = [f'"{key}"' for key in ("skip_footer", "control") if getattr(self._csv, key)]
        if content.format == "csv" and not of_one_file:
            return self._add_csv(_CSV_RECORD.findall(_whole(content)))
        what = of_one_file[0] if content.format == "csv" else content.format
        raise Held(f'Pages cannot be joined with {what}. To take the first page alone, set "paging: none".')

    def finish(self) -> str:
        """The file's suffix. A fetch without records is an empty list, since an empty file would be a damaged one."""
        if self._out.tell():
            return self._suffix
        self._out.write(b"[]")
        return "json"

    def _add_file(self, content: Content[Any]) -> Page:
        """The only page, as it came. Text is counted by its lines, which are never fewer than its records."""
        if content.format not in ("csv", "jsonl"):
            self._out.writelines(content.blocks())
            return self._of_xml(content) if content.format == "xml" else Page(counted=False)
        as_declared = content.format == "csv" and content.reading.encoding == self._csv.encoding
        lines, block = 0, b""
        for block in content.blocks() if as_declared else utf8_blocks(content):
            self._out.write(block)
            lines += block.count(b"\n") or block.count(b"\r")
        has_header = content.format == "csv" and self._csv.header
        return Page(lines + (not block.rstrip(b"\0").endswith((b"\n", b"\r"))) - has_header)

    def _of_xml(self, content: Content[Any]) -> Page:
        from etl_assets.sources.http_xml import count_and_envelope

        with suppress(Held):  # The file's reader will say what is wrong with it, or with "records".
            count, envelope = count_and_envelope(content, self._xml)
            if count:
                return Page(count, json=envelope)
        return Page(counted=False)

    def _add_json(self, text: bytearray, alone: bool) -> Page:
        path = self._json.records
        if alone and not path and not re.match(rb"\s*\[", text):
            # One record, JSON Lines or an envelope: the file's reader can tell, since it knows the columns.
            self._suffix = "json"
            self._out.write(text)
            return Page(counted=False)
        if (whole := parsed_json(text)) is None:
            raise Failed('the answer is not valid JSON. If it is another kind of file, set "format"')
        records = at_path(whole, path) if path else whole
        if records is None or start_of(records) not in b"[n":
            lists = [f'"records: {key}"' for key, value in members(whole).items() if start_of(value) == b"["]
            cure = f"Set {' or '.join(lists[:5])}" if lists else 'Set "records" to the dotted path of the list'
            raise Held(f"the answer has no list of records{f' at {path}' if path else ''}. {cure} under extract.")
        elements = msgspec.json.decode(records, type=list[Raw] | None) or []
        page = self._add_lines(bytes(element).translate(None, b"\r\n") for element in elements)
        return replace(page, json=whole, records=records)

    def _add_lines(self, lines: Iterable[bytes]) -> Page:
        count, digest, start = 0, hashlib.sha256(), b""
        for line in lines:
            count, start = count + 1, start or bytes(line)
            digest.update(line)
            self._out.write(line + b"\n")
        return Page(count, digest.digest(), start)

    def _add_csv(self, records: list[bytes]) -> Page:
        written = records
        if self._csv.header and records:
            header, records = records[0], records[1:]
            if self._header not in (None, header):
                raise Failed("its header is not that of the first page")
            written, self._header = (records if self._header else written), header
        self._out.write(self._encoder.encode(b"".join(record + b"\n" for record in written).decode()))
        start = records[0] if records and not self._csv.header else b""
        return Page(len(records), hashlib.sha256(b"\n".join(records)).digest(), start)


def _whole(content: Content[Any]) -> bytearray:
    text = bytearray()
    for block in utf8_blocks(content):
        text += block
        if len(text) > content.reading.limits.response_size:
            raise content.reading.limits.exceeded("response_size", "The unpacked answer")
    return text
