"""What is kept beside a table so that it stays right: its deliveries, and their outranked rows."""

import hashlib
import json
from dataclasses import asdict, dataclass

from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Holding, Receipt
from etl_assets.destinations.tables.database import Database, quoted

FORMAT = 2
_FIRST = ("pipeline", "batch", "hash", "arrived")
_ADDED = {"content": "hash"} | dict.fromkeys(("origin", "source", "version", "undone", "undone_at"), "''")


@dataclass(frozen=True)
class Rule:
    """Which of a pipeline's rows the table shows."""

    mode: str
    key: list[str]
    newest_by: str | None
    decimals: dict[str, int]
    """The scale of each of those columns that is a decimal."""


@dataclass(frozen=True)
class Delivery:
    receipt: Receipt
    rows: int
    rule: Rule


class Book:
    """One table's bookkeeping. Each pipeline's rows in the table are a world of their own."""

    def __init__(self, database: Database, table: str) -> None:
        self.database = database
        self.schema, self.name = database.locate(table)
        self.outranked_name, self._deliveries_name = _beside(self.name, "outranked"), _beside(self.name, "deliveries")
        names = (self.name, self.outranked_name, self._deliveries_name)
        self.table, self.outranked, self.deliveries = (quoted(self.schema, name) for name in names)
        self._existing = {quoted(self.schema, name) for name in database.existing(self.schema, names)}

    @property
    def stores(self) -> list[str]:
        """The tables that hold rows, as they were when the book was opened."""
        return [store for store in (self.table, self.outranked) if store in self._existing]

    def of_pipeline(self, pipeline: str, column: str = "_pipeline") -> str:
        # Postgres has no estimate for this form. For a name that its statistics lack it would expect one row,
        # and choose a join that takes hours for a million.
        return f"coalesce({column} = {self.database.literal(pipeline)}, false)"

    def of_batch(self, pipeline: str, batch: str) -> str:
        return f"_batch = {self.database.literal(batch)} and {self.of_pipeline(pipeline)}"

    def open_for_writing(self, pipeline: str) -> None:
        """Make the list of deliveries. If the user has dropped or emptied the table, start afresh."""
        if self.deliveries in self._existing:
            _check_format(self.database.value(f"select max(format) from {self.deliveries}") or FORMAT)
        if self.table not in self._existing:
            self.database.create_schema(self.schema)
            for stale in self._existing:
                self.database.run(f"drop table {stale}")
            self._existing.clear()
        if self.deliveries not in self._existing:
            self.database.run(f"""create table {self.deliveries} (pipeline text, batch text, hash text, arrived text,
                row_count bigint, rule text, sort_key text, format integer, primary key (pipeline, batch))""")
            self._existing.add(self.deliveries)
        if "content" not in self.database.columns(self.schema, self._deliveries_name):
            for name in _ADDED:
                self.database.run(f"alter table {self.deliveries} add column {name} text")
            values = ", ".join(f"{name} = {value}" for name, value in _ADDED.items())
            self.database.run(f"update {self.deliveries} set {values}, format = {FORMAT}")
        if self._emptied(pipeline):
            self.database.run(f"delete from {self.deliveries} where pipeline = {self.database.literal(pipeline)}")
            if self.outranked in self._existing:
                self.database.run(f"delete from {self.outranked} where {self.of_pipeline(pipeline)}")

    def _select(self, wanted: dict[str, str], rest: str = "") -> list[Delivery]:
        if not {self.table, self.deliveries} <= self._existing:
            return []
        present = self.database.columns(self.schema, self._deliveries_name)
        fields = {name: name if name in present else _ADDED[name] for name in (*_FIRST, *_ADDED)}
        scope = " and ".join(["true", *(f"{fields[k]} = {self.database.literal(v)}" for k, v in wanted.items())])
        values = ", ".join(fields.values())
        rows = self.database.rows(
            f"select format, row_count, rule, {values} from {self.deliveries} where {scope} {rest}"
        )
        _check_format(max((row[0] for row in rows), default=FORMAT))
        return [
            Delivery(Receipt.from_texts(dict(zip(fields, texts, strict=True))), count, Rule(**json.loads(rule)))
            for _, count, rule, *texts in rows
        ]

    def holding(self, pipeline: str, batch: str) -> Holding | None:
        found = self._select({"pipeline": pipeline, "batch": batch})
        if not found or self._emptied(pipeline):
            return None
        return Holding(found[0].receipt, found[0].rows, sum(self.count(s, pipeline, batch) for s in self.stores))

    def receipts(self, wanted: dict[str, str]) -> list[Receipt]:
        found = [delivery.receipt for delivery in self._select(wanted, "order by arrived")]
        emptied = set(filter(self._emptied, {receipt.pipeline for receipt in found}))
        return [receipt for receipt in found if receipt.pipeline not in emptied]

    def current(self, receipt: Receipt) -> Delivery | None:
        return next(iter(self._select({"pipeline": receipt.pipeline, "batch": receipt.batch}, "and hash <> ''")), None)

    def another(self, receipt: Receipt) -> Delivery | None:
        """Any delivery of another of the pipeline's batches."""
        return self.newest(receipt.pipeline, f"batch <> {self.database.literal(receipt.batch)}")

    def newest(self, pipeline: str, condition: str = "true") -> Delivery | None:
        rest = f"and hash <> '' and {condition} order by {self.database.ordered('sort_key', 'text')} desc limit 1"
        return next(iter(self._select({"pipeline": pipeline}, rest)), None)

    def count(self, store: str, pipeline: str, batch: str) -> int:
        return int(self.database.value(f"select count(*) from {store} where {self.of_batch(pipeline, batch)}"))

    def outranked_lines(self, pipeline: str, batch: str, lines: list[int]) -> set[int]:
        if self.outranked not in self._existing:
            return set()
        wanted = f"{self.of_batch(pipeline, batch)} and _line in ({', '.join(map(str, lines))})"
        return {line for (line,) in self.database.rows(f"select _line from {self.outranked} where {wanted}")}

    def _has_provenance(self) -> bool:
        """False once the user has made the table anew without our columns."""
        return {"_pipeline", "_batch"} <= self.database.columns(self.schema, self.name).keys()

    def _emptied(self, pipeline: str) -> bool:
        """Whether the table should show rows of the pipeline, and shows none."""
        last = self.newest(pipeline)
        if last and last.rule.mode != "snapshot" and not last.rows:
            last = self.newest(pipeline, "row_count > 0")
        if not (last and last.rows):
            return False
        if not self._has_provenance():
            return True
        # Asking for the order keeps the search on the index, and starts it among the latest batches.
        return not self.database.rows(f"""select 1 from {self.table}
            where _batch is not null and {self.of_pipeline(pipeline)} order by _batch desc limit 1""")

    def record(self, receipt: Receipt, rule: Rule, rows: int) -> None:
        self.erase(receipt)
        values = receipt.as_texts() | {"rule": json.dumps(asdict(rule)), "sort_key": natural_key(receipt.batch)}
        spelled = ", ".join(map(self.database.literal, values.values()))
        self.database.run(
            f"insert into {self.deliveries} ({', '.join(values)}, row_count, format) "
            f"values ({spelled}, {rows}, {FORMAT})"
        )

    def erase(self, receipt: Receipt) -> None:
        pipeline, batch = map(self.database.literal, (receipt.pipeline, receipt.batch))
        self.database.run(f"delete from {self.deliveries} where pipeline = {pipeline} and batch = {batch}")


def _beside(table: str, purpose: str) -> str:
    """The name of a table's companion, within the 63 bytes that Postgres keeps."""
    name = table.encode()
    if len(name) > 47:
        table = name[:38].decode(errors="ignore") + "_" + hashlib.sha256(name.lower()).hexdigest()[:8]
    return f"_etl_{table}_{purpose}"


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise Failed(f"a newer etl_assets wrote it, in format {found}, and this one knows format {FORMAT}. Upgrade it")
