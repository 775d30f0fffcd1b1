"""Every kind of destination, by URL scheme or by file suffix."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from etl_assets.destinations.contract import Destination
from etl_assets.destinations.files.parquet import ParquetFile
from etl_assets.destinations.files.text import CsvFile, JsonFile, JsonLinesFile
from etl_assets.destinations.files.workbook import WorkbookFile
from etl_assets.destinations.tables.urls import PostgresTable, SqliteTable

SCHEMES: dict[str, type[Destination]] = {"postgresql": PostgresTable, "postgres": PostgresTable, "sqlite": SqliteTable}
SUFFIXES: dict[str, type[Destination]] = {
    ".parquet": ParquetFile,
    ".csv": CsvFile,
    ".json": JsonFile,
    ".jsonl": JsonLinesFile,
    ".xlsx": WorkbookFile,
}


def parse_destination(declared: Mapping[str, Any]) -> Destination:
    """The destination that one entry of `load` declares."""
    address = declared.get("destination")
    if not isinstance(address, str | PurePath):
        raise _refusal('"destination" must be a path or a URL')
    return _class_for(str(address)).model_validate({**declared, "destination": str(address)})


def _class_for(address: str) -> type[Destination]:
    # The address is never quoted: a mistyped URL still holds its password.
    if url := re.match(r"([A-Za-z][\w+.:-]*)://", address):
        if found := SCHEMES.get(url[1].lower()):
            return found
        raise _refusal(f'unknown destination "{url[0]}"')
    suffix = PurePath(address).suffix.lower()
    if found := SUFFIXES.get(suffix):
        return found
    raise _refusal(f'unknown destination "{suffix}"' if suffix[1:].isalnum() else "unknown destination")


def _refusal(cause: str) -> ValueError:
    schemes = ", ".join(f"{scheme}://" for scheme in SCHEMES)
    return ValueError(f"{cause}. Give a file that ends in {', '.join(SUFFIXES)}, or a URL that starts with {schemes}")
