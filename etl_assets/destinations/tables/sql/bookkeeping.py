"""The two tables that are kept beside a SQL table: an entry for each batch, and the segments of what is kept aside."""

import hashlib
from abc import ABC
from collections.abc import Mapping
from dataclasses import fields

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.adapter import TWICE, Adapter
from etl_assets.destinations.tables.entry import FORMAT, Entry, check_format
from etl_assets.destinations.tables.segment import Segment
from etl_assets.destinations.tables.sql.database import Database, quoted

_TEXTS = ("rule", "column_names", *(field.name for field in fields(Receipt)), "oldest", "newest", "made_by")
_ENTRY = {"format": "integer", "row_count": "bigint", "aside_count": "bigint"} | dict.fromkeys(_TEXTS, "text")
_IN_FORMAT_1 = dict.fromkeys(("origin", "source", "version", "past", "past_at", "oldest", "newest", "made_by"), "''")
_IN_FORMAT_1 |= {"content": "hash", "column_names": "'[]'", "aside_count": "0"}
"""What stands for each column that an earlier format lacks."""
_SEGMENT = [field.name for field in fields(Segment)]
_NO_PADDING = "kind is not null"
"""Leaves out the rows that `Database.bytes_in_a_row` asks for, which have only a segment's id and pipeline."""
US, USER = "etl_assets", "user"


