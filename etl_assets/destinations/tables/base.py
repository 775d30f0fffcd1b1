"""What all table destinations share: the declaration, and the destination's side of each call."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar, Literal, Self

import polars as pl
from pydantic import ConfigDict, Field, model_validator

from etl_assets.columns.column import Spelling
from etl_assets.columns.expression import Expression, Scope, columns_of, holds
from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Failed, Held, PipelineError
from etl_assets.core.model import OneOrMore
from etl_assets.core.names import BATCH, LINE, RESERVED, unknown
from etl_assets.core.notices import CONFIRM, Notice, header_of, joined
from etl_assets.destinations.contract import Destination, Holding, Payload, Receipt, UniqueColumns, Written
from etl_assets.destinations.failures import failing, shielded
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables import questions, staging
from etl_assets.destinations.tables.adapter import Adapter
from etl_assets.destinations.tables.modes import MODES, Mode
from etl_assets.destinations.tables.modes.keyed import DELETED
from etl_assets.destinations.tables.values import peeked

RENAME = 'Change it with a "rename" step.'
_MEANINGS = {
    "key": "the columns that tell one record from another",
    "newest_by": "a column, or _batch for the order of batch names",
}


class Table(Destination):
    """A kind of table is a subclass that opens an `Adapter`."""

    model_config = ConfigDict(hide_input_in_errors=True)
    remote: ClassVar[bool] = True
    keeps_list: ClassVar[bool] = True

    destination: str = Field(repr=False)
    table: str = Field(pattern=r"^[^\x00]+$")
    """The table's name, exactly as spelled. It is created if it is absent, and a newly declared column is added."""
    mode: Literal["batch", "upsert", "replace", "snapshot", "history"] | None = None
    """Says [what the table shows](modes.md) of the pipeline's batches. By default it is `batch`, but a pipeline whose
    source is a URL must state it. Once the table has several batches, a change of `mode`, `key`, `newest_by` or `full`
    is refused."""
    key: OneOrMore[str] = ()
    """The columns that tell one record from another or, in `replace`, one group from another. A row with a null in one
    of them is a reject."""
    newest_by: str | None = None
    """The column that says which record is the newest, or `_batch` for the order of the batches' names. `history` needs
    a column. Ties go to the batch whose name sorts last, whichever arrived last. A row with a null there is a
    reject."""
    delete_when: Expression | None = None
    """A condition that is true for a record which [deletes its key](modes.md#apply-a-change-feed-with-deletes), such as
    `op = 'D'` in a change feed (CDC)."""
    full: bool = False
    """In `history`, says that each batch lists every current key, so that a key which a batch lacks ends there."""
    ignore: OneOrMore[str] = ()
    """In `history`, the columns in which a change starts no new version."""

    @abstractmethod
    def place(self, root: Path) -> str:
        """The name of the database or lake for people, without a password."""

    @abstractmethod
    def adapter(self, publisher: Publisher) -> Adapter:
        """The table as it is now, through the run's connection."""

    @abstractmethod
    def check_names(self, names: list[str]) -> None:
        """Raise ValueError for a column name that this kind of table would refuse, cut or confuse."""

    @model_validator(mode="after")
    def _keys_fit_the_mode(self) -> Self:
        mode = self._mode
        for key in ("key", "newest_by", "delete_when", "full", "ignore"):
            if key in mode.needs and not getattr(self, key):
                raise ValueError(f'"mode: {mode.mode}" needs "{key}": {_MEANINGS[key]}.')
            if getattr(self, key) and key not in mode.needs + mode.allows:
                suited = [f'"mode: {name}"' for name, other in MODES.items() if key in other.needs + other.allows]
                raise ValueError(f'"{key}" is for {" or ".join(suited)}.')
        mode.check()
        return self

    @property
    def _mode(self) -> Mode:
        name = self.mode or "batch"
        return MODES[name](mode=name, key=self.key, newest_by=self.newest_by, full=self.full)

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
        return self._mode.absence_deletes

    @property
    def ranks_by_name(self) -> bool:
        return self.newest_by == BATCH

    @property
    def named_columns(self) -> tuple[str, ...]:
        return (*self.never_null, *self.ignore, *(columns_of(self.delete_when) if self.delete_when else ()))

    def cannot_repeat(self, column: str) -> str | None:
        if self.mode == "snapshot":
            return "shows one batch at a time"
        return 'has it as its "key", which comes again on purpose' if self.key == (column,) else None

    def withdraw_checked(self, receipt: Receipt, publisher: Publisher, unique: UniqueColumns) -> None:
        with self._opened(publisher) as adapter:
            publisher.counting(staging.withdraw(adapter, receipt, self._mode, unique))

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        if from_url and not self.mode:
            raise ValueError(
                'each fetch of a URL is a new batch, so state "mode": snapshot if it returns everything, '
                "upsert if it returns changes, or batch to keep every fetch."
            )
        names = [name for name in schema if name not in RESERVED]
        for name in self.named_columns:
            if name not in names:
                raise ValueError(unknown("column", name, names))
            if name in self.never_null and schema[name] == JSON:
                raise ValueError(f'"{name}" is json, which cannot be a "key" or "newest_by".')
        for name in names:
            if (
                not name
                or "\0" in name
                or name.lower().startswith("_etl_")
                or name.lower() in RESERVED + self._mode.adds
            ):
                raise ValueError(f'a table cannot have a column named "{name}". {RENAME}')
        self.check_names(names)
        if self.delete_when and all(schema[name] != pl.Null for name in columns_of(self.delete_when)):
            try:
                self._with_deletes(schema.to_frame(), None)
            except PipelineError as error:
                raise ValueError(f"delete_when: {error}") from None

    def holding(self, pipeline: str, batch: str, publisher: Publisher) -> Holding | None:
        with self._opened(publisher) as adapter:
            return questions.holding(adapter, pipeline, batch)

    def receipts(self, publisher: Publisher, besides: str = "", **wanted: str) -> list[Receipt]:
        with self._opened(publisher) as adapter:
            return questions.receipts(adapter, wanted, besides)

    def rows_of(self, receipt: Receipt, schema: pl.Schema, publisher: Publisher) -> Iterator[pl.DataFrame] | None:
        with self._opened(publisher) as adapter:
            return questions.rows_of(adapter, receipt, schema)

    def not_shown(self, pipeline: str, batch: str, places: pl.DataFrame, publisher: Publisher) -> list[str]:
        with self._opened(publisher) as adapter:
            return questions.not_shown(adapter, pipeline, batch, places)

    def stage(self, receipt: Receipt, payload: Payload, publisher: Publisher) -> Written:
        first, frames = peeked(payload.rows)
        try:
            self.check(first.schema, from_url=False)
        except ValueError as error:  # Some columns are known only now, such as those that a file adds.
            raise Held(f'Table "{self.table}": {error}') from None
        marked = shielded(self._with_deletes(frame, payload.scope) for frame in frames)
        with self._opened(publisher) as adapter:
            written = staging.stage(adapter, receipt, self._mode, self.ignore, replace(payload, rows=marked))
            return publisher.counting(written)

    def _with_deletes(self, frame: pl.DataFrame, scope: Scope | None) -> pl.DataFrame:
        """A record for which the expression is null is no delete."""
        if not self.delete_when:
            return frame
        found = holds(self.delete_when, frame, scope or Scope("", datetime.now(UTC), Spelling()))
        if len(faults := found["fault"].is_not_null().arg_true()):
            line = f" for line {frame[LINE][faults[0]]}" if LINE in frame.schema else ""
            headers = joined(list(map(header_of, columns_of(self.delete_when))))
            what = f"We cannot tell from {headers}{line} whether the record is to be deleted."
            raise Held(
                f'Table "{self.table}": "delete_when" cannot be computed{line}: {found["fault"][faults[0]]}',
                for_sender=Notice(what, CONFIRM),
            )
        return frame.with_columns(found["value"].fill_null(False).alias(DELETED))

    def restate(self, receipt: Receipt, publisher: Publisher) -> None:
        with self._opened(publisher) as adapter:
            staging.restate(adapter, receipt, self._mode)

    def withdraw(self, receipt: Receipt, publisher: Publisher) -> Written:
        with self._opened(publisher) as adapter:
            return publisher.counting(staging.withdraw(adapter, receipt, self._mode))

    @contextmanager
    def _opened(self, publisher: Publisher) -> Iterator[Adapter]:
        with failing(self.label(publisher.root, ""), Failed, UnicodeError), self.adapter(publisher) as adapter:
            yield adapter


def refuse_twins(names: list[str], kind: str, *its_own: str) -> None:
    uses = Counter(name.encode().lower() for name in (*names, *its_own))
    if twins := [name for name in names if uses[name.encode().lower()] > 1]:
        raise ValueError(f'{kind} ignores letter case, and takes "{twins[-1]}" for another column. {RENAME}')
