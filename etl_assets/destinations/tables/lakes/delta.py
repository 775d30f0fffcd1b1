"""Delta Lake, through deltalake. The files are written here, so that those of a killed run can be told by name."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import quote, unquote

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction, create_table_with_add_actions

from etl_assets.core.errors import Conflict, Failed
from etl_assets.destinations.tables.lakes.log import DataFile, Log, Version

_APP = "etl_assets"
_LONGEST_BOUNDS = 600
_HARMLESS = {"appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns", "timestampNtz"}
"""Features that ask nothing of a writer, or only where the settings below are there too."""
_RULES = (
    "delta.constraints.",
    "delta.invariants",
    "delta.generationExpression",
    "delta.identity.",
    "delta.columnMapping.",
    "delta.setTransactionRetentionDuration",  # It lets the mark expire, and the receipts with it.
)
_PARTITIONS = (pa.types.is_string, pa.types.is_integer, pa.types.is_date, pa.types.is_boolean)


class DeltaLog(Log):
    def __init__(
        self,
        label: str,
        uri: str,
        folder: tuple[pyarrow.fs.FileSystem, str],
        storage: dict[str, str],
        check_folder: Callable[[], None],
    ) -> None:
        self.label, self._uri, self._folder, self._storage = label, uri, folder, storage
        self._check_folder = check_folder
        self._table: deltalake.DeltaTable | None = None
        self._fields: list[deltalake.Field] = []
        self._comments: dict[str, str] = {}
        self._added: list[AddAction] = []
        self._numbers = count()

    def look(self) -> Version | None:
        self._table, self._fields, self._comments, self._added = None, [], {}, []
        try:
            # The library would make a folder that is not there.
            if self._folder[0].get_file_info(f"{self._folder[1]}/_delta_log").type == pyarrow.fs.FileType.NotFound:
                return None
            self._table = table = deltalake.DeltaTable(self._uri, storage_options=self._storage)
        except TableNotFoundError:
            return None
        self._fields = table.schema().fields
        self._refuse_features(table)
        return Version(pa.schema(table.schema().to_arrow()), table.transaction_version(_APP) or 0)

    def _refuse_features(self, table: deltalake.DeltaTable) -> None:
        settings = {name for name, value in table.metadata().configuration.items() if value != "none"}
        settings |= {name for field in self._fields for name in field.metadata}
        found = sorted({*(table.protocol().writer_features or ())} - _HARMLESS)
        if found := found + sorted(name for name in settings if name.startswith(_RULES)):
            raise Failed(f"it uses {found[0]}, which etl_assets cannot keep up. Load a table without that")

    @property
    def _partitioned_by(self) -> list[str]:
        return self._table.metadata().partition_columns if self._table else []

    def folder(self) -> tuple[pyarrow.fs.FileSystem, str]:
        return self._folder

    def files(self) -> list[DataFile]:
        actions = pa.table(self._table.get_add_actions()).to_pylist() if self._table else []
        return [DataFile(one["path"], partial(_bounds, one), one) for one in actions]

    def scan(self, file: DataFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        partition = file.own.get("partition") or {}
        with self._folder[0].open_input_file(f"{self._folder[1]}/{unquote(file.path)}") as opened:
            parquet = pq.ParquetFile(opened, coerce_int96_timestamp_unit="us")
            stored = [name for name in schema.names if name in parquet.schema_arrow.names and name not in partition]
            for piece in parquet.iter_batches(128 * 1024, columns=stored):
                columns = (
                    piece[one.name].cast(one.type)
                    if one.name in stored
                    else pa.repeat(pa.scalar(partition.get(one.name), one.type), piece.num_rows)
                    for one in schema
                )
                yield pa.RecordBatch.from_arrays(list(columns), schema=schema)

    def check_writable(self) -> None:
        self._check_folder()
        for field in pa.schema(self._table.schema().to_arrow()) if self._table else ():
            if field.name in self._partitioned_by and not any(is_of(field.type) for is_of in _PARTITIONS):
                raise Failed(f'it is partitioned by "{field.name}", which is no text, integer, date or boolean')

    def lay_out(self, schema: pa.Schema, descriptions: dict[str, str]) -> None:
        there = {field.name: field.metadata.get("comment") for field in self._fields}
        self._comments = {name: text for name, text in descriptions.items() if there.get(name, text) != text}
        self._fields += [
            deltalake.Field(
                one.name, one.type, metadata={"comment": text} if (text := descriptions.get(one.name)) else {}
            )
            for one in deltalake.Schema.from_arrow(schema).fields
            if one.name not in there
        ]

    def write(self, rows: pa.Table, token: str) -> None:
        if not (by := self._partitioned_by):
            self._write(rows, {}, token)
            return
        groups = pl.DataFrame(rows.select(by)).cast(pl.String).with_row_index("_etl_at").group_by(by)
        for values, group in groups:
            partition = dict(zip(by, values, strict=True))
            if "" in values:
                raise Failed("a column by which it is partitioned has empty text, which Delta Lake would read as null")
            self._write(rows.drop_columns(by).take(group["_etl_at"].to_arrow()), partition, token)

    def _write(self, rows: pa.Table, partition: dict[str, Any], token: str) -> None:
        files, root = self._folder
        folders = "".join(
            f"{quote(name, safe='')}={'__HIVE_DEFAULT_PARTITION__' if value is None else quote(value, safe='')}/"
            for name, value in partition.items()
        )
        if folders and isinstance(files, pyarrow.fs.LocalFileSystem):
            files.create_dir(f"{root}/{folders}")
        path = f"{folders}part-{next(self._numbers):05}-{token}.zstd.parquet"
        with files.open_output_stream(f"{root}/{path}") as file:
            pq.write_table(rows, file, compression="zstd", store_schema=False)
            size = file.tell()
        self._added.append(AddAction(path, size, partition, _now(), True, _statistics(rows)))

    def commit(self, removed: Sequence[DataFile], mark: int, token: str) -> None:
        alone = CommitProperties(max_commit_retries=0)
        marked = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(_APP, mark)])
        schema, table = deltalake.Schema(self._fields), self._table
        try:
            if table is None:
                create_table_with_add_actions(
                    self._uri, schema, self._added, storage_options=self._storage, commit_properties=marked
                )
                return
            # These are commits of their own, and change no row.
            if new := self._fields[len(table.schema().fields) :]:
                table.alter.add_columns(new, commit_properties=alone)
            for name, text in self._comments.items():
                table.alter.set_column_metadata(name, {"comment": text}, commit_properties=alone)
            gone = [RemoveAction(unquote(file.path), True, _now(), file.own["size_bytes"]) for file in removed]
            table.create_write_transaction(
                [*self._added, *gone], "append", schema, self._partitioned_by, commit_properties=marked
            )
        except DeltaError:
            # The error does not tell a rival's commit from a lost answer to our own, but the table does.
            before = table.version() if table else -1
            if (now := self.look()) and now.mark == mark:
                return
            if self._table and self._table.version() > before and not any(token in one.path for one in self.files()):
                raise Conflict("another program changed it meanwhile") from None
            raise


def _bounds(action: dict[str, Any], column: str) -> tuple[Any, Any]:
    return (action.get("min") or {}).get(column), (action.get("max") or {}).get(column)


def _now() -> int:
    return int(time.time() * 1000)


def _statistics(rows: pa.Table) -> str:
    """Bounds let a reader pass over a file. Those of other types would need a rounding that readers agree on."""
    plain = (pa.types.is_integer, pa.types.is_date, pa.types.is_string)
    names = [one.name for one in rows.schema if any(is_of(one.type) for is_of in plain)]
    bounds = {name: pc.min_max(rows[name]).as_py() for name in names if rows[name].null_count < rows.num_rows}
    bounds = {name: found for name, found in bounds.items() if len(str(found)) < _LONGEST_BOUNDS}
    statistics = {f"{end}Values": {name: found[end] for name, found in bounds.items()} for end in ("min", "max")}
    nulls = {one.name: rows[one.name].null_count for one in rows.schema if not pa.types.is_nested(one.type)}
    return json.dumps({"numRecords": rows.num_rows, **statistics, "nullCount": nulls}, default=str)
