"""What is kept beside a table so that it stays right: its deliveries, and their outranked rows."""

import hashlib
import json
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Parcel
from etl_assets.destinations.tables.database import Database, quoted

FORMAT = 1
_FIELDS = "pipeline, batch, hash, arrived, row_count, rule"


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
    pipeline: str
    batch: str
    hash: str
    arrived: datetime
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
        elif self._emptied(pipeline):
            self.database.run(f"delete from {self.deliveries} where pipeline = {self.database.literal(pipeline)}")
            if self.outranked in self._existing:
                self.database.run(f"delete from {self.outranked} where {self.of_pipeline(pipeline)}")

    def _select(self, pipeline: str | None, rest: str) -> list[Delivery]:
        if not {self.table, self.deliveries} <= self._existing:
            return []
        scope = "true" if pipeline is None else f"pipeline = {self.database.literal(pipeline)}"
        rows = self.database.rows(f"select format, {_FIELDS} from {self.deliveries} where {scope} {rest}")
        _check_format(max((row[0] for row in rows), default=FORMAT))
        return [
            Delivery(owner, batch, digest, datetime.fromisoformat(arrived), count, Rule(**json.loads(rule)))
            for _, owner, batch, digest, arrived, count, rule in rows
        ]

    def current(self, parcel: Parcel) -> Delivery | None:
        return next(iter(self._select(parcel.pipeline, f"and batch = {self.database.literal(parcel.batch)}")), None)

    def another(self, parcel: Parcel) -> Delivery | None:
        """Any delivery of another of the pipeline's batches."""
        other = f"and batch <> {self.database.literal(parcel.batch)} limit 1"
        return next(iter(self._select(parcel.pipeline, other)), None)

    def newest(self, pipeline: str, condition: str = "true") -> Delivery | None:
        order = self.database.ordered("sort_key", "text")
        return next(iter(self._select(pipeline, f"and {condition} order by {order} desc limit 1")), None)

    def with_hash(self, digest: str) -> list[Delivery]:
        return self._select(None, f"and hash = {self.database.literal(digest)} order by arrived")

    def count(self, store: str, pipeline: str, batch: str) -> int:
        return int(self.database.value(f"select count(*) from {store} where {self.of_batch(pipeline, batch)}"))

    def outranked_lines(self, parcel: Parcel, lines: list[int]) -> set[int]:
        if self.outranked not in self._existing:
            return set()
        wanted = f"{self.of_batch(parcel.pipeline, parcel.batch)} and _line in ({', '.join(map(str, lines))})"
        return {line for (line,) in self.database.rows(f"select _line from {self.outranked} where {wanted}")}

    def remaining(self, delivery: Delivery) -> int:
        """How many of the delivery's rows, outranked ones included, the user has not deleted."""
        if not self._has_provenance():
            return 0
        shown, *outranked = (self.count(store, delivery.pipeline, delivery.batch) for store in self.stores)
        return shown + sum(outranked) if shown or not self._emptied(delivery.pipeline) else 0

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

    def record(self, parcel: Parcel, rule: Rule, rows: int) -> None:
        self.erase(parcel)
        arrived = parcel.arrived.astimezone(UTC).isoformat(timespec="microseconds")
        values = (parcel.pipeline, parcel.batch, parcel.hash, arrived, str(rows), json.dumps(asdict(rule)))
        spelled = ", ".join(map(self.database.literal, (*values, natural_key(parcel.batch))))
        self.database.run(f"insert into {self.deliveries} ({_FIELDS}, sort_key, format) values ({spelled}, {FORMAT})")

    def erase(self, parcel: Parcel) -> None:
        pipeline, batch = map(self.database.literal, (parcel.pipeline, parcel.batch))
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
