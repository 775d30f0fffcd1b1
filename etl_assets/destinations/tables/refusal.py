"""The error for a row that a table does not take."""

import re

from etl_assets.core.errors import Failed
from etl_assets.core.notices import Notice, header_of, joined

_KINDS = {
    "trigger": "A rule of the table forbids it.",
    "not null|is blank": "It has no value{under}, and the table needs one.",
    "foreign key": "It refers to something that we do not have.",
    "unique|has the same": "Another record has the same value{under}, and the table takes each once.",
    "check": "One of its values is outside what the table allows.",
    "does not fit|range|truncation|conversion|invalid|overflow|mismatch|cannot store": (
        "The value{under} is too long, too large or of another kind than the table takes."
    ),
}
"""By the words that each database has for it, what the sender is told."""
_COLUMN = re.compile(r'"([^"]+)"|(?<=\w)\.(\w+)')
"""A name in quotation marks, or after its table's as SQLite gives it."""


class Refusal(Failed):
    """The reason holds no value."""

    def __init__(self, reason: str, line: int | None = None, batch: str = "") -> None:
        place = f"line {line}{batch and ' of '}{batch}" if line else ""
        notice = Notice(
            f"Our table does not take one of the records. {_kind_of(reason)}".strip(),
            "Check that record. Correct it, or tell us if it is right.",
            place,
            record=(batch, line) if line else None,
        )
        message = f"it refuses {place or 'a row'}: {reason}. Correct the row or change the table"
        super().__init__(message, for_sender=notice)
        self.reason = reason


def _kind_of(reason: str) -> str:
    columns = joined([header_of("".join(name)) for name in _COLUMN.findall(reason)])
    # Names are left out, since a column may be called "check" or "trigger".
    words = re.sub(r'"[^"]*"|: .*|(?<=has the same).*', "", reason).lower()
    kind = next((kind for pattern, kind in _KINDS.items() if re.search(pattern, words)), "")
    return kind.format(under=columns and f" under {columns}")
