"""Looks into a JSON answer without converting it, so that numbers keep their digits."""

import re

import msgspec
from msgspec import Raw

from etl_assets.core.names import fold

_BLANK = (b"", b"null", b"none", b"false", b"0", b"-1", b"[]")


def parsed_json(text: bytes | bytearray) -> Raw | None:
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError):
        return None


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
    """The value at a dotted path. Keys compare like a file's, and may have dots of their own, as in @odata.nextLink."""
    for key, member in members(value).items():
        if fold(key) == fold(path):
            return member
        if fold(path).startswith(f"{fold(key)}.") and (
            found := at_path(member, path.split(".", key.count(".") + 1)[-1])
        ):
            return found
    return None


def text_of(value: Raw) -> bytes:
    """The start of a value in a form to compare: in lower case, without quotes or spaces."""
    return start_of(value, 100).translate(None, b'" \t\r\n').lower()


def word_of(key: str) -> str:
    """A key in a form to compare: its letters, in lower case."""
    return re.sub(r"[^a-z]", "", key.lower())


def is_blank(value: Raw) -> bool:
    """Whether a value says "none" or "no". An object does if all of its own values do."""
    values = members(value).values() if start_of(value) == b"{" else [value]
    return all(text_of(each) in _BLANK for each in values)
