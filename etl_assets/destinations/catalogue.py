"""Every kind of destination, by URL scheme or by file suffix."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Any

from etl_assets.destinations.contract import Destination

# Each class is named and not imported, so that a run loads only those that its pipeline uses.
SCHEMES = {
    "postgresql": "tables.urls:PostgresTable",
    "postgres": "tables.urls:PostgresTable",
    "sqlite": "tables.urls:SqliteTable",
}
SUFFIXES = {
    ".parquet": "files.parquet:ParquetFile",
    ".csv": "files.text:CsvFile",
    ".json": "files.text:JsonFile",
    ".jsonl": "files.text:JsonLinesFile",
    ".xlsx": "files.workbook:WorkbookFile",
}
_EXAMPLES = "An SQLite file is sqlite:///shop.db, and a variable is ${NAME}."


def parse_destination(declared: Mapping[str, Any]) -> Destination:
    """The destination that one entry of `load` declares."""
    address = declared.get("destination")
    if not isinstance(address, str | PurePath):
        raise _refusal('"destination" must be a path or a URL')
    return _class_of(_entry_for(str(address))).model_validate({**declared, "destination": str(address)})


def destination_classes() -> list[type[Destination]]:
    return list(dict.fromkeys(map(_class_of, (SCHEMES | SUFFIXES).values())))


def _class_of(entry: str) -> type[Destination]:
    found: type[Destination] = resolve_name(f"{__package__}.{entry}")
    return found


def _entry_for(address: str) -> str:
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
    return ValueError(
        f"{cause}. Give a file that ends in {', '.join(SUFFIXES)}, or a URL that starts with {schemes}. {_EXAMPLES}"
    )
