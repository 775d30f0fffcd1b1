"""The flat keys that say how bytes become records, and the formats and layers that they belong to."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import ConfigDict, ModelWrapValidatorHandler, field_validator, model_validator

from etl_assets.core.model import Model
from etl_assets.core.names import unknown
from etl_assets.core.registry import Registry, is_built_in
from etl_assets.formats.common_keys import CommonKeys
from etl_assets.formats.content import Format
from etl_assets.formats.layers import Layer
from etl_assets.formats.parts import can_match_several

FORMATS: Registry[Format] = Registry(
    "format",
    Format,
    "etl_assets.formats",
    {
        "csv": "kinds:Csv",
        "fixed": "kinds:Fixed",
        "json": "kinds:Json",
        "jsonl": "kinds:JsonLines",
        "xml": "kinds:Xml",
        "xlsx": "kinds:Xlsx",
        "xls": "kinds:Xls",
        "ods": "kinds:Ods",
        "parquet": "kinds:Parquet",
    },
)
LAYERS: Registry[Layer] = Registry(
    "layer",
    Layer,
    "etl_assets.formats",
    {
        "gzip": "archives:Gzip",
        "zip": "archives:Zip",
        "bzip2": "compressions:Bzip2",
        "xz": "compressions:Xz",
        "pgp": "pgp:Pgp",
        "prepare": "prepare:Prepare",
    },
)

M = TypeVar("M", bound=Model)
Kind = type[Format] | type[Layer]


class Reading(CommonKeys):
    """Takes any key of a format or layer that its files can have. That kind's own model checks and converts it."""

    model_config = ConfigDict(extra="allow")

    format: str | None = None
    """The format of the files, such as `csv`, `fixed` or `json`. By default each file's suffix tells it."""

    if TYPE_CHECKING:

        def __init__(self, **keys: Any) -> None: ...

    @classmethod
    def registries(cls) -> list[Registry[Any]]:
        """Those whose kinds add keys."""
        return [FORMATS, LAYERS]

    @classmethod
    def every_key(cls) -> list[str]:
        kinds = [kind for registry in cls.registries() for kind in registry.classes()]
        return list(dict.fromkeys(key for model in (cls, *kinds) for key in _keys(model)))

    @property
    def file_names(self) -> str:
        """A glob for the names of the files."""
        return "*"

    @cached_property
    def kinds(self) -> list[type[Model]]:
        """The built-in formats and layers that a file can have, and the plug-ins that the declaration names.

        It names one by `format`, by a suffix in `file_names`, or by one of its keys. No other plug-in is used, since
        its version would be missing from the fingerprint.
        """
        named = list(self._by_suffix())
        formats = [FORMATS[self.format]] if self.format else [kind for kind in named if issubclass(kind, Format)]
        layers = [kind for kind in named if issubclass(kind, Layer)]
        kinds = [*self._other_kinds(), *(formats or _built_in(FORMATS)), *_built_in(LAYERS), *layers]
        if left := set(self.model_extra or ()).difference(*map(_keys, kinds)):
            more = [*([] if formats else FORMATS.classes()), *LAYERS.classes()]
            kinds += [kind for kind in more if not left.isdisjoint(_keys(kind))]
        return list(dict.fromkeys(kinds))

    @property
    def has_parts(self) -> bool:
        """Whether several sheets or members can be read as one batch, whose rows then have `_part`."""
        return any(can_match_several(value) for key, value in self if key in ("sheet", "members"))

    @property
    def layers(self) -> list[Layer]:
        return [self.settings(kind) for kind in self.kinds if issubclass(kind, Layer)]

    def settings(self, kind: type[M]) -> M:
        """That kind's model, with those of the stated keys that it has."""
        return kind.model_construct(**self._stated(kind))

    def _other_kinds(self) -> list[type[Model]]:
        """For a subclass that takes the keys of more than formats and layers."""
        return []

    def _stated(self, kind: type[Model]) -> dict[str, Any]:
        keys = self.model_fields_set.intersection(_keys(kind))
        return {key: value for key, value in self if key in keys}

    def _by_suffix(self) -> Iterator[Kind]:
        """From the outermost layer inwards, as far as `file_names` tells."""
        suffixes = re.findall(r"\.[a-z][a-z0-9]*(?=(?:\.[a-z][a-z0-9]*)*$)", self.file_names.lower())
        while suffixes:
            suffix = suffixes.pop()
            found = _with_suffix(suffix, [*_built_in(FORMATS), *_built_in(LAYERS)])
            # With a `format`, a lone suffix such as .dat is no reason to look for plug-ins.
            if not found and (suffixes or not self.format):
                found = _with_suffix(suffix, [*FORMATS.classes(), *LAYERS.classes()])
            yield from found
            if not any(issubclass(kind, Layer) and not kind.names_content for kind in found):
                return

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        if name is not None:
            _ = FORMATS[name]
        return name

    @model_validator(mode="wrap")
    @classmethod
    def _keys_apply(cls, declared: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(declared, cls):
            return declared
        reading = validate(declared)
        if reading.file_names.startswith("${"):  # Its kind is known once the pipeline has filled that in.
            return reading
        others, converted = reading.model_extra or {}, dict[str, Any]()
        for key in sorted(set(others).difference(*map(_keys, reading.kinds))):
            if others[key] is not None or key not in cls.every_key():
                raise ValueError(reading._refusal(key))
        for kind in reading.kinds:
            # Most built-in kinds have no key set, and building their validators would slow every start.
            if not (is_built_in(kind) and others.keys().isdisjoint(_keys(kind))):
                model = kind.model_validate(reading._stated(kind))
                converted |= {key: getattr(model, name) for key, name in _keys(kind).items() if key in others}
        others.update(converted)
        return reading

    def _refusal(self, key: str) -> str:
        for registry in self.registries():
            if owners := [name for name in registry.names() if key in _keys(registry[name])]:
                mine = " or ".join(name for name in registry.names() if registry[name] in self.kinds)
                return (
                    f'"{key}" has no use here: it is for the {registry.noun} {" or ".join(owners)}, '
                    f"and this one is {mine}. Remove the key."
                )
        return unknown("key", key, [key for model in (type(self), *self.kinds) for key in _keys(model)])

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """Another kind's key may hold a password."""
        return (pair for pair in super().__repr_args__() if pair[0] in type(self).model_fields)


def _keys(model: type[Model]) -> dict[str, str]:
    """Each key with the name of its field."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


def _built_in(registry: Registry[M]) -> list[type[M]]:
    return registry.classes(plug_ins=False)


def _with_suffix(suffix: str, kinds: Iterable[Kind]) -> list[Kind]:
    return [kind for kind in kinds if suffix in kind.suffixes]
