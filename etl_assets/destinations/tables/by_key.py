"""Changes a table whose mode chooses among the rows of a key. Only keys that the batch has or had are looked at."""

from collections.abc import Iterable, Iterator

import polars as pl

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, PLACE, natural_key
from etl_assets.destinations.contract import Written
from etl_assets.destinations.tables.database import listing
from etl_assets.destinations.tables.in_place import Merge
from etl_assets.destinations.tables.modes.base import BATCH_ORDER, DIGEST, KeyedMode
from etl_assets.destinations.tables.writer import Writer

_NUMBER, _IN_TABLE = "_etl_number", "_etl_in_table"


def change_by_key(writer: Writer, mode: KeyedMode, frames: Iterable[pl.DataFrame] | None, aside: int) -> Written:
    """Make `frames` the batch's rows, or remove it. `aside` of its earlier rows were outranked, and are gone."""
    books, previous, key = writer.books, writer.previous, listing(mode.key)
    for store in books.stores:
        writer.database.ensure_statistics(books.schema, books.names[store], mode.key)
    candidates = _Candidates(writer, mode)
    rows = candidates.add_arriving(frames) if frames else 0
    removed = writer.database.count(books.table, writer.of_batch)
    if previous and previous.mode != mode:  # Rows that share the new key cannot be changed in place.
        shared = f"select {key} from {books.table} where {writer.of_batch} group by {key} having count(*) > 1"
        writer.delete(books.table, f"{writer.of_batch} and ({key}) in ({shared})")
    # If the user deleted rows of this batch, their keys are unknown, and any outranked row may be due back.
    if (deleted := bool(previous and previous.rows != removed + aside)) or removed:
        candidates.add_outranked(of_every_key=deleted)
    rivals = candidates.add_shown()
    outranked = candidates.keep_winners()
    if removed or rivals:
        Merge(writer, candidates.table, writer.loaded, mode.key, writer.of_pipeline).apply(writer.of_batch)
    else:
        writer.insert(candidates.table, books.table)
    if writer.constraints.intercepts:
        winning = f"({key}, _batch) in (select {key}, _batch from {candidates.table}) and {writer.of_pipeline}"
        writer.expect(winning, writer.database.count(candidates.table))
    return Written(books.label, rows, removed, outranked)


class _Candidates:
    """A temporary table of the rows that the mode chooses among, each with a number of its own."""

    def __init__(self, writer: Writer, mode: KeyedMode) -> None:
        self.writer, self.mode, self.books, self.database = writer, mode, writer.books, writer.database
        self.key, self.batch = listing(mode.key), self.database.literal(writer.receipt.batch)
        self.shows = mode.shows(mode.newest_first(self.database, writer.kinds))
        self.table = writer.temporary(writer.loaded, _NUMBER, DIGEST, _IN_TABLE)
        self.numbered = 0

    def add_arriving(self, frames: Iterable[pl.DataFrame]) -> int:
        return self.writer.load(self.table, self._marked(frames))

    def _marked(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            if blank := next((name for name in self.mode.ranking if frame[name].has_nulls()), None):
                raise Failed(
                    f'"{blank}" is blank in a row that its preprocess made, and "{self.mode.mode}" needs a value there'
                )
            first, self.numbered = self.numbered, self.numbered + frame.height
            digest = frame.drop(PLACE, strict=False).hash_rows().reinterpret(signed=True).alias(DIGEST)
            yield frame.with_columns(digest, pl.int_range(first, self.numbered).alias(_NUMBER))

    def add_outranked(self, *, of_every_key: bool) -> None:
        """For each key whose row leaves the table, take the outranked rows that are next in line."""
        writer, outranked, due = self.writer, self.books.outranked, self.writer.of_pipeline
        if not of_every_key:
            vacated = writer.temporary(self.mode.key)
            self.database.run(
                f"insert into {vacated} select {self.key} from {self.books.table} where {writer.of_batch}"
            )
            self.database.prepare_for_joins(vacated, self.mode.key)
            due += f" and ({self.key}) in (select {self.key} from {vacated})"
        best, names = writer.temporary([*self.mode.key, BATCH]), f"{self.key}, _batch"
        if self.database.run(
            f"insert into {best} select {names} from {self._judged(outranked, due, names)} where _etl_shown"
        ):
            self.database.prepare_for_joins(best, self.mode.key)
            chosen = f"{writer.of_pipeline} and ({names}) in (select {names} from {best})"
            self._add(outranked, chosen)
            writer.delete(outranked, chosen)

    def add_shown(self) -> int:
        """Add the rows of other batches that the table shows for the candidates' keys."""
        self.database.prepare_for_joins(self.table, self.mode.key)
        contested = f"({self.key}) in (select {self.key} from {self.table})"
        return self._add(self.books.table, f"{contested} and {self.writer.of_pipeline} and _batch <> {self.batch}")

    def _add(self, store: str, condition: str) -> int:
        columns, in_table = listing(self.writer.loaded), int(store == self.books.table)
        added = self.database.run(f"""insert into {self.table} ({columns}, {_NUMBER}, {_IN_TABLE})
            select {columns}, {self.numbered} + row_number() over (), {in_table} from {store} where {condition}""")
        self.numbered += added + 1
        return added

    def keep_winners(self) -> int:
        """Leave only the rows that the table has yet to show. Return how many of the batch's own are outranked."""
        settled = self.writer.temporary([], _NUMBER, "_etl_lost")
        judged = self._judged(self.table, "true", f"{_NUMBER}, {_IN_TABLE}, _batch")
        if not self.database.run(f"""insert into {settled} select {_NUMBER},
            case when _etl_shown then 0 when _batch = {self.batch} then 2 else 1 end
            from {judged} where not _etl_shown or {_IN_TABLE} = 1"""):
            return 0
        self.database.prepare_for_joins(settled, [_NUMBER, "_etl_lost"])
        if outranked := self.database.count(settled, "_etl_lost = 2"):
            self.mode.refuse_ties(self.database, self.table, self.books.name)
        among = f"{_NUMBER} in (select {_NUMBER} from {settled}"
        self.writer.insert(self.table, self.books.outranked, f"{among} where _etl_lost > 0)")
        self.writer.delete(self.table, f"{among})")
        return outranked

    def _judged(self, store: str, condition: str, columns: str) -> str:
        """A subquery of those rows' `columns`, and of whether the mode shows each."""
        receipt, literal = self.writer.receipt, self.database.literal
        order = f"""case _batch when {self.batch} then {literal(natural_key(receipt.batch))} else (
            select sort_key from {self.books.deliveries} as _etl_list
            where pipeline = {literal(receipt.pipeline)} and batch = _batch) end"""
        rows = f"select *, {order} as {BATCH_ORDER} from {store} where {condition}"
        return f"(select {columns}, {self.shows} as _etl_shown from ({rows}) as ordered) as judged"
