"""What all table destinations share: the declaration, and the destination's side of each call."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import ClassVar, Literal, Self

import polars as pl
from pydantic import ConfigDict, Field, model_validator

from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Failed, Held
from etl_assets.core.model import OneOrMore
from etl_assets.core.names import BATCH, RESERVED, unknown
from etl_assets.destinations.contract import Destination, Holding, Payload, Receipt, Written
from etl_assets.destinations.failures import failing, shielded
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import changes
from etl_assets.destinations.tables.book import Book, Rule
from etl_assets.destinations.tables.database import Database
from etl_assets.destinations.tables.modes import Rows, Tally
from etl_assets.destinations.tables.reading import rows_of_batch


class Table(Destination):
    """A kind of database is a subclass that names a `Database`."""

    model_config = ConfigDict(hide_input_in_errors=True)
    remote: ClassVar[bool] = True
    keeps_list: ClassVar[bool] = True

    destination: str = Field(repr=False)
    table: str = Field(pattern=r"^[^\x00]+$")
    mode: Literal["batch", "upsert", "snapshot"] | None = None
    key: OneOrMore[str] = ()
    newest_by: str | None = None

    @abstractmethod
    def place(self, root: Path) -> str:
        """The database's name for people, without a password."""

    @abstractmethod
    def connection(self, publisher: Publisher) -> Database:
        """The run's connection to it."""

    @abstractmethod
    def check_names(self, names: list[str]) -> None:
        """Raise ValueError for a column name that this kind of database would refuse, cut or confuse."""

    @model_validator(mode="after")
    def _keys_fit_the_mode(self) -> Self:
        if self.mode == "upsert" and not self.key:
            raise ValueError('"mode: upsert" needs "key": the columns that tell one record from another.')
        if self.mode == "upsert" and not self.newest_by:
            raise ValueError('"mode: upsert" needs "newest_by": a column, or _batch for the order of batch names.')
        if self.mode == "snapshot" and self.newest_by != BATCH:
            raise ValueError('"mode: snapshot" needs "newest_by: _batch", the order of batch names.')
        if self.key and self.mode != "upsert":
            raise ValueError('"key" is for "mode: upsert".')
        if self.newest_by and self.mode in (None, "batch"):
            raise ValueError('"newest_by" is for "mode: upsert" or "mode: snapshot".')
        if len(set(self.key)) < len(self.key):
            raise ValueError('"key" names a column twice.')
        return self

    def label(self, root: Path, batch: str) -> str:
        return f"{self.place(root)} (table {self.table})"

    @property
    def identity(self) -> tuple[str, ...]:
        return self.key

    @property
    def never_null(self) -> tuple[str, ...]:
        ranking = [self.newest_by] if self.newest_by and self.newest_by != BATCH else []
        return tuple(dict.fromkeys([*self.key, *ranking]))

    @property
    def takes_repeats(self) -> bool:
        return self.mode == "snapshot"

    @property
    def absence_deletes(self) -> bool:
        return self.mode == "snapshot"

    @property
    def ranks_by_name(self) -> bool:
        return self.newest_by == BATCH

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        if from_url and not self.mode:
            raise ValueError(
                'each fetch of a URL is a new batch, so state "mode": snapshot if it returns everything, '
                "upsert if it returns changes, or batch to keep every fetch."
            )
        names = [name for name in schema if name not in RESERVED]
        for name in self.never_null:
            if name not in names:
                raise ValueError(unknown("column", name, names))
            if schema[name] == JSON:
                raise ValueError(f'"{name}" is json, which cannot be a "key" or "newest_by".')
        for name in names:
            if not name or "\0" in name or name.lower().startswith("_etl_") or name.lower() in RESERVED:
                raise ValueError(f'a table cannot have a column named "{name}". Change it with a "rename" step.')
        self.check_names(names)

    def holding(self, pipeline: str, batch: str, publisher: Publisher) -> Holding | None:
        with failing(self.label(publisher.root, batch), Failed):
            return Book(self.connection(publisher), self.table).holding(pipeline, batch)

    def receipts(self, publisher: Publisher, **wanted: str) -> list[Receipt]:
        with failing(self.label(publisher.root, ""), Failed):
            return Book(self.connection(publisher), self.table).receipts(wanted)

    def rows_of(self, receipt: Receipt, schema: pl.Schema, publisher: Publisher) -> Iterator[pl.DataFrame] | None:
        with failing(self.label(publisher.root, receipt.batch), Failed):
            book = Book(self.connection(publisher), self.table)
            return rows_of_batch(book, receipt, schema) if book.table in book.stores else None

    def outranked(self, pipeline: str, batch: str, lines: list[int], publisher: Publisher) -> set[int]:
        with failing(self.label(publisher.root, batch), Failed):
            return Book(self.connection(publisher), self.table).outranked_lines(pipeline, batch, lines)

    def stage(self, receipt: Receipt, payload: Payload, publisher: Publisher) -> Written:
        frames = iter(payload.rows)
        first = next(frames)
        try:
            self.check(first.schema, from_url=False)
        except ValueError as error:  # Some columns are known only now, such as those that a file adds.
            raise Held(f'Table "{self.table}": {error}') from None
        ranking = {name: first.schema[name] for name in self.never_null}
        scales = {name: dtype.scale for name, dtype in ranking.items() if isinstance(dtype, pl.Decimal)}
        rule = Rule(self.mode or "batch", list(self.key), self.newest_by, scales)
        rows = Rows(first.schema, chain([first], shielded(frames)))
        return self._change(receipt, publisher, lambda book: changes.publish(book, receipt, rule, rows))

    def withdraw(self, receipt: Receipt, publisher: Publisher) -> Written:
        return self._change(receipt, publisher, lambda book: changes.retract(book, receipt))

    def _change(self, receipt: Receipt, publisher: Publisher, change: Callable[[Book], Tally]) -> Written:
        label = self.label(publisher.root, receipt.batch)
        database = self.connection(publisher)
        assert publisher.scratch
        with failing(label, Failed, UnicodeError):
            book = Book(database, self.table)
            if database.folded(book.table) in database.staged:
                raise Failed("the pipeline lists this table twice, and one would replace the other's rows. Remove one")
            tally = change(book)
        database.staged[database.folded(book.table)] = label
        return Written(label, tally.rows, tally.removed, tally.outranked, tally.displaced)
