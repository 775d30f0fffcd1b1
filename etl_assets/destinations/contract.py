"""What the engine hands a destination, and what it asks of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import polars as pl

from etl_assets.columns.expression import Scope
from etl_assets.core.model import Model

if TYPE_CHECKING:
    from etl_assets.destinations.files.storage import OutputFile
    from etl_assets.destinations.publisher import Connection, Publisher


@dataclass(frozen=True)
class Receipt:
    """Says which delivery a batch's rows came from. A destination stores it with them, in the same step.

    These fields are a stored format. Those with a default are empty in a receipt of format 1.
    """

    pipeline: str
    batch: str
    hash: str
    """Of the delivery's bytes. Empty once the batch has been withdrawn."""
    arrived: datetime
    content: str = ""
    """The hash of the delivery's unpacked bytes. In format 1 it reads as `hash`."""
    origin: str = ""
    """The name under which the source offered it."""
    source: str = ""
    """Stands for the source and sheet that the pipeline reads."""
    version: str = ""
    """Of the pipeline that made the rows."""
    past: tuple[str, ...] = ()
    """A mark for each of the batch's files whose delivery has been undone or replaced."""
    past_at: datetime | None = None

    def as_texts(self) -> dict[str, str]:
        """The stored form: a text for each field."""
        moments = {"arrived": self.arrived, "past_at": self.past_at}
        texts = {name: at.astimezone(UTC).isoformat("T", "microseconds") if at else "" for name, at in moments.items()}
        return vars(self) | texts | {"past": " ".join(self.past)}

    @classmethod
    def from_texts(cls, texts: Mapping[str, str]) -> Self:
        return cls(
            **{name: texts[name] for name in ("pipeline", "batch", "hash", "content", "origin", "source", "version")},
            arrived=datetime.fromisoformat(texts["arrived"]),
            past=tuple(texts["past"].split()),
            past_at=datetime.fromisoformat(texts["past_at"]) if texts["past_at"] else None,
        )


@dataclass(frozen=True)
class Holding:
    """What a destination has in the place of one batch."""

    receipt: Receipt | None
    """None for a file that carries none. A file's may be that of another batch or pipeline, which wrote there."""
    rows: int = 0
    """As a table counted them when they were written, outranked ones included."""
    remaining: int = 0
    """How many of those nobody has deleted since."""
    file: "OutputFile | None" = None
    leftovers: tuple["OutputFile", ...] = ()
    """Files that the batch had under other values in their path, and that a killed run did not get to remove."""


@dataclass(frozen=True)
class Repeats:
    """The values of one column that a table is about to show for several records."""

    destination: str
    column: str
    count: int
    batches: Sequence[str]
    """Those that have them, besides the one that is being changed."""
    place: str
    """Of the first such record of the batch, if it has one."""
    is_new: bool
    """Whether the table does not show them all as often already."""
    mark: str
    """Stands for the records that have them. It is the same in each table, and tells nothing of a value."""

    def __str__(self) -> str:
        values = "1 value is" if self.count == 1 else f"{self.count:,} values are"
        more = f" and {len(self.batches) - 5:,} more" if self.batches[5:] else ""
        batches = f"batch{'es' if self.batches[1:] else ''} {', '.join(self.batches[:5])}{more}"
        first = f" The first is on {self.place}." if self.place else ""
        where = f"in the {batches}" if self.batches else "within this batch"
        return f'"{self.column}" must be unique in {self.destination}, and {values} repeated {where}.{first}'


@dataclass(frozen=True)
class UniqueColumns:
    """Those with `unique: table`."""

    columns: Sequence[str]
    found: Callable[[Sequence[Repeats]], None]
    """Is told of any repeats before a row is written, and may raise to prevent that."""


@dataclass(frozen=True)
class Payload:
    """What a destination writes. Each stream has at least one frame and one schema, and is read once."""

    rows: Iterable[pl.DataFrame]
    """The pipeline's columns, and `_line` unless a preprocess left it out. With parts, `_part` is beside that."""
    sections: Mapping[str, Iterable[pl.DataFrame]] | None = None
    """For a JSON document, which holds these and `summary` in place of `rows`."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    scope: Scope | None = None
    """What an expression sees besides its row."""
    stamps: Collection[str] = ()
    """The columns that hold the time of the run."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    unique: UniqueColumns | None = None
    at_end: Callable[[], Receipt] | None = None
    """In a head start, it is to be called when the rows have ended, and before a receipt is stored. It raises if the
    batch is held, and otherwise gives the receipt in full."""


class Moved(NamedTuple):
    """How many rows left what a destination shows, and how many entered it. A changed row does both."""

    taken_out: int = 0
    put_in: int = 0


