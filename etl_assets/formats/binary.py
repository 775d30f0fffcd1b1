"""Columns of bytes, which may hold text or hashes. Types and keys decide, and never values, so all batches agree."""

import re
from collections.abc import Sequence

HEX = "hex"
SAMPLED = 1_000
"""So many values can show that a column is not what its type suggests."""
CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
"""The characters that no text has."""
CURE = 'Under "binary" in extract, give the column its encoding, or "hex" if it holds no text.'

_CONTROL_BYTE = re.compile(CONTROL.encode())


def is_utf8(value: bytes) -> bool:
    return value.decode(errors="ignore").encode() == value


def other_reading(sample: Sequence[bytes], as_text: bool) -> str | None:
    """The reading that these values call for, if they speak against the one that their type suggests."""
    texts = sum(is_utf8(value) and not _CONTROL_BYTE.search(value) for value in sample)
    joined = b"".join(sample)
    if not joined or (as_text and 2 * texts >= len(sample)):
        return None
    if texts == len(sample):
        return "utf-8"
    if not _CONTROL_BYTE.search(joined) and 4 * len(joined.decode("ascii", "ignore")) >= 3 * len(joined):
        return "cp1252"
    return HEX if as_text else None
