"""Looks into the Arrow schema that a Parquet file may carry, without PyArrow, which is slow to import.

Polars prints a panic for a schema with a list view or with a zone that it does not know, so it cannot be asked.
The schema is a FlatBuffer, and the numbers here are those of Message.fbs and Schema.fbs in Arrow's format.
"""

from dataclasses import dataclass

_PREFIX = b"\xff\xff\xff\xff"
_HEADER, _FIELDS, _KIND, _TYPE, _ZONE = 2, 1, 2, 3, 1
_TIMESTAMP = 10
_SIMPLE = {2: "Int", 3: "FloatingPoint", 5: "Utf8", 6: "Bool", 7: "Decimal", 8: "Date", 20: "LargeUtf8", 24: "Utf8View"}


def is_simple(schema: bytes) -> bool:
    """Whether each column is a number, a text, a boolean, a date, or a timestamp in UTC or without a zone.

    A schema that cannot be made out is not simple.
    """
    try:
        message = _Object(schema, 8 if schema.startswith(_PREFIX) else 4).follow(0)
        fields = message.child(_HEADER).child(_FIELDS)
        return all(_is_simple_field(fields.follow(4 + 4 * at)) for at in range(fields.number(0, 4)))
    except IndexError:
        return False


def _is_simple_field(field: "_Object") -> bool:
    kind = field.number(field.offset_of(_KIND), 1)
    if kind != _TIMESTAMP:
        return kind in _SIMPLE
    timestamp = field.child(_TYPE)
    return not timestamp.offset_of(_ZONE) or timestamp.child(_ZONE).text() in (b"", b"UTC")


@dataclass(frozen=True)
class _Object:
    """The table, vector or string that starts `at` a place in a FlatBuffer. Reading outside it raises IndexError."""

    data: bytes
    at: int

    def number(self, offset: int, size: int) -> int:
        if not 0 <= (start := self.at + offset) <= len(self.data) - size:
            raise IndexError(start)
        return int.from_bytes(self.data[start : start + size], "little", signed=True)

    def follow(self, offset: int) -> "_Object":
        return _Object(self.data, self.at + offset + self.number(offset, 4))

    def offset_of(self, slot: int) -> int:
        """Where a table has the value of its field with this number. It is 0 if that is left out."""
        slots, entry = _Object(self.data, self.at - self.number(0, 4)), 4 + 2 * slot
        return slots.number(entry, 2) if entry < slots.number(0, 2) else 0

    def child(self, slot: int) -> "_Object":
        if not (offset := self.offset_of(slot)):
            raise IndexError(slot)
        return self.follow(offset)

    def text(self) -> bytes:
        return self.data[self.at + 4 : self.at + 4 + self.number(0, 4)]
