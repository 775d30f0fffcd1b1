"""Updates the rows that stay in a table, so that the user's own columns, and rows that point at them, stay too."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import polars as pl

from etl_assets.core.names import BATCH, LINE
from etl_assets.destinations.tables.refusal import Refusal
from etl_assets.destinations.tables.sql.database import listing, quoted
from etl_assets.destinations.tables.sql.writer import Ignored, Writer
from etl_assets.destinations.tables.values import peeked


def replace_rows(
    writer: Writer,
    leaving: str,
    of_pipeline: str,
    frames: Iterable[pl.DataFrame],
    identity: Sequence[str],
    by: Sequence[str],
) -> tuple[int, int]:
    """Put `frames` in the place of the rows that meet `leaving`. Return how many went and how many came.

    A row is recognised by `identity`, or else by a key of the table. Where nothing depends on a row's staying, it is
    deleted and inserted, which is quicker. With `_batch`, the columns `by` tell the new rows from all others.
    """
    first, frames = peeked(frames)
    names, constraints = first.columns, writer.constraints
    own_columns = writer.kinds.keys() - {*writer.filled, *names}
    key = identity if identity and (own_columns or constraints.refuses) else constraints.key_among(names)
    gone = writer.database.count(writer.table, leaving) if key else 0
    if not (gone or constraints.intercepts):
        return 0 if key else writer.delete(leaving), writer.load(writer.table, frames)
    source = writer.temporary(first.schema)
    rows = writer.load(source, frames)
    if not gone:
        gone = writer.delete(leaving)
        writer.insert(source, writer.table, names)
    elif identity:
        writer.database.prepare_for_joins(source, key)
        Merge(writer, source, names, key, of_pipeline).apply(leaving)
    else:
        _merge_by_own_key(writer, source, names, key, leaving)
    if constraints.intercepts:
        _expect(writer, source, [*by, BATCH], of_pipeline, rows)
    return gone, rows


def _merge_by_own_key(writer: Writer, source: str, names: Sequence[str], key: Sequence[str], leaving: str) -> None:
    writer.database.prepare_for_joins(source, key)
    try:
        with writer.database.savepoint():
            _refuse_twins(writer, source, key)
            Merge(writer, source, names, key, leaving).apply(leaving)
    except Refusal:
        # Rows that swap a unique value cannot be updated. Deleting them first is safe if nothing points at them.
        if writer.constraints.referenced:
            raise
        writer.delete(leaving)
        writer.insert(source, writer.table, names)


def _expect(writer: Writer, source: str, by: Sequence[str], of_pipeline: str, rows: int) -> None:
    """Fail unless the table has the rows of `source`. What a statement reports can be a trigger's invention."""
    written = f"({listing(by)}) in (select {listing(by)} from {source}) and {of_pipeline}"
    if (found := writer.database.count(writer.table, written)) != rows:
        raise Ignored(f"it has {found:,} rows where {rows:,} were written")


def _refuse_twins(writer: Writer, source: str, key: Sequence[str]) -> None:
    """Of two rows with one key, an update would take either and say nothing."""
    filled = " and ".join(f"{quoted(name)} is not null" for name in key)
    twins = f"from {source} where {filled} group by {listing(key)} having count(*) > 1"
    if writer.database.rows(f"select 1 {twins} limit 1"):
        [(line, batch)] = writer.database.rows(f"select max(_line), max(_batch) {twins} order by 1 limit 1")
        raise Refusal(f"an earlier row has the same {', '.join(key)}", line, batch)


