"""Finds the statements of the user's own files that a function or class depends on."""

import ast
import functools
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any


def source_file(code: Any) -> str | None:
    """The user's own file that defines it. Installed code is known by its name alone."""
    module = code if inspect.ismodule(code) else sys.modules.get(getattr(code, "__module__", None) or "")
    path = code.__code__.co_filename if inspect.isfunction(code) else getattr(module, "__file__", None)
    installed = getattr(module, "__name__", "").partition(".")[0] in (*sys.stdlib_module_names, "etl_assets")
    return path if path and path.endswith(".py") and not installed and "-packages" not in path else None


class CodeDependencies:
    """Yields the source that a user's function or class depends on, by following the names in it.

    `words` spells out an object of the user's that a name turns out to be.
    """

    def __init__(self, words: Callable[[Any], Iterator[str]]) -> None:
        self._words = words
        self._followed: set[tuple[str, str]] = set()

    def of(self, code: Any) -> Iterator[str]:
        """Its statements, then those of everything that they name."""
        if path := source_file(code):
            namespace = getattr(code, "__globals__", None) or vars(inspect.getmodule(code) or code)
            yield from self._from(_definitions(code, _tree(path)), path, namespace)

    def _from(self, statements: list[ast.AST], path: str, namespace: Mapping[str, Any]) -> Iterator[str]:
        body, named = _tree(path).body, set[str]()
        for statement in statements:
            yield ast.unparse(statement)
            names = dict.fromkeys(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
            for name in [name for name in names if name not in named]:
                named.add(name)
                bound = [other for other in body if self.binds(other, name)]
                statements += [other for other in bound if other not in statements]
                if not bound and (callable(value := namespace.get(name)) or inspect.ismodule(value)):
                    yield from self._words(value) if source_file(value) else ()
                yield from self.imported(name, path)

    def binds(self, statement: ast.stmt, name: str) -> bool:
        """Whether a statement at the top of a module gives the name its value, or changes that."""
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return statement.name == name
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            return False
        if isinstance(statement, ast.Expr):  # Such as RATES.update(...).
            return isinstance(statement.value, ast.Call) and ast.unparse(statement.value.func).startswith(f"{name}.")
        inner = (node for node in ast.walk(statement) if isinstance(node, ast.stmt) and node is not statement)
        return assigns(statement, name) or any(self.binds(node, name) for node in inner)

    def imported(self, name: str, path: str) -> Iterator[str]:
        """What stands behind a name that the file imports from another of the user's, also inside a function."""
        for module, level, member in _imports(_tree(path), name):
            other = _module_file(module, level, path)
            if other and (other, member) not in self._followed:
                self._followed.add((other, member))
                body = _tree(other).body
                yield from self._from([each for each in body if not member or self.binds(each, member)], other, {})
                aliases = (alias for node in _import_statements(_tree(other)) for alias in node.names)
                for passed_on in [member] if member else [alias.asname or alias.name for alias in aliases]:
                    yield from self.imported(passed_on, other)


def assigns(statement: ast.stmt, name: str) -> bool:
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    return isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and any(
        isinstance(node, ast.Name) and node.id == name for target in targets for node in ast.walk(target)
    )


def _tree(path: str) -> ast.Module:
    linecache.checkcache(path)
    return _parse("".join(linecache.getlines(path)))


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


@functools.lru_cache(16)
def _import_statements(module: ast.Module) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(module) if isinstance(node, ast.Import | ast.ImportFrom)]


def _imports(module: ast.Module, name: str) -> Iterator[tuple[str, int, str]]:
    """Where the name may come from: a module, how many dots precede it, and its member, or none for all of it."""
    for node in _import_statements(module):
        for alias in node.names:
            if (alias.asname or alias.name.partition(".")[0]) not in (name, "*"):
                continue
            if isinstance(node, ast.Import):
                yield alias.name, 0, ""
            else:
                member = name if alias.name == "*" else alias.name
                yield node.module or "", node.level, member
                yield f"{node.module or ''}.{member}", node.level, ""


def _module_file(module: str, level: int, importer: str) -> str | None:
    beside = Path(importer).parents[max(level - 1, 0)].joinpath(*module.split("."))
    files = (beside.with_name(f"{beside.name}.py"), beside / "__init__.py")
    loaded = None if level else sys.modules.get(module)
    return next((str(file) for file in files if file.is_file()), source_file(loaded) if loaded else None)
