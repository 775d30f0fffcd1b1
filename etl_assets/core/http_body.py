"""An answer's body as its headers describe it: how it is packed, how much of the whole it is, and its charset."""

import codecs
import re
import zlib
from collections.abc import Iterable
from email.message import Message
from functools import lru_cache
from typing import Any

import httpx

CODINGS = ("gzip", "deflate")
"""These grow a piece at most a thousandfold before it is measured. Others have no such bound."""
_PADDING = b"\0\r\n "


class Unpacker:
    """Unpacks gzip or deflate piece by piece. httpx's own stops after one member, and takes a cut-off one for whole."""

    def __init__(self) -> None:
        self._member: Any = None
        self._first = True

    @property
    def complete(self) -> bool:
        return self._member is None

    def unpack(self, piece: bytes) -> bytes:
        """Raises zlib.error if the bytes are damaged."""
        parts = []
        while piece := piece if self._member or self._first else piece.lstrip(_PADDING):
            # Some servers send deflate without zlib's wrapping, whose first byte ends in 8. gzip's is 1f.
            bare = self._first and piece[0] != 0x1F and piece[0] & 0xF != 8
            member = self._member or zlib.decompressobj(-zlib.MAX_WBITS if bare else zlib.MAX_WBITS | 32)
            parts.append(member.decompress(piece))
            piece, self._member, self._first = member.unused_data, None if member.eof else member, False
        return b"".join(parts)


def is_part(response: httpx.Response) -> bool:
    """Whether it is a 206 that does not show itself to hold everything, in bytes or in records."""
    if response.status_code != httpx.codes.PARTIAL_CONTENT:
        return False
    found = re.fullmatch(r"\D*0-(\d{1,18})/(\d{1,18})", response.headers.get("Content-Range", ""))
    return not found or int(found[1]) + 1 < int(found[2])


def counts_bytes(response: httpx.Response) -> bool:
    """Whether a 206 is cut at a byte. Some services send it for a page of whole records."""
    headers = response.headers
    return "bytes" in headers.get("Content-Range", "").lower() or "byteranges" in headers.get("Content-Type", "")


def encoding_of(response: httpx.Response, blocks: Iterable[bytes]) -> str:
    """The codec of the answer's text: the charset that it states, unless the bytes show themselves to be UTF-8.

    Servers put their default label on anything. Taken at its word, it would garble UTF-8 without an error.
    """
    stated = _charset(response.headers.get("Content-Type", ""))
    if stated.startswith("utf") or stated == "ascii":
        return "utf-8" if stated == "ascii" else stated
    stated = "cp1252" if stated == "iso8859-1" else stated  # That is what it means on the web.
    # A Chinese, Japanese or Korean character of two bytes is often valid UTF-8 by chance, so there it takes three.
    proof = re.compile("[^\0-\u07ff]" if "中".encode(stated, "ignore") else "[^\0-\x7f]")
    proved = False
    try:
        for text in codecs.iterdecode(blocks, "utf-8"):
            proved = proved or (not text.isascii() and bool(proof.search(text)))
    except UnicodeError:
        return stated
    return "utf-8" if proved or stated == "cp1252" else stated


@lru_cache(64)
def _charset(content_type: str) -> str:
    header = Message()
    header["Content-Type"] = content_type
    name = header.get_content_charset("utf-8")
    try:
        "a".encode(name)
    except (LookupError, ValueError):  # Such as "binary".
        return "utf-8"
    return codecs.lookup(name).name
