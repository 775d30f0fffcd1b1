"""Reads a pipeline file's YAML without letting YAML type its scalars."""

from pathlib import Path
from typing import Any, Self

import yaml

from etl_assets.core.errors import PipelineError

QUESTION = "???"
_MOST_VALUES = 1_000_000


class YamlText(str):
    """A key or a value of a pipeline file, with the file and line that it stands on."""

    place: str
    left_blank = False
    """It is a key with no value at all, not even `null`."""

    @classmethod
    def at(cls, place: str, text: str) -> Self:
        written = cls(text)
        written.place = place
        return written


def read(file: Path, label: str = "") -> dict[str, Any]:
    """A file's keys. `label` goes before each place in it, where the file is not the one that the user named."""
    try:
        declared = parse(file.read_text(encoding="utf-8-sig"), label)
    except (OSError, UnicodeDecodeError) as error:
        raise PipelineError(
            f"{label}cannot be read as a pipeline file ({error}). It must be YAML, saved as UTF-8."
        ) from None
    if not isinstance(declared, dict):
        raise PipelineError(
            f'{label}not a pipeline file, which has the keys extract, validate and load. Try "etl init SAMPLE".'
        )
    return declared


def parse(text: str, label: str = "") -> Any:
    """Parse YAML. Every scalar is a `YamlText`, but a key's bare `null`, `~` or missing value is None."""
    try:
        root = yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return _Reader(label).read(root) if root else None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise PipelineError(
            f"{label}{place}not valid YAML ({getattr(error, 'problem', 'unreadable')}). Check the indentation, "
            'and put single quotes around a value that starts with a symbol, or holds ": ", a backslash or a brace.'
        ) from None
    except RecursionError:
        raise PipelineError(f"{label}an alias refers to itself.") from None


class _Reader:
    def __init__(self, label: str) -> None:
        self._label = label
        self._values = 0

    def read(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise PipelineError(
                f"{self._label}the file holds more than {_MOST_VALUES:,} values. Move its tables to inputs."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item) for item in node.value]
        return YamlText.at(self._place(node), node.value)

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a name. If this is a path that starts with {, put it in quotes.")
            if key.value in own:
                raise self._error(key, f'the key "{key.value}" stands twice. Remove one.')
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged |= self.read(value)
            else:
                bare_null = isinstance(value, yaml.ScalarNode) and not value.style and value.value in ("", "null", "~")
                name = YamlText.at(self._place(key), key.value)
                name.left_blank = bare_null and not value.value
                own[name] = None if bare_null else self.read(value)
        return merged | own

    def _place(self, node: yaml.Node) -> str:
        return f"{self._label}line {node.start_mark.line + 1}: "

    def _error(self, node: yaml.Node, message: str) -> PipelineError:
        return PipelineError(self._place(node) + message)
