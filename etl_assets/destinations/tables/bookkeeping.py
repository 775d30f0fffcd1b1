"""The two tables that are kept beside a table: a receipt for each batch, and the outranked rows."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache

from etl_assets.core.errors import Failed
from etl_assets.core.names import BATCH, PIPELINE, natural_key
from etl_assets.destinations.contract import Holding, Receipt
from etl_assets.destinations.tables.database import Database, quoted
from etl_assets.destinations.tables.modes import MODES, Mode

FORMAT = 2
_RECEIPT = [field.name for field in fields(Receipt)]
_COLUMNS = {"format": "integer", "row_count": "bigint"}
_COLUMNS |= dict.fromkeys(("rule", "column_names", *_RECEIPT, "sort_key"), "text")
_IN_FORMAT_1 = dict.fromkeys(("origin", "source", "version", "past", "past_at"), "''")
_IN_FORMAT_1 |= {"content": "hash", "column_names": "'[]'"}
"""What stands for each column that format 1 lacks."""


@dataclass(frozen=True)
class Entry:
    """What is recorded of one batch."""

    receipt: Receipt
    rows: int
    mode: Mode
    columns: list[str]
    """Those that it filled. Format 1 does not say."""


class Bookkeeping:
    """Says what a table holds. Each pipeline's rows in it are treated apart from all others."""

    def __init__(self, database: Database, table: str, label: str) -> None:
        self.database, self.label = database, label
        schema, self.name = database.locate(table)
        names = (self.name, _beside(self.name, "outranked"), _beside(self.name, "deliveries"))
        self.table, self.outranked, self.deliveries = (quoted(schema, name) for name in names)
        self.schema, self.names = schema, {quoted(schema, name): name for name in names}
        self.columns = {quoted(schema, name): found for name, found in database.columns(schema, names).items()}
        """The columns and types of each of the three tables that exists."""

    @property
    def stores(self) -> list[str]:
        """The tables that can have a pipeline's rows. One that the user has made anew may lack our columns."""
        return [store for store in (self.table, self.outranked) if {PIPELINE, BATCH} <= {*self.columns.get(store, ())}]

    def of_pipeline(self, pipeline: str) -> str:
        # Postgres has no estimate for this form. For a name that its statistics lack it would expect one row,
        # and choose a join that takes hours for a million.
        return f"coalesce(_pipeline = {self.database.literal(pipeline)}, false)"

    def of_batch(self, pipeline: str, batch: str) -> str:
        return f"_batch = {self.database.literal(batch)} and {self.of_pipeline(pipeline)}"

    def holding(self, pipeline: str, batch: str) -> Holding | None:
        found = self.entries({"pipeline": pipeline, "batch": batch})
        if not found or self.emptied(pipeline):
            return None
        return Holding(found[0].receipt, found[0].rows, self.count(self.of_batch(pipeline, batch)))

    def receipts(self, wanted: Mapping[str, str], besides: str) -> list[Receipt]:
        rest = f"and pipeline <> {self.database.literal(besides)} order by arrived"
        found = [entry.receipt for entry in self.entries(wanted, rest)]
        emptied = set(filter(self.emptied, {receipt.pipeline for receipt in found}))
        return [receipt for receipt in found if receipt.pipeline not in emptied]

    def outranked_lines(self, pipeline: str, batch: str, lines: list[int]) -> set[int]:
        if not lines or self.outranked not in self.stores:
            return set()
        wanted = f"{self.of_batch(pipeline, batch)} and _line in ({', '.join(map(str, lines))})"
        return {line for (line,) in self.database.rows(f"select _line from {self.outranked} where {wanted}")}

    def count(self, condition: str) -> int:
        """Outranked rows too."""
        return sum(self.database.count(store, condition) for store in self.stores)

    def entries(self, wanted: Mapping[str, str], rest: str = "") -> list[Entry]:
        if not {self.table, self.deliveries} <= self.columns.keys():
            return []
        values = {name: name for name in _COLUMNS} | {
            name: f"coalesce({name}, {stand_in})" if name in self.columns[self.deliveries] else stand_in
            for name, stand_in in _IN_FORMAT_1.items()
        }
        scope = "".join(f" and {values[name]} = {self.database.literal(text)}" for name, text in wanted.items())
        rows = self.database.rows(
            f"select {', '.join(values.values())} from {self.deliveries} where true{scope} {rest}"
        )
        _check_format(max((row[0] for row in rows), default=FORMAT))
        return [
            Entry(Receipt.from_texts(dict(zip(_RECEIPT, texts, strict=True))), count, _mode(rule), json.loads(names))
            for _, count, rule, names, *texts, _ in rows
        ]

    def loaded(self, pipeline: str, condition: str = "true", limit: int | None = None) -> list[Entry]:
        """The pipeline's batches that have not been withdrawn, newest first."""
        order = f"order by {self.database.ordered('sort_key', 'text')} desc" + (f" limit {limit}" if limit else "")
        return self.entries({"pipeline": pipeline}, f"and hash <> '' and {condition} {order}")

    def emptied(self, pipeline: str) -> bool:
        """Whether the table should show rows of the pipeline, and shows none."""
        # One look into the index for each batch, until a row is found. With "=", Postgres might read the table.
        shows_a_row = f"""select 1 from {self.deliveries} as _etl_list
            where pipeline = {self.database.literal(pipeline)} and row_count > 0 and (
                select 1 from {self.table} where _batch >= _etl_list.batch and _batch <= _etl_list.batch
                and {self.of_pipeline(pipeline)} order by _batch limit 1) = 1 limit 1"""
        if self.table in self.stores and self.database.rows(shows_a_row):
            return False
        entries = self.loaded(pipeline)
        rows = {entry.receipt.batch: entry.rows for entry in entries}
        return bool(entries) and any(rows[batch] for batch in entries[0].mode.shown_batches(list(rows)))

    def open_for_writing(self) -> None:
        """Make the list of receipts, or bring it to this format. If the user has dropped the table, start afresh."""
        if not self.database.in_transaction:
            raise RuntimeError("Nothing can be staged in a table that Publisher.begin was not given.")
        if (name := self.database.folded(self.table)) in self.database.staged:
            raise Failed("the pipeline lists this table twice, and one would replace the other's rows. Remove one")
        self.database.staged[name] = self.label
        if self.deliveries in self.columns:
            _check_format(self.database.value(f"select max(format) from {self.deliveries}") or FORMAT)
        if self.table not in self.columns:
            self.database.create_schema(self.schema)
            while self.columns:
                self.database.run(f"drop table {self.columns.popitem()[0]}")
        else:
            self.database.allow_changes(list(self.columns))
        self.extend(self.deliveries, _COLUMNS, primary_key=("pipeline", "batch"))

    def extend(self, table: str, wanted: Mapping[str, str], primary_key: tuple[str, ...] = ()) -> None:
        """Create one of the three tables, or give it the columns that it lacks."""
        if table not in self.columns:
            self.database.create(table, wanted, primary_key)
        present = self.columns.setdefault(table, dict(wanted))
        for name in [name for name in wanted if name not in present]:
            self.database.run(f"alter table {table} add column {quoted(name)} {wanted[name]}")
            present[name] = wanted[name]

    def forget(self, pipeline: str) -> None:
        self.database.run(f"delete from {self.deliveries} where pipeline = {self.database.literal(pipeline)}")
        if self.outranked in self.stores:
            self.database.run(f"delete from {self.outranked} where {self.of_pipeline(pipeline)}")

    def record(self, entry: Entry) -> None:
        texts = entry.receipt.as_texts() | {"sort_key": natural_key(entry.receipt.batch)}
        texts |= {"rule": entry.mode.model_dump_json(), "column_names": json.dumps(entry.columns)}
        values = {name: self.database.literal(text) for name, text in texts.items()}
        values |= {"row_count": str(entry.rows), "format": str(FORMAT)}
        self.database.run(f"""insert into {self.deliveries} ({", ".join(values)}) values ({", ".join(values.values())})
            on conflict (pipeline, batch) do update set {", ".join(f"{name} = excluded.{name}" for name in values)}""")


@cache
def _mode(stored: str) -> Mode:
    keys = json.loads(stored)
    return MODES[keys["mode"]](**keys)


def _beside(table: str, purpose: str) -> str:
    """The name of a table's companion, within the 63 bytes that Postgres keeps."""
    name = table.encode()
    if len(name) > 47:
        table = name[:38].decode(errors="ignore") + "_" + hashlib.sha256(name.lower()).hexdigest()[:8]
    return f"_etl_{table}_{purpose}"


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise Failed(f"a newer etl_assets wrote it, in format {found}, and this one knows format {FORMAT}. Upgrade it")
