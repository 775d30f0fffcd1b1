"""What all table destinations share: the declaration, and the destination's side of each call."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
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
from etl_assets.destinations.tables import staging
from etl_assets.destinations.tables.bookkeeping import Bookkeeping
from etl_assets.destinations.tables.database import Database
from etl_assets.destinations.tables.modes import MODES, Mode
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
        self._mode.check_keys()
        return self

    @property
    def _mode(self) -> Mode:
        name = self.mode or "batch"
        return MODES[name](mode=name, key=self.key, newest_by=self.newest_by)

    def label(self, root: Path, batch: str) -> str:
        return f"{self.place(root)} (table {self.table})"

    @property
    def identity(self) -> tuple[str, ...]:
        return self.key

    @property
    def never_null(self) -> tuple[str, ...]:
        return self._mode.ranking

    @property
    def takes_repeats(self) -> bool:
        return self._mode.lists_everything

    @property
    def absence_deletes(self) -> bool:
        return self._mode.lists_everything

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
        with self._books(publisher) as books:
            return books.holding(pipeline, batch)

    def receipts(self, publisher: Publisher, besides: str = "", **wanted: str) -> list[Receipt]:
        with self._books(publisher) as books:
            return books.receipts(wanted, besides)

    def rows_of(self, receipt: Receipt, schema: pl.Schema, publisher: Publisher) -> Iterator[pl.DataFrame] | None:
        with self._books(publisher) as books:
            scratch = publisher.scratch if books.database.in_transaction else None
            return rows_of_batch(books, receipt, schema, scratch) if books.table in books.stores else None

    def outranked(self, pipeline: str, batch: str, lines: list[int], publisher: Publisher) -> set[int]:
        with self._books(publisher) as books:
            return books.outranked_lines(pipeline, batch, lines)

    def stage(self, receipt: Receipt, payload: Payload, publisher: Publisher) -> Written:
        frames = iter(payload.rows)
        first = next(frames)
        try:
            self.check(first.schema, from_url=False)
        except ValueError as error:  # Some columns are known only now, such as those that a file adds.
            raise Held(f'Table "{self.table}": {error}') from None
        with self._books(publisher) as books:
            return staging.stage(books, receipt, self._mode, first.schema, chain([first], shielded(frames)))

    def restate(self, receipt: Receipt, publisher: Publisher) -> None:
        with self._books(publisher) as books:
            staging.restate(books, receipt, self._mode)

    def withdraw(self, receipt: Receipt, publisher: Publisher) -> Written:
        with self._books(publisher) as books:
            return staging.withdraw(books, receipt, self._mode)

    @contextmanager
    def _books(self, publisher: Publisher) -> Iterator[Bookkeeping]:
        label = self.label(publisher.root, "")
        with failing(label, Failed, UnicodeError):
            yield Bookkeeping(self.connection(publisher), self.table, label)