class Merge:
    """Writes each row of `source` over the row with its key among those that meet `scope`, or else adds it."""

    def __init__(self, writer: Writer, source: str, names: Sequence[str], key: Sequence[str], scope: str) -> None:
        self.writer, self.database, self.table = writer, writer.database, writer.table
        self.source, self.names, self.key, self.scope = source, names, key, scope
        self.is_new = f"not exists (select 1 from {self.table} where {_same(key, self.table, source)} and {scope})"
        # Where the two are joined, the source's columns go by number, so that a name means the table's.
        self.aliases = {name: f"_etl_{at}" for at, name in enumerate(names)}
        # A column that the pipeline no longer fills must not keep its old value.
        stale = {name: writer.constraints.defaults.get(name, "default") for name in writer.filled if name not in names}
        self.values = {name: alias for name, alias in self.aliases.items() if name not in key or name == LINE} | stale
        # The provenance is last, and the likeliest to differ.
        tests = (self.database.differ(quoted(name), self.aliases[name], writer.kinds[name]) for name in names[::-1])
        self.differs = f"{scope} and ({' or '.join(tests)})"
        self.outdated = scope if stale else self.differs

    def apply(self, leaving: str) -> None:
        """Also delete the rows that meet `leaving` and whose key the source lacks."""
        writer, constraints = self.writer, self.writer.constraints
        gone = (
            f"{leaving} and not exists (select 1 from {self.source} where {_same(self.key, self.source, self.table)})"
        )
        own_key = constraints.key_among(self.names)
        if own_key and set(own_key) != set(self.key):  # A row whose key was corrected is the same row to the table.
            self._update({name: self.aliases[name] for name in self.key}, self.is_new, own_key, gone)
        if not constraints.refers_to_itself:
            writer.delete(gone)
        writer.naming_the_line(self.source, "true", self._write)
        if constraints.refers_to_itself:  # Only now do the rows that stay no longer point at them.
            writer.delete(gone)
        if constraints.intercepts:
            self._check_updates()

    def _write(self, rows: str) -> int:
        self.writer.check(self.source, rows, self.writer.blank_keys({name: quoted(name) for name in self.names}))
        # The order also makes Postgres finish searching the table before it adds to it.
        insert = f"""{self.database.insert} into {self.table} ({listing(self.names)})
            select {listing(self.names)} from {self.source} where {rows} and {self.is_new} order by _line"""
        if self.writer.constraints.refers_to_itself:  # A row that stays can point at a new one.
            return self.database.run(insert) + self._update(self.values, rows, self.key, self.outdated)
        return self._update(self.values, rows, self.key, self.outdated) + self.database.run(insert)

    def _update(self, values: Mapping[str, str], rows: str, key: Sequence[str], condition: str) -> int:
        settings = ", ".join(f"{quoted(name)} = {value}" for name, value in values.items())
        return self.database.run(
            f"{self.database.update} {self.table} set {settings} from {self._joined(rows, key)} and {condition}"
        )

    def _joined(self, rows: str, key: Sequence[str]) -> str:
        columns = ", ".join(f"{quoted(name)} as {alias}" for name, alias in self.aliases.items())
        paired = " and ".join(f"{quoted(name)} = {self.aliases[name]}" for name in key)
        return f"(select {columns} from {self.source} where {rows}) as _etl_arriving where {paired}"

    def _check_updates(self) -> None:
        """A row may differ from its source because a trigger tidied it, or because one stopped the update.

        To tell which, such rows are updated once more, on trial, with a line that no row has.
        """
        unmarked = f"{self.differs} and coalesce(_line, 0) >= 0"
        count = f"select count(*) from {self.table}, {self._joined('true', self.key)} and {unmarked}"
        if not self.database.value(count):
            return
        with suppress(Refusal), self.database.savepoint():
            self._update(self.values | {LINE: "-1 - coalesce(_line, 0)"}, "true", self.key, unmarked)
            if stopped := self.database.value(count):
                raise Ignored(f"it left {stopped:,} of the rows that had to be updated as they were")
            raise Refusal("the trial is over")


def _same(key: Sequence[str], one: str, other: str) -> str:
    return " and ".join(f"{one}.{name} = {other}.{name}" for name in map(quoted, key))
