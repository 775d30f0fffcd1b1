"""What the engine hands a destination, and what it asks of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.model import Model

if TYPE_CHECKING:
    from etl_assets.destinations.publisher import Publisher

DUPLICATE = "duplicate"
SHRINKING_CORRECTION = "shrinking_correction"
SHRINKING_SNAPSHOT = "shrinking_snapshot"
GUARDED_FROM = 20
"""The number of rows from which the two shrinking guards apply."""


@dataclass(frozen=True)
class Parcel:
    """The delivery that is being published or withdrawn."""

    pipeline: str
    batch: str
    hash: str
    arrived: datetime
    root: Path
    """The folder that relative paths start from."""
    scratch: Path
    """A private folder, emptied before and after each run of the batch."""
    known: frozenset[str] = frozenset()
    """The hashes of all deliveries of this batch that the ledger knows. Any other came from another state folder."""
    waived: frozenset[str] = frozenset()
    """Guards that are turned off, or that an operator released."""


@dataclass(frozen=True)
class Cargo:
    """What a destination writes. Each stream has at least one frame and one schema, and is read once."""

    rows: Iterable[pl.DataFrame]
    """The pipeline's columns, and `_line` unless a preprocess left it out."""
    sections: Mapping[str, Iterable[pl.DataFrame]] | None = None
    """For a JSON document, which holds these and `summary` in place of `rows`."""
    summary: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Written:
    """What a destination itself counted."""

    destination: str
    rows: int
    """Outranked rows included. For a document, the rows of all its sections."""
    removed: int = 0
    """Rows of the batch's previous delivery that went."""
    outranked: int = 0

    def reconciled(self, handed: int) -> "Written":
        """Raises Failed unless the destination counted the rows that it was handed."""
        if self.rows != handed:
            raise Failed(f"{self.destination} counted {self.rows:,} rows, but was handed {handed:,}. Nothing changed.")
        return self


class Destination(Model, ABC):
    """One entry of `load`. The catalogue picks the class from `destination`."""

    destination: str

    remote: ClassVar[bool]
    """Staging reaches beyond `Parcel.scratch`, so it has to wait for the gate."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """A word for the UI, such as parquet or postgres."""

    @abstractmethod
    def label(self, root: Path, batch: str) -> str:
        """Where that batch goes, without a password."""

    def file(self, root: Path, batch: str) -> Path | None:
        """The file that this batch alone may write, if the destination is one."""
        return None

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that tell one record from another."""
        return ()

    @property
    def never_null(self) -> tuple[str, ...]:
        """Columns in which a null makes the row a reject."""
        return ()

    @property
    def takes_repeats(self) -> bool:
        """Whether the same bytes under another batch's name are no mistake."""
        return False

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        """Raise ValueError if rows of this schema, or from this kind of source, cannot go here."""

    def enlist(self, root: Path, publisher: "Publisher") -> None:
        """Before any staging, make a database known to the publisher, which locks all that it knows in one order."""

    @abstractmethod
    def holds(self, parcel: Parcel, publisher: "Publisher") -> bool:
        """Whether the delivery, or a later one from another state folder, is there and has not been deleted."""

    def foreign_rows(self, parcel: Parcel, schema: pl.Schema, publisher: "Publisher") -> Iterator[pl.DataFrame] | None:
        """The batch's rows, in those columns of `schema` that it has, if they are of a delivery not in `known`."""
        return None

    def outranked(self, parcel: Parcel, lines: list[int], publisher: "Publisher") -> set[int]:
        """Those of the batch's `lines` whose rows are kept but not shown, because newer ones outrank them."""
        return set()

    @abstractmethod
    def stage(self, parcel: Parcel, cargo: Cargo, publisher: "Publisher") -> Written:
        """Get the batch's new rows ready. Nobody sees them before the publisher commits."""

    @abstractmethod
    def withdraw(self, parcel: Parcel, publisher: "Publisher") -> Written:
        """Get the removal of the batch's rows ready."""