class Bookkeeping(Adapter, ABC):
    """The half of a SQL table's adapter that deals with those."""

    def __init__(self, database: Database, table: str, label: str, publisher: Publisher) -> None:
        super().__init__(label, publisher)
        self.database, self._declared = database, table
        self.made_by = ""
        """Who made the table: US or the USER. Earlier formats do not say."""

    def look(self) -> None:
        self.schema, self.name = self.database.locate(self._declared)
        names = (self.name, *(_beside(self.name, purpose) for purpose in ("deliveries", "aside", "outranked")))
        self.table, self.deliveries, self.aside, self.outranked = (quoted(self.schema, name) for name in names)
        self.kinds = {quoted(self.schema, name): of for name, of in self.database.columns(self.schema, names).items()}
        """The columns and types of each of the tables that exists. Only earlier formats have `outranked`."""

    def columns(self) -> list[str]:
        return list(self.kinds.get(self.table, ()))

    def _entries(self, wanted: Mapping[str, str], unwanted: Mapping[str, str], limit: int | None) -> list[Entry]:
        if not {self.table, self.deliveries} <= self.kinds.keys():
            return []
        values = {name: name for name in _ENTRY} | {
            name: f"coalesce({name}, {stand_in})" if name in self.kinds[self.deliveries] else stand_in
            for name, stand_in in _IN_FORMAT_1.items()
        }
        if self.outranked in self.kinds:
            theirs = "_batch = _etl_list.batch and _pipeline = _etl_list.pipeline"
            values["aside_count"] = f"(select count(*) from {self.outranked} where {theirs})"
        elif self.aside not in self.kinds:
            values["aside_count"] = "0"
        tests = [f"{values[name]} = {text}" for name, text in self._literals(wanted).items()]
        tests += [f"{values[name]} <> {text}" for name, text in self._literals(unwanted).items()]
        query = f"select {', '.join(values.values())} from {self.deliveries} as _etl_list where {' and '.join(tests)}"
        query += f" limit {limit}" if limit else ""
        return [Entry.from_stored(dict(zip(values, row, strict=True))) for row in self.database.rows(query)]

    def open_for_writing(self) -> None:
        """Make the list of entries, or bring it to this format."""
        database = self.database
        if not database.in_transaction:
            raise RuntimeError("Nothing can be staged in a table that Publisher.begin was not given.")
        if (name := database.folded(self.table)) in database.staged:
            raise Failed(TWICE)
        database.staged[name], self.made_by = self.label, USER
        if self.deliveries in self.kinds:
            maker = "max(made_by)" if "made_by" in self.kinds[self.deliveries] else "null"
            [(found, made_by)] = database.rows(f"select max(format), {maker} from {self.deliveries}")
            check_format(found or FORMAT)
            self.made_by = made_by or ""
        if self.table not in self.kinds:
            self.made_by = US
            database.create_schema(self.schema)
            while self.kinds:
                database.run(f"drop table {self.kinds.popitem()[0]}")
        else:
            database.allow_changes(list(self.kinds))
        if self.aside not in self.kinds and "aside_count" in self.kinds.get(self.deliveries, ()):
            database.run(f"update {self.deliveries} set aside_count = 0 where aside_count > 0")
        self.extend(self.deliveries, _ENTRY, primary_key=("pipeline", "batch"))

    def extend(self, table: str, wanted: Mapping[str, str], primary_key: tuple[str, ...] = ()) -> None:
        """Create one of the tables, or give it the columns that it lacks."""
        if table not in self.kinds:
            self.database.create(table, wanted, primary_key)
        present = self.kinds.setdefault(table, dict(wanted))
        for name in [name for name in wanted if name not in present]:
            self.database.run(f"alter table {table} add column {quoted(name)} {wanted[name]}")
            present[name] = wanted[name]

    def record(self, entry: Entry) -> None:
        values = self._literals(entry.stored() | {"made_by": self.made_by})
        changed = ", ".join(f"{name} = excluded.{name}" for name in values if name not in ("pipeline", "batch"))
        self.database.run(f"""insert into {self.deliveries} ({", ".join(values)}) values ({", ".join(values.values())})
            on conflict (pipeline, batch) do update set {changed}""")

    def _literals(self, values: Mapping[str, str | int]) -> dict[str, str]:
        return {name: self.database.literal(one) if isinstance(one, str) else str(one) for name, one in values.items()}

    def count_aside(self, pipeline: str, changes: Mapping[str, int]) -> None:
        literal = self.database.literal
        cases = " ".join(f"when {literal(batch)} then {rows}" for batch, rows in changes.items())
        self.database.run(f"""update {self.deliveries}
            set aside_count = coalesce(aside_count, 0) + case batch {cases} end
            where pipeline = {literal(pipeline)} and batch in ({", ".join(map(literal, changes))})""")

    def forget(self, pipeline: str) -> None:
        for table in self.kinds.keys() & {self.deliveries, self.aside}:
            self.database.run(f"delete from {table} where pipeline = {self.database.literal(pipeline)}")

    def segments(self, pipeline: str) -> list[Segment]:
        if self.aside not in self.kinds:
            return []
        ours = f"pipeline = {self.database.literal(pipeline)} and {_NO_PADDING}"
        return [
            Segment(*row) for row in self.database.rows(f"select {', '.join(_SEGMENT)} from {self.aside} where {ours}")
        ]

    def content(self, segment: Segment) -> bytes:
        its = f"id = {self.database.literal(segment.id)} and {_NO_PADDING}"
        return self.database.blob(f"select content from {self.aside} where {its}")

    def add_segment(self, segment: Segment, content: bytes) -> None:
        database, values = self.database, self._literals(vars(segment))
        columns = dict.fromkeys(_SEGMENT, "text") | {"content": database.blob_type}
        self.extend(self.aside, columns, () if database.bytes_in_a_row else ("id",))
        database.insert_blob(self.aside, values, "content", content)
        if database.bytes_in_a_row:
            database.run(f"""insert into {self.aside} (id, pipeline)
                select {values["id"]}, {values["pipeline"]} from range({len(content) // database.bytes_in_a_row})""")

    def drop_segment(self, segment: Segment) -> None:
        if self.database.run(f"delete from {self.aside} where id = {self.database.literal(segment.id)}") < 1:
            raise Failed(
                f"{self.aside} kept a row that had to be deleted. Look for a trigger or a rule that stops that"
            )


def _beside(table: str, purpose: str) -> str:
    """The name of a table's companion, within the 63 bytes that Postgres keeps."""
    name = table.encode()
    if len(name) > 47:
        table = name[:38].decode(errors="ignore") + "_" + hashlib.sha256(name.lower()).hexdigest()[:8]
    return f"_etl_{table}_{purpose}"