@dataclass(frozen=True)
class Written:
    """What a destination itself counted."""

    destination: str
    rows: int
    """Outranked rows included. For a document, the rows of all its sections."""
    removed: int = 0
    """Rows of the batch's previous delivery that went."""
    outranked: int = 0
    unchanged: int = 0
    """Rows that only repeat a version which the table shows."""
    deletes: int = 0
    """Rows that meet `delete_when`."""
    displaced: int = 0
    """The rows that the table showed before, if these take the place of them all, as a new snapshot does."""
    tied: Mapping[str, int] = field(default_factory=dict)
    """The other batches that list everything at the same `newest_by`, with their rows. Only one of them all counts."""
    unsortable: str = ""
    """What a `newest_by` of type text has, if that keeps it from sorting by time."""
    file: "OutputFile | None" = None
    damaged: Sequence[str] = ()
    """Other batches whose records were found to be gone with a row that the user deleted."""
    moved: Moved = Moved()  # noqa: RUF009  It is a tuple.
    """In a table, with the rows of other batches that gave way or came back."""


class Destination(Model, ABC):
    """One entry of `load`. It stores rows and answers questions, and leaves it to the gate to hold a batch.

    A question changes nothing, creates nothing and waits for no other run.
    """

    destination: str
    """Where the rows go: the path of a file, or the URL of a database or a lake. The URL's scheme decides the kind of
    destination. For a file, here or on S3, the suffix does."""

    remote: ClassVar[bool]
    """Staging reaches beyond the publisher's scratch folder, so it has to wait for the gate."""
    keeps_list: ClassVar[bool] = False
    """`receipts` is complete, so a batch that it lacks is not there. A file can be moved away by whoever reads it."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """A word for the UI, such as parquet or postgres."""

    @abstractmethod
    def label(self, root: Path, batch: str) -> str:
        """Where that batch goes, without a password."""

    @property
    def identity(self) -> tuple[str, ...]:
        """The columns that tell one record from another."""
        return ()

    @property
    def never_null(self) -> tuple[str, ...]:
        """Columns in which a null makes the row a reject."""
        return ()

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns that its declaration names, and that the rows must have."""
        return self.never_null

    @property
    def takes_repeats(self) -> bool:
        """Whether each batch lists everything, so that the same bytes under another batch's name are no mistake."""
        return False

    @property
    def absence_deletes(self) -> bool:
        """Whether a row that a batch lacks is removed, as a rejected one then would be."""
        return False

    @property
    def ranks_by_name(self) -> bool:
        """Whether the order of batch names decides which rows are the newest."""
        return False

    def cannot_repeat(self, column: str) -> str | None:
        """Why it never shows a value of that column under two batches, in words that follow its name."""
        return "is no table"

    def withdraw_checked(self, receipt: Receipt, publisher: "Publisher", unique: UniqueColumns) -> None:
        """Like `withdraw`, and tells `unique` of the repeats that it would bring back."""
        self.withdraw(receipt, publisher)

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        """Raise ValueError if rows of this schema, or from this kind of source, cannot go here."""

    def allows_head_start(self, schema: pl.Schema, publisher: "Publisher") -> bool:
        """Whether a new batch can be staged before the gate has passed it, since a discard undoes all of that."""
        return False

    def connection(self, publisher: "Publisher") -> "Connection | None":
        """The run's connection to the database in which runs take turns to write, if there is one."""
        return None

    @abstractmethod
    def holding(self, pipeline: str, batch: str, publisher: "Publisher") -> Holding | None:
        """What is there of this batch, or None if nothing is. A withdrawn batch leaves its receipt in a table."""

    def receipts(self, publisher: "Publisher", besides: str = "", **wanted: str) -> list[Receipt]:
        """The receipts with the wanted `pipeline`, `content` or `source`, oldest arrival first. No rows are counted.

        Those of the pipeline `besides` are left out, and those of one whose rows the user has all deleted.
        """
        return []

    def rows_of(self, receipt: Receipt, schema: pl.Schema, publisher: "Publisher") -> Iterator[pl.DataFrame] | None:
        """A batch's rows, in those columns of `schema` that are there. None if they cannot be read back."""
        return None

    def not_shown(self, pipeline: str, batch: str, places: pl.DataFrame, publisher: "Publisher") -> list[str]:
        """For the record at each `_line` and `_part`, why it is kept aside, such as "outranked". Empty if it is not."""
        return [""] * places.height

    @abstractmethod
    def stage(self, receipt: Receipt, payload: Payload, publisher: "Publisher") -> Written:
        """Get the batch's new rows ready, with their receipt. Nobody sees them before the publisher commits."""

    def restate(self, receipt: Receipt, publisher: "Publisher") -> None:
        """Get a fuller receipt ready for the rows that are there. Only a destination that `keeps_list` is asked."""

    @abstractmethod
    def withdraw(self, receipt: Receipt, publisher: "Publisher") -> Written:
        """Get the removal of the batch's rows ready. A table that exists keeps the receipt, whose `hash` is empty."""
