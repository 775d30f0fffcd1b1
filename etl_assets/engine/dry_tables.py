"""Lets a dry run find clashes between its own batches, though the real table rolls each of them back.

The batches also go into a temporary SQLite table of the same mode, with just the columns that can hold a later batch.
One transaction over the whole dry run would do as well, but would keep every other run out of the database meanwhile.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from etl_assets.core.errors import Failed
from etl_assets.core.names import PLACE
from etl_assets.core.scratch import private_folder
from etl_assets.destinations.catalogue import parse_destination
from etl_assets.destinations.contract import Destination, Payload, Receipt, Repeats, Written
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.base import Table


def stage_in_dry_run(
    target: Destination, receipt: Receipt, payload: Payload, again: Payload, run: Publisher
) -> Written:
    """As `target.stage`. `again` has the same rows, to be read a second time."""
    if not isinstance(target, Table) or not (payload.unique or target.absence_deletes):
        return target.stage(receipt, payload, run)
    return run.once((_EarlierBatches, target.label(run.root, "")), lambda: _EarlierBatches(target, run)).stage(
        receipt, payload, again
    )


class _EarlierBatches:
    """The temporary copy of one table. It takes part in each batch's commit, and keeps those that get that far."""

    changed: list[str] = []  # noqa: RUF012  Nothing is ever added.

    def __init__(self, table: Table, run: Publisher) -> None:
        self._table, self._run, self.label = table, run, table.label(run.root, "")
        self._own = run.resources.enter_context(Publisher(run.resources.enter_context(private_folder())))
        mode = {key: getattr(table, key) for key in table.model_fields_set & Table.model_fields.keys()}
        self._copy = parse_destination(mode | {"destination": "sqlite:///earlier.db", "table": "earlier"})
        self._batches: set[str] = set()
        self._staged: set[str] = set()

    def stage(self, receipt: Receipt, payload: Payload, again: Payload) -> Written:
        unique = payload.unique

        def in_the_table(repeats: Sequence[Repeats]) -> None:
            """The rows that it has of this run's batches would be gone by now."""
            if unique:
                unique.found([one for one in repeats if not (one.batches and self._batches.issuperset(one.batches))])

        def in_the_copy(repeats: Sequence[Repeats]) -> None:
            if unique:
                unique.found([replace(one, destination=self.label, is_new=False) for one in repeats if one.batches])

        checked = replace(payload, unique=unique and replace(unique, found=in_the_table))
        written = self._table.stage(receipt, checked, self._run)
        if written.outranked and written.outranked == written.rows:
            return written
        names = {*PLACE, *self._table.named_columns, *(unique.columns if unique else ())}
        rows = (frame[[name for name in frame.columns if name in names] or frame.columns] for frame in again.rows)
        narrow = Payload(rows, scope=again.scope, unique=unique and replace(unique, found=in_the_copy))
        self._own.begin([self._copy], self._run.scratch)
        self._run.add(self)
        with suppress(Failed):  # What SQLite cannot store is no fault of the batch.
            copied = self._copy.stage(receipt, narrow, self._own)
            self._staged = {receipt.batch}
            tied = {name: rows for name, rows in written.tied.items() if name not in self._batches} | {**copied.tied}
            return replace(written, displaced=copied.displaced, tied=tied) if self._batches else written
        return written

    def prepare(self, *, dry_run: bool) -> None:
        if self._staged:
            self._own.commit()
            self._batches |= self._staged

    def commit(self) -> None:
        """A dry run commits nothing."""

    def discard(self) -> None:
        self._staged = set()
        self._own.discard()
