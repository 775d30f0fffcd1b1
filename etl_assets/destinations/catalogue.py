"""Every kind of destination, by URL scheme or by file suffix."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from etl_assets.core.registry import Registry
from etl_assets.destinations.contract import Destination
from etl_assets.destinations.files.paths import S3

DESTINATIONS: Registry[Destination] = Registry(
    "destination",
    Destination,
    "etl_assets.destinations",
    {
        "postgresql": "tables.sql.urls:PostgresTable",
        "postgres": "tables.sql.urls:PostgresTable",
        "sqlite": "tables.sql.urls:SqliteTable",
        "duckdb": "tables.sql.urls:DuckDbTable",
        "delta": "tables.lakes.urls:DeltaLakeTable",
        "delta+s3": "tables.lakes.urls:DeltaLakeTable",
        "iceberg": "tables.lakes.urls:IcebergTable",
        ".parquet": "files.parquet:ParquetFile",
        ".csv": "files.text:CsvFile",
        ".json": "files.text:JsonFile",
        ".jsonl": "files.text:JsonLinesFile",
        ".xlsx": "files.workbook:WorkbookFile",
    },
)
_EXAMPLES = "A DuckDB file is duckdb:///shop.duckdb, and a variable is ${NAME}."


def parse_destination(declared: Mapping[str, Any]) -> Destination:
    """The destination that one entry of `load` declares."""
    address = declared.get("destination")
    if not isinstance(address, str | PurePath):
        raise _refusal('"destination" must be a path or a URL')
    return _class_for(str(address)).model_validate({**declared, "destination": str(address)})


def _class_for(address: str) -> type[Destination]:
    # The address is never quoted: a mistyped URL still holds its password.
    if (url := re.match(r"([A-Za-z][\w+.:-]*)://", address)) and url[0].lower() != S3:
        if found := DESTINATIONS.get(url[1].lower()):
            return found
        raise _refusal(f'unknown destination "{url[0]}"')
    suffix = PurePath(address).suffix.lower()
    if found := DESTINATIONS.get(suffix):
        return found
    raise _refusal(f'unknown destination "{suffix}"' if suffix[1:].isalnum() else "unknown destination")


def _refusal(cause: str) -> ValueError:
    suffixes = ", ".join(name for name in DESTINATIONS.names() if name.startswith("."))
    schemes = ", ".join(f"{name}://" for name in DESTINATIONS.names() if not name.startswith("."))
    file = f"a file that ends in {suffixes}, here or at {S3}"
    return ValueError(f"{cause}. Give {file}, or a URL that starts with {schemes}. {_EXAMPLES}")
