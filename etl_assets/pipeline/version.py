"""Fingerprints a declaration: a change to it or to its functions counts, and a comment or a password does not."""

import ast
import functools
import hashlib
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel, SecretStr

from etl_assets.core.secrets import mask_urls

_NO_CHANGE = ("headers", "token", "options", "limits", "timeout", "attempts", "retries", "concurrency", "rate")
"""Keys that decide whether and how fast an answer comes, and not what it is."""


def fingerprint(part: object) -> str:
    return hashlib.sha256("\0".join(_words(part, set())).encode(errors="backslashreplace")).hexdigest()[:16]


def _words(part: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(part, BaseModel):
        # Only keys that were set count, so a release that adds a key makes no batch stale.
        given = {key: getattr(part, key) for key in sorted(part.model_fields_set) if key not in _NO_CHANGE}
        yield from _words((type(part).__name__, given), seen)
    elif isinstance(part, str | SecretStr):
        yield mask_urls(str(part))
    elif isinstance(part, Mapping | list | tuple):
        yield f"({len(part)}"
        for item in part.items() if isinstance(part, Mapping) else part:
            yield from _words(item, seen)
    elif isinstance(part, set | frozenset):
        yield from sorted(map(fingerprint, part))
    elif id(part) not in seen or not hasattr(part, "__dict__"):
        seen.add(id(part))
        yield from _object_words(part, seen)


def _object_words(part: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(part, functools.partial):
        yield from _words((part.func, part.args, part.keywords), seen)
    elif inspect.ismethod(part):
        yield from _words((part.__func__, part.__self__), seen)
    elif inspect.isroutine(part) or inspect.isclass(part) or inspect.ismodule(part):
        yield from _code_words(part, seen)
    elif hasattr(part, "__wrapped__"):
        yield from _words(part.__wrapped__, seen)
    elif hasattr(part, "__dict__") and (is_dataclass(part) or _source_file(type(part))):
        yield from _words((type(part), {key: value for key, value in vars(part).items() if key[0] != "_"}), seen)
    else:
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(part))


def _source_file(code: Any) -> str | None:
    """The user's own file that defines it. Installed code is known by its name alone."""
    module = code if inspect.ismodule(code) else sys.modules.get(getattr(code, "__module__", None) or "")
    path = code.__code__.co_filename if inspect.isfunction(code) else getattr(module, "__file__", None)
    installed = getattr(module, "__name__", "").partition(".")[0] in (*sys.stdlib_module_names, "etl_assets")
    return path if path and path.endswith(".py") and not installed and "-packages" not in path else None


def _code_words(code: Any, seen: set[int]) -> Iterator[str]:
    """Its statements, then those of everything in its module that they name, and what it closes over."""
    yield getattr(code, "__qualname__", getattr(code, "__name__", ""))
    for cell in getattr(code, "__closure__", None) or ():
        yield from _words(cell.cell_contents, seen)
    if (path := _source_file(code)) is None:
        return
    linecache.checkcache(path)
    module = _parse("".join(linecache.getlines(path)))
    namespace = getattr(code, "__globals__", None) or vars(inspect.getmodule(code) or code)
    statements, named = _definitions(code, module), set[str]()
    for statement in statements:
        yield ast.unparse(statement)
        names = dict.fromkeys(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
        for name in [name for name in names if name not in named]:
            named.add(name)
            bound = [other for other in module.body if _binds(other, name)]
            statements += [other for other in bound if other not in statements]
            if not bound and (callable(value := namespace.get(name)) or inspect.ismodule(value)):
                yield from _words(value, seen) if _source_file(value) else ()


@functools.lru_cache(16)
def _parse(source: str) -> ast.Module:
    return ast.parse(source)


def _definitions(code: Any, module: ast.Module) -> list[ast.AST]:
    if inspect.ismodule(code):
        return [module]
    if inspect.isclass(code):
        return [node for node in ast.walk(module) if isinstance(node, ast.ClassDef) and node.name == code.__name__]
    return [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == code.__code__.co_firstlineno
    ]


def _binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name == name
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    return isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and any(
        isinstance(node, ast.Name) and node.id == name for target in targets for node in ast.walk(target)
    )
