"""Finds steps, formats, layers, sources and destinations by name, among the built-in ones and installed plug-ins."""

import functools
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from etl_assets.core.names import unknown

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

T = TypeVar("T")
_GROUP = "etl_assets."


class Registry(Generic[T]):
    """The subclasses of `base` that a pipeline can name. Plug-ins add to it in the entry point group of its `noun`.

    A class is imported when it is asked for, and entry points are scanned only for a name that is not built in. So a
    plug-in cannot replace a built-in kind.
    """

    def __init__(self, noun: str, base: type, package: str, built_in: Mapping[str, str]) -> None:
        self.noun, self._base = noun, base
        self.built_in = {name: f"{package}.{path}" for name, path in built_in.items()}

    def __getitem__(self, name: str) -> type[T]:
        if found := self.get(name):
            return found
        raise ValueError(unknown(self.noun, name, self.names()))

    def get(self, name: str) -> type[T] | None:
        if name in self.built_in:
            found: type[T] = pkgutil.resolve_name(self.built_in[name])
            return found
        entries = [entry for entry in self._entries() if entry.name == name]
        if len(entries) > 1:
            packages = " and ".join(sorted(map(_package, entries)))
            raise ValueError(f'{packages} each add the {self.noun} "{name}". Uninstall all but one.')
        return self._load(entries[0]) if entries else None

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.built_in, *sorted(entry.name for entry in self._entries())]))

    def classes(self, *, plug_ins: bool = True) -> list[type[T]]:
        return list(dict.fromkeys(self[name] for name in (self.names() if plug_ins else self.built_in)))

    def name_of(self, kind: type) -> str | None:
        """The first name under which this very class is registered."""
        for name, path in self.built_in.items():
            if path.endswith(f":{kind.__name__}") and self[name] is kind:
                return name
        return next((entry.name for entry in _entries_for(kind)), None)

    def _entries(self) -> "EntryPoints":
        return _installed().select(group=f"{_GROUP}{self.noun}s")

    def _load(self, entry: "EntryPoint") -> type[T]:
        what = f'the {self.noun} "{entry.name}" of {_package(entry)}'
        try:
            found = entry.load()
        except Exception as error:
            raise ValueError(f"cannot load {what} ({type(error).__name__}: {error}).") from None
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise ValueError(f"{what} is not a subclass of etl_assets.plugins.{self._base.__name__}.")
        return cast("type[T]", found)


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "etl_assets"


def plug_in_of(kind: type) -> str | None:
    """The name and version of the package that registers this class."""
    return next(map(_package, _entries_for(kind)), None)


def _entries_for(kind: type) -> list["EntryPoint"]:
    """The entry points that register this class. Only those of its own package are imported to find out."""
    if is_built_in(kind):
        return []
    top = kind.__module__.partition(".")[0]
    near = (entry for entry in _installed() if entry.attr and entry.attr.rpartition(".")[2] == kind.__name__)
    return [entry for entry in near if entry.module.partition(".")[0] == top and entry.load() is kind]


def _package(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


@functools.cache
def _installed() -> "EntryPoints":
    from importlib.metadata import EntryPoints, entry_points

    found = entry_points()
    groups = sorted(group for group in found.groups if group.startswith(_GROUP))
    return EntryPoints(entry for group in groups for entry in found.select(group=group))
