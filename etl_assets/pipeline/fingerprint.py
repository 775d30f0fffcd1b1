"""Fingerprints a declaration: a change to it or to its functions counts, and a comment or a password does not."""

import functools
import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel, SecretStr

from etl_assets.core.model import Model
from etl_assets.core.registry import is_built_in, plug_in_of
from etl_assets.core.secrets import is_secret_header, mask_urls
from etl_assets.formats.reading import Reading
from etl_assets.pipeline.user_code import CodeDependencies, source_file
from etl_assets.steps.base import Step

NO_CHANGE = ("token", "passphrase", "options", "limits", "timeout", "attempts", "retries", "concurrency", "rate")
"""Keys that decide whether and how fast an answer comes, and not what it is."""
_ADDRESSES = ("source", "destination", "url")


def fingerprint(part: object) -> str:
    return Fingerprint().of(part)


def stated_keys(model: BaseModel) -> set[str]:
    """The keys that were set and can change a row. Those that are only shown, such as a description, are left out."""
    keys = model.model_fields_set.difference(model.only_shown if isinstance(model, Model) else ())
    return keys - {key for key in keys if _only_shows(getattr(model, key))}


def _only_shows(part: object) -> bool:
    return isinstance(part, Model) and bool(part.model_fields_set) and part.model_fields_set <= part.only_shown


class Fingerprint:
    """Spells out an object as words, and hashes those. A registered class is known by its name in the registry."""

    dependencies = CodeDependencies

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def of(self, part: object) -> str:
        return hashlib.sha256("\0".join(self.words(part)).encode(errors="backslashreplace")).hexdigest()[:16]

    def words(self, part: Any) -> Iterator[str]:
        if isinstance(part, BaseModel):
            yield from self.words(self.spelled(part))
        elif isinstance(part, str | SecretStr):
            yield self.text(str(part))
        elif isinstance(part, Mapping | list | tuple):
            yield f"({len(part)}"
            for item in part.items() if isinstance(part, Mapping) else part:
                yield from self.words(item)
        elif isinstance(part, set | frozenset):
            yield from sorted(type(self)().of(item) for item in part)
        elif id(part) not in self._seen or not hasattr(part, "__dict__"):
            self._seen.add(id(part))
            yield from self._object_words(part)

    def spelled(self, model: BaseModel) -> object:
        """What a model adds to a fingerprint.

        Only keys that were set count, so a release that adds a key makes no batch stale.
        """
        kind = type(model)
        kinds = model.kinds if isinstance(model, Reading) else [kind]
        keys = stated_keys(model) - set(NO_CHANGE).difference(*map(_own_keys, kinds))
        stated = sorted((key, without_secrets(key, value)) for key, value in model if key in keys)
        given = {key: value for key, value in stated if value or key != "headers"}
        plug_ins = sorted({package for package in map(plug_in_of, kinds) if package})
        code = plug_ins or (kind if source_file(kind) else None)
        return model.name if isinstance(model, Step) else "", code, given

    def text(self, text: str) -> str:
        return text

    def _object_words(self, part: Any) -> Iterator[str]:
        if isinstance(part, functools.partial):
            yield from self.words((part.func, part.args, part.keywords))
        elif inspect.ismethod(part):
            yield from self.words((part.__func__, part.__self__))
        elif inspect.isroutine(part) or inspect.isclass(part) or inspect.ismodule(part):
            yield getattr(part, "__qualname__", getattr(part, "__name__", ""))
            for cell in getattr(part, "__closure__", None) or ():
                yield from self.words(cell.cell_contents)
            yield from self.dependencies(self.words).of(part)
        elif hasattr(part, "__wrapped__"):
            yield from self.words(part.__wrapped__)
        elif hasattr(part, "__dict__") and (is_dataclass(part) or source_file(type(part))):
            yield from self.words((type(part), {key: value for key, value in vars(part).items() if key[0] != "_"}))
        else:
            yield re.sub(r" at 0x[0-9a-f]+", "", repr(part))


def _own_keys(kind: type) -> list[str]:
    """The keys that a plug-in or a user declared.

    They always count, since `rate` or `options` may mean anything there.
    """
    return [key for base in kind.__mro__ if not is_built_in(base) for key in inspect.get_annotations(base)]


def without_secrets(key: str, value: Any) -> Any:
    """A key's value without its passwords and secret headers, so that a new password is no change."""
    if key in _ADDRESSES and isinstance(value, str):
        return mask_urls(value)
    if key == "headers" and isinstance(value, Mapping):
        plain = (name for name in value if not is_secret_header(name))
        return {name.lower(): _revealed(value[name]) for name in sorted(plain)}
    return value


def _revealed(value: Any) -> Any:
    return value.get_secret_value() if isinstance(value, SecretStr) else value
