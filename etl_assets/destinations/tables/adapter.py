"""What a kind of table must be able to do. None of it knows of modes, which are worked out above it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from etl_assets.core.names import BATCH, PIPELINE
from etl_assets.core.spool import Spool
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.entry import Entry
from etl_assets.destinations.tables.segment import Segment

TWICE = "the pipeline lists this table twice, and one would replace the other's rows. Remove one"


@dataclass(frozen=True)
class Where:
    """Some of the rows that a table shows. Each field that is given narrows them."""

    pipeline: str
    batch: str | None = None
    besides: str | None = None
    """A batch whose rows are left out."""
    keys: pl.DataFrame | None = None
    """The rows that equal one of these, in these columns."""
    null: str | None = None
    """A column that is null."""


class Adapter(ABC):
    """One table, with its receipts and what is kept aside. All that is written shows at the publisher's commit."""

    name: str
    hides_rows = False
    """The table may have rows that this user cannot see."""
    has_triggers = False
    """The table may alter a row as it is written."""

    def __init__(self, label: str, publisher: Publisher) -> None:
        self.label, self._publisher = label, publisher

    @property
    def scratch(self) -> Path | None:
        """The batch's private folder. A question that is asked outside a change has none."""
        return self._publisher.scratch if self._publisher.has_begun else None

    def spool(self, frames: Iterable[pl.DataFrame] = ()) -> Spool:
        return Spool(self.scratch, quick=True).fill(frames)

    @abstractmethod
    def __enter__(self) -> Self:
        """Look at the table as it is now. All other calls are made within this block."""

    @abstractmethod
    def __exit__(self, error: object, *_: object) -> None: ...

    @abstractmethod
    def columns(self) -> list[str]:
        """Empty if there is no such table."""

    def has_provenance(self) -> bool:
        """A table that the user has made lacks these columns until it is first loaded."""
        return {PIPELINE, BATCH} <= set(self.columns())

    def entries(self, besides: str = "", **wanted: str) -> list[Entry]:
        """Those whose receipts have the wanted fields, and are not of the pipeline `besides`."""
        return self._entries(wanted, {"pipeline": besides}, None)

    def rival(self, pipeline: str, batch: str) -> Entry | None:
        """Any other batch of the pipeline that has not been withdrawn."""
        return next(iter(self._entries({"pipeline": pipeline}, {"batch": batch, "hash": ""}, 1)), None)

    @abstractmethod
    def _entries(self, wanted: Mapping[str, str], unwanted: Mapping[str, str], limit: int | None) -> list[Entry]:
        """Those whose receipts have all of the wanted fields and none of the unwanted ones."""

    @abstractmethod
    def count(self, pipeline: str, batch: str) -> int:
        """The rows that it shows of a batch."""

    @abstractmethod
    def shows_any(self, pipeline: str) -> bool: ...

    def emptied(self, pipeline: str) -> bool:
        """Whether the table should show rows of the pipeline, and shows none."""
        return not self.shows_any(pipeline) and any(one.rows > one.aside for one in self.entries(pipeline=pipeline))

    @abstractmethod
    def read(self, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        """Those columns of the rows, in those types. Take them to their end before any other call."""

    @abstractmethod
    def dtype_of(self, column: str) -> pl.DataType | None:
        """A type that holds every value of the column. None if any would."""

    @abstractmethod
    def segments(self, pipeline: str) -> list[Segment]: ...

    @abstractmethod
    def content(self, segment: Segment) -> bytes: ...

    def unpacked_aside(self, where: Where, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        """Outranked rows that an earlier format keeps outside segments, until the first write packs them."""
        return iter(())

    @abstractmethod
    def open_for_writing(self) -> None:
        """If the user has dropped the table, what was kept beside it goes too."""

    @abstractmethod
    def fit(self, schema: pl.Schema, descriptions: Mapping[str, str]) -> None:
        """Make the table, or add and widen columns. Raise Failed if values of some type do not belong there."""

    @abstractmethod
    def as_stored(self, frames: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        """The rows as the table would give them back. Raise Failed if a value does not fit."""

    @abstractmethod
    def replace(
        self, leaving: Where, frames: Iterable[pl.DataFrame] | None, filled: Sequence[str], identity: Sequence[str] = ()
    ) -> tuple[int, int]:
        """Put `frames` in the place of some rows. Return how many went, and how many came.

        `filled` names the columns that the leaving rows got from the pipeline; it is empty if that is not known. A
        row that comes is the same row as one that goes if it has the same `identity`.
        """

    def check_may_add(self) -> None:
        """Raise Failed if rows could not be added. Those that go aside now may have to be shown one day."""
        return

    def index(self, columns: Sequence[str]) -> None:
        """Make the rows with certain values in these columns quick to find, wherever they lie."""
        return

    def index_batches(self, sizes: Mapping[str, int]) -> None:
        """Make the rows of a batch quick to find, after one was written whole. `sizes` has its rows, and another's."""
        return

    @abstractmethod
    def add_segment(self, segment: Segment, content: bytes) -> None: ...

    @abstractmethod
    def drop_segment(self, segment: Segment) -> None: ...

    @abstractmethod
    def record(self, entry: Entry) -> None: ...

    @abstractmethod
    def count_aside(self, pipeline: str, changes: Mapping[str, int]) -> None:
        """Add to each of these batches' `aside`."""

    @abstractmethod
    def forget(self, pipeline: str) -> None:
        """Drop the pipeline's entries and segments."""
