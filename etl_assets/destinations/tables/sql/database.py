"""One connection, its transaction, and what each kind of database does in its own way."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH
from etl_assets.destinations.tables.refusal import Refusal

Row = tuple[Any, ...]


def quoted(*names: str) -> str:
    """A name, or a dotted path of names, for SQL."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def listing(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


@dataclass(frozen=True)
class Constraints:
    """What a table can do to a write, other than take it. The defaults are those of a table that does nothing."""

    refuses: bool = False
    """It may refuse a row."""
    intercepts: bool = False
    """It has triggers, rules or row security, which can drop a change without an error."""
    hides: bool = False
    """It may have rows that this user cannot see."""
    referenced: bool = False
    """A foreign key points at it."""
    refers_to_itself: bool = False
    keys: Sequence[Sequence[str]] = ()
    """The primary key, and then the other unique ones."""
    unenforced: Sequence[str] = ()
    """Columns of the primary key in which the database would let a null pass."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """SQL for each column's default, where the word "default" will not do."""

    def key_among(self, names: Sequence[str]) -> Sequence[str]:
        """The first key that has no other columns than these. Empty if there is none."""
        return next((key for key in self.keys if set(key) <= set(names)), ())


class Database(ABC):
    """Connects on first use. While it has the turn, it is the change that the publisher commits.

    Its errors are `Failed`, worded to follow the name of the destination. Shared code makes each change of layout so
    that it does no harm if a rollback leaves it in place.
    """

    has_savepoints: ClassVar[bool] = True
    """Without them a refusal ends the transaction, so it cannot be traced to its line."""
    insert: ClassVar[str] = "insert"
    update: ClassVar[str] = "update"
    blob_type: ClassVar[str] = "blob"
    bytes_in_a_row: ClassVar[int | None] = None
    """Where the database weighs a table by its rows, a blob is followed by an empty row for each so many bytes."""
    respelling: ClassVar[tuple[str, ...]] = ()
    """Those of its own types that give a value back in another spelling."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.staged: dict[str, str] = {}
        """The label of each table that the open transaction changes."""
        self.in_transaction = False

    @property
    def changed(self) -> list[str]:
        return list(self.staged.values())

    def hold(self) -> None:
        """Statements are about to come, until `let_go`."""
        return

    def let_go(self) -> None:
        return

    def begin(self, tables: int) -> Self:
        self._start()
        self.in_transaction = True
        try:
            self._wait_for_turn(tables)
        except BaseException:
            self.discard()
            raise
        return self

    def prepare(self, *, dry_run: bool) -> None:
        """Check the constraints that would wait for the commit."""
        return

    def commit(self) -> None:
        self.run("commit")
        self.in_transaction = False
        self.staged.clear()

    def discard(self) -> None:
        if self.in_transaction:
            try:
                self.run("rollback")
            except Failed:
                self.close()
        self.in_transaction = False
        self.staged.clear()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """A refusal undoes only this block."""
        if not self.has_savepoints:
            try:
                yield
            except Refusal as refusal:
                raise Failed(str(refusal), for_sender=refusal.for_sender) from None
            return
        self.run("savepoint etl")
        try:
            yield
        except Refusal as refusal:
            try:
                self.run("rollback to etl")
            except Failed:
                # A trigger ended the whole transaction.
                raise Failed(str(refusal), for_sender=refusal.for_sender) from None
            self.run("release etl")
            raise
        self.run("release etl")

    def run(self, sql: str) -> int:
        """Execute a statement, and return how many rows it changed."""
        return self._execute(sql)[0]

    def rows(self, sql: str) -> list[Row]:
        return self._execute(sql)[1]

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def count(self, table: str, condition: str = "true") -> int:
        return int(self.value(f"select count(*) from {table} where {condition}"))

    def blob(self, sql: str) -> bytes:
        return bytes(self.value(sql))

    def insert_blob(self, table: str, values: Mapping[str, str], name: str, content: bytes) -> None:
        """Add a row that has bytes in one column, and the given SQL in the others."""
        self._execute(
            f"insert into {table} ({listing([*values, name])}) values ({', '.join(values.values())}, ?)", content
        )

    def any_listed(self, table: str, condition: str, listing: str, listed: str) -> bool:
        """Whether a row that meets `condition` is of a batch that meets `listed` in the table `listing`."""
        # One look into the index for each batch, until a row is found.
        with self.by_index():
            return bool(
                self.rows(f"""select 1 from {listing} as _etl_list where {listed} and row_count > 0 and (
                    select 1 from {table} where _batch = _etl_list.batch and {condition} limit 1) = 1 limit 1""")
            )

    def by_index(self) -> AbstractContextManager[None]:
        """The statements of this block ask for one batch, and are to find its rows through the index."""
        return nullcontext()

    def create(self, table: str, columns: Mapping[str, str], primary_key: Sequence[str] = ()) -> None:
        self.run(f"create table {table} ({_definition(columns, primary_key)})")

    def create_temporary(self, name: str, columns: Mapping[str, str]) -> str:
        """Return its name for SQL."""
        self.run(f"create temporary table {quoted(name)} ({_definition(columns)})")
        return quoted(name)

    @abstractmethod
    def _execute(self, sql: str, *parameters: bytes) -> tuple[int, list[Row]]: ...

    @abstractmethod
    def _start(self) -> None:
        """Open a transaction."""

    def _wait_for_turn(self, tables: int) -> None:
        """Keep other runs out of the whole database until the transaction ends, unless `_start` does."""
        return

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def server(self) -> str:
        """The same text for every URL that leads to this database."""

    @abstractmethod
    def read(self, table: str, schema: pl.Schema, condition: str) -> Iterator[pl.DataFrame]:
        """Those columns of some rows, each in its type or as text. Take them to their end before any other call."""

    @abstractmethod
    def copy(self, table: str, frames: Iterable[pl.DataFrame]) -> int:
        """Add rows to a table whose columns are of the types that `own_type` gives. Return how many it took."""

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    @abstractmethod
    def locate(self, name: str) -> tuple[str, str]:
        """The schema and bare name of a declared table."""

    def folded(self, name: str) -> str:
        """The same text for all spellings of one name."""
        return name.encode().lower().decode()

    def create_schema(self, schema: str) -> None:
        """Make the schema if it is absent."""
        return

    @abstractmethod
    def columns(self, schema: str, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """The columns and their types, of each of these tables that exists."""

    @abstractmethod
    def constraints(self, schema: str, name: str) -> Constraints:
        """A table that does not exist has none."""

    def allow_changes(self, tables: Sequence[str]) -> None:
        """Mend whatever setting would make the database refuse to delete or update rows of these tables."""
        return

    def suits_head_start(self, schema: str, name: str) -> bool:
        """Whether rows can go into this table while the next are read, which takes work that is done outside Python.

        They cannot if a default may move a sequence, or if a time limit would count the reading too.
        """
        return False

    def reclaim_later(self, written: Mapping[str, int]) -> None:
        """If the transaction commits, these tables' rows may be deleted and inserted again, to give back free room.

        With each comes the number of rows that the transaction wrote, where that can be most of them.
        """
        return

    @abstractmethod
    def ensure_index(self, schema: str, name: str, columns: Sequence[str]) -> None:
        """Index those columns, unless they are already or the table belongs to another user."""

    def index_batches(self, schema: str, name: str, sizes: Mapping[str, int]) -> None:
        """Index `_batch` in a table whose batches are written whole. `sizes` has the rows of some of them."""
        self.ensure_index(schema, name, [BATCH])

    @abstractmethod
    def prepare_for_joins(self, temporary: str, columns: Sequence[str]) -> None:
        """Give the planner what it needs to join a temporary table on those columns."""

    def ensure_statistics(self, schema: str, name: str, columns: Sequence[str]) -> None:
        """Have the planner know how selective those columns are, if it would not use their index otherwise."""
        return

    def describe(self, schema: str, name: str, descriptions: Mapping[str, str]) -> None:
        """Give the columns these comments, where there are comments."""
        return

    @abstractmethod
    def widen(self, schema: str, name: str, column: str, dtype: pl.Decimal) -> None:
        """Change a column to the type for such values, or raise Failed and leave the transaction as it was."""

    @abstractmethod
    def dtype_of(self, kind: str, values: str) -> pl.DataType | None:
        """A type for a column of that kind. If that does not tell, the subquery `values` has each `value` of it."""

    def from_text(self, column: str, kind: str) -> str:
        return f"cast(cast({column} as text) as {kind})"

    @abstractmethod
    def own_type(self, dtype: pl.DataType) -> str:
        """The type of a column that is made for such values."""

    @abstractmethod
    def conversion(self, column: str, dtype: pl.DataType, kind: str) -> tuple[str, str | None] | None:
        """SQL that turns a column of `own_type` into `kind`, and a condition for a value that this would alter.

        None if such values do not belong in such a column.
        """

    @abstractmethod
    def differ(self, one: str, other: str, kind: str) -> str:
        """A condition that two values of that type are not exactly the same. Nulls are the same."""


def _definition(columns: Mapping[str, str], primary_key: Sequence[str] = ()) -> str:
    key = [f"primary key ({listing(primary_key)})"] if primary_key else []
    return ", ".join([f"{quoted(name)} {kind}" for name, kind in columns.items()] + key)
