"""The fingerprints that format 1 stored, by which the batches of an upgraded state folder are known to be current.

They held Python class names, so this file keeps those of steps and destinations, whatever the classes are called now.
If another model is renamed, a test fails until `_former_name` knows it.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from etl_assets.core.secrets import mask_urls
from etl_assets.destinations.catalogue import DESTINATIONS
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.fingerprint import NO_CHANGE, Fingerprint, stated_keys
from etl_assets.pipeline.user_code import CodeDependencies, assigns
from etl_assets.steps.base import STEPS, Step

_DESTINATIONS = {
    "postgresql": "PostgresTable",
    "sqlite": "SqliteTable",
    ".parquet": "ParquetFile",
    ".csv": "CsvFile",
    ".json": "JsonFile",
    ".jsonl": "JsonLinesFile",
    ".xlsx": "WorkbookFile",
}


@dataclass
class Layout:
    """The layout as format 1 had it. This class's name and its fields' names are part of those fingerprints."""

    columns: Any
    keep_others: bool
    decimal_mark: str


class _CodeDependencies(CodeDependencies):
    def binds(self, statement: ast.stmt, name: str) -> bool:
        defines = isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name
        return defines or assigns(statement, name)

    def imported(self, name: str, path: str) -> Iterator[str]:
        return iter(())


class _Fingerprint(Fingerprint):
    dependencies = _CodeDependencies

    def spelled(self, model: BaseModel) -> object:
        keys = sorted(stated_keys(model) - {"headers", *NO_CHANGE})
        return _former_name(type(model)), {key: getattr(model, key) for key in keys}

    def text(self, text: str) -> str:
        return mask_urls(text)


def _former_name(kind: type[BaseModel]) -> str:
    if issubclass(kind, Step) and (name := STEPS.name_of(kind)):
        return name.title().replace("_", "")
    return _DESTINATIONS.get(DESTINATIONS.name_of(kind) or "", kind.__name__)


def fingerprints(pipeline: Pipeline) -> dict[str, str]:
    layout = pipeline.validation.layout
    extract = pipeline.extract, Layout(layout.columns, layout.keep_others, layout.decimal_mark)
    return {name: _Fingerprint().of(part) for name, part in (pipeline.parts | {"extract": extract}).items()}
