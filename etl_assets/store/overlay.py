"""The changes that amendments lay over a kept copy. They hold values, so they lie beside it and not in the ledger."""

import hashlib
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from etl_assets.core.errors import Failed, Held
from etl_assets.store.batch import Batch
from etl_assets.store.home import replace_file
from etl_assets.store.records import Delivery, Entry


class Value(Entry, kw_only=True):
    """What replaces the sender's text in one cell. The fields are a stored format."""

    text: str | None
    kind: Literal["text", "date", "number"] = "text"
    """What the spreadsheet had made of it. A date is in ISO 8601 and a number has a point, whatever is declared."""
    source: list[str]
    """Where in the file its column was read from, by which the column is found again under another name."""


class Edit(Entry, kw_only=True):
    """What is changed in one record. The fields are a stored format."""

    part: str | None = None
    line: int
    cells: dict[str, Value] = msgspec.field(default_factory=dict)
    """By the name that the column had."""
    drop: bool = False
    amendments: list[int] = msgspec.field(default_factory=list)
    """The numbers of those that had a hand in it."""

    @property
    def place(self) -> tuple[str | None, int]:
        return self.part, self.line


class _Overlay(Entry):
    salt: str
    """Without it, a sensitive value could be guessed from the overlay's hash, which ledger and receipts show."""
    edits: list[Edit]


def _path(batch: Batch, number: int) -> Path:
    return batch.folder / str(number) / "overlay.json"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def write(batch: Batch, number: int, edits: list[Edit]) -> str:
    """Store the edits of the delivery that will have this number, and return the overlay's hash."""
    path, content = _path(batch, number), msgspec.json.encode(_Overlay(salt=secrets.token_hex(16), edits=edits))
    path.parent.mkdir(exist_ok=True)
    replace_file(path, content, durable=True)
    return _hash(content)


def read(batch: Batch, delivery: Delivery, selection: str) -> list[Edit]:
    """The edits of a delivery's amendments. `selection` is the fingerprint of the keys that now choose its records."""
    if not delivery.amendments:
        return []
    if delivery.amendments[-1].selection != selection:
        raise Held(
            '"sheet", "members" or "records" has changed since this delivery was amended, so the amendments could '
            "fall on other records. Undo them, or change the key back."
        )
    with suppress(FileNotFoundError):
        if _hash(content := _path(batch, delivery.number).read_bytes()) == delivery.amendments[-1].overlay:
            return msgspec.json.decode(content, type=_Overlay).edits
    raise Failed(f"The kept amendment of {delivery.file} is damaged or was altered. Undo it, and amend again.")
