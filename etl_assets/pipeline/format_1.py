"""The fingerprints that format 1 stored, by which the batches of an upgraded state folder are known to be current.

They held Python class names, so this file keeps those names whatever the classes are called now.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from etl_assets.core.secrets import mask_urls
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.fingerprint import Fingerprint, keys_that_count
from etl_assets.pipeline.user_code import Reach, assigns

_FORMER_NAMES: dict[str, str] = {}


@dataclass
class Layout:
    columns: Any
    keep_others: bool
    decimal_mark: str


class _Reach(Reach):
    def binds(self, statement: ast.stmt, name: str) -> bool:
        defines = isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name
        return defines or assigns(statement, name)

    def imported(self, name: str, path: str) -> Iterator[str]:
        return iter(())


class _Fingerprint(Fingerprint):
    reach = _Reach

    def spelled(self, model: BaseModel) -> object:
        keys, name = sorted(keys_that_count(model) - {"headers"}), type(model).__name__
        return _FORMER_NAMES.get(name, name), {key: getattr(model, key) for key in keys}

    def text(self, text: str) -> str:
        return mask_urls(text)


def fingerprints(pipeline: Pipeline) -> dict[str, str]:
    layout = pipeline.validation.layout
    extract = pipeline.extract, Layout(layout.columns, layout.keep_others, layout.decimal_mark)
    return {name: _Fingerprint().of(part) for name, part in (pipeline.parts | {"extract": extract}).items()}
