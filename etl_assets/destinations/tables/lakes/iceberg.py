"""Iceberg, through PyIceberg and any of its catalogs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.fs
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import (
    CommitFailedException,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
    ValidationException,
)
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO, _dataframe_to_data_files, schema_to_pyarrow
from pyiceberg.table import Table, TableProperties, Transaction
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import IntegerType, LongType, NestedField, StringType
from pyiceberg.utils.config import Config

from etl_assets.core.errors import Conflict, Failed
from etl_assets.core.secrets import SECRET_NAME, remember
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.tables.lakes.log import DataFile, Log, Version

_MARK = "etl_assets.mark"
_PROPERTIES = {TableProperties.MANIFEST_MERGE_ENABLED: "true", TableProperties.MANIFEST_MIN_MERGE_COUNT: "20"}
"""Each batch adds a manifest, and the next one reads them all. By default they are merged only once there are 100."""


class _Transaction(Transaction):
    """Works out the staged metadata once for each update.

    PyIceberg does so whenever it looks at it, some thirty times for a commit, and each time copies every snapshot.
    """

    _staged: tuple[TableMetadata, object, TableMetadata] | None = None
    """The table's metadata, the updates, and their result."""

    @property
    def table_metadata(self) -> TableMetadata:
        base, updates = self._table.metadata, self._updates
        if not (self._staged and self._staged[0] is base and self._staged[1] is updates):
            self._staged = base, updates, super().table_metadata
        return self._staged[2]


class IcebergLog(Log):
    def __init__(self, label: str, catalog: Path | str, name: str) -> None:
        """`catalog` is the folder of an embedded one, or a name in PyIceberg's configuration."""
        self.label, self._place, self._name = label, catalog, name
        self._catalog: Catalog | None = None
        self._table: Table | None = None
        self._transaction: Transaction | None = None
        self._added: list[Any] = []
        self._numbers = count()

    def _opened(self) -> Catalog:
        if self._catalog is None and isinstance(self._place, Path):
            from pyiceberg.catalog.sql import SqlCatalog

            self._place.mkdir(parents=True, exist_ok=True)
            uri = f"sqlite:///{self._place}/catalog.db?timeout=120"
            self._catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{self._place}")
        elif self._catalog is None:
            if not Config().get_catalog_config(str(self._place)):
                raise Failed("PyIceberg has no catalog of that name. Declare it in .pyiceberg.yaml or the environment")
            self._catalog = load_catalog(str(self._place))
            for name, value in self._catalog.properties.items():
                if SECRET_NAME.search(name) or name == "credential":
                    remember(str(value))
        return self._catalog

    def close(self) -> None:
        if self._catalog:
            self._catalog.close()

    def look(self) -> Version | None:
        self._table, self._transaction, self._added = None, None, []
        if isinstance(self._place, Path) and not (self._place / "catalog.db").exists():
            return None
        try:
            self._table = table = self._opened().load_table(self._name)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        self._transaction = _Transaction(table)
        return Version(schema_to_pyarrow(table.schema(), include_field_ids=False), int(table.properties.get(_MARK, 0)))

    @property
    def _staged(self) -> Transaction:
        if self._transaction is None:
            raise RuntimeError("A table that is not there has to be laid out first.")
        return self._transaction

    def folder(self) -> tuple[pyarrow.fs.FileSystem, str]:
        io = PyArrowFileIO(self._staged._table.io.properties)
        scheme, host, path = io.parse_location(self._staged.table_metadata.location, io.properties)
        return io.fs_by_scheme(scheme, host), path

    def files(self) -> list[DataFile]:
        if self._table is None:
            return []
        fields = {field.name: field for field in self._table.schema().fields}
        return [
            DataFile(
                " ".join([task.file.file_path, *sorted(one.file_path for one in task.delete_files)]),
                partial(_bounds, task.file, fields),
                task,
            )
            for task in self._table.scan().plan_files()
        ]

    def scan(self, file: DataFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        metadata = self._staged.table_metadata
        there = [field for field in metadata.schema().fields if field.name in schema.names]
        scan = ArrowScan(metadata, self._staged._table.io, type(metadata.schema())(*there), AlwaysTrue())
        for piece in scan.to_record_batches([file.own]):
            columns = (
                piece[one.name].cast(one.type) if one.name in piece.schema.names else pa.nulls(piece.num_rows, one.type)
                for one in schema
            )
            yield pa.RecordBatch.from_arrays(list(columns), schema=schema)

    def check_writable(self) -> None:
        if isinstance(self._place, Path):
            check_folder(self._place / "catalog.db")
        if self._table and self._table.format_version > 2:
            raise Failed("it has Iceberg's format version 3, which PyIceberg cannot write")

    def lay_out(self, schema: pa.Schema, descriptions: dict[str, str]) -> None:
        if self._table is None:
            catalog = self._opened()
            catalog.create_namespace_if_not_exists(Catalog.namespace_from(self._name))
            described = (
                one.with_metadata({"doc": descriptions[one.name]}) if one.name in descriptions else one
                for one in schema
            )
            self._transaction = catalog.create_table_transaction(
                self._name, pa.schema(described), properties=_PROPERTIES
            )
            return
        there = {field.name: field.doc for field in self._table.schema().fields}
        with self._staged.update_schema() as update:
            if new := [field for field in schema if field.name not in there]:
                update.union_by_name(pa.schema(new))
            for name, text in descriptions.items():
                if there.get(name, text) != text:
                    update.update_column((name,), doc=text)

    def write(self, rows: pa.Table, token: str) -> None:
        staged = self._staged
        self._added += _dataframe_to_data_files(
            staged.table_metadata, rows, staged._table.io, UUID(token), self._numbers
        )

    def commit(self, removed: Sequence[DataFile], mark: int, token: str) -> None:
        staged = self._staged
        snapshot = staged.update_snapshot()
        try:
            # There is always a snapshot, since a catalog refuses one whose parent is no longer the latest.
            with snapshot.overwrite() if removed else snapshot.merge_append() as change:
                change.commit_uuid = UUID(token)
                for file in removed:
                    change.delete_data_file(file.own.file)
                for added in self._added:
                    change.append_data_file(added)
            staged.set_properties({_MARK: str(mark)})
            # PyIceberg would try again on top of the rival's commit, and replace its mark. This is not stored.
            staged._table.metadata.properties[TableProperties.COMMIT_NUM_RETRIES] = "0"
            staged.commit_transaction()
        except (CommitFailedException, ValidationException, TableAlreadyExistsError):
            raise Conflict("another program changed it meanwhile") from None


def _bounds(file: Any, fields: dict[str, NestedField], column: str) -> tuple[Any, Any]:
    if not (field := fields.get(column)) or not isinstance(field.field_type, IntegerType | LongType | StringType):
        return None, None
    found = ((bounds or {}).get(field.field_id) for bounds in (file.lower_bounds, file.upper_bounds))
    decode = (
        bytes.decode
        if isinstance(field.field_type, StringType)
        else partial(int.from_bytes, byteorder="little", signed=True)
    )
    low, high = (None if bound is None else decode(bound) for bound in found)
    return low, high
