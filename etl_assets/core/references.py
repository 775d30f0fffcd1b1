"""Resolves "module:name" when the pipeline loads, and loads Python files from beside it."""

import importlib.util
import operator
import pkgutil
import sys
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator

beside: ContextVar[Path | None] = ContextVar("beside", default=None)
"""The folder of the pipeline file that is being loaded."""


def resolve(reference: Any) -> Any:
    """The object that "module:name" names. Anything but text is returned as it is."""
    if not isinstance(reference, str):
        return reference
    module, colon, name = reference.partition(":")
    if not colon:
        module, name = "builtins", reference
    try:
        folder = beside.get()
        if folder and (path := folder / f"{module.removesuffix('.py').replace('.', '/')}.py").is_file():
            return operator.attrgetter(name)(import_file(path, folder))
        if folder:
            _allow_imports_from(folder)
        return pkgutil.resolve_name(f"{module}:{name}")
    except Exception as error:
        raise ValueError(
            f'cannot load "{reference}" ({type(error).__name__}: {error}). '
            "Write module:name, for a module that is installed or lies beside the pipeline file."
        ) from None


Reference = Annotated[Callable[..., Any], BeforeValidator(resolve)]


def import_file(path: Path, folder: Path) -> ModuleType:
    """Import a user's Python file.

    Two folders may each have a module of one name, so a module is known by its path and content.
    """
    source = path.read_bytes()
    name = f"_etl_{zlib.crc32(bytes(path) + source):x}_{path.stem}"
    if name not in sys.modules:
        _allow_imports_from(folder)
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(importlib.util.decode_source(source), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _allow_imports_from(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
