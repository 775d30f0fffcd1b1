"""Reads a pipeline file's YAML without letting YAML type its scalars, and fills in the environment."""

import os
import re
from typing import Any

import yaml

from etl_assets.core.errors import PipelineError
from etl_assets.core.secrets import SECRET_NAME, remember

QUESTION = "???"
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_MOST_VALUES = 1_000_000


def parse(text: str) -> Any:
    """Every scalar is text, but for a key's bare `null`, `~` or missing value."""
    try:
        root = yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return _Reader().read(root) if root else None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise PipelineError(
            f"{place}not valid YAML ({getattr(error, 'problem', 'unreadable')}). Check the indentation, "
            'and put single quotes around a value that starts with a symbol, or holds ": ", a backslash or a brace.'
        ) from None
    except RecursionError:
        raise PipelineError("an alias refers to itself.") from None


class _Reader:
    def __init__(self) -> None:
        self._values = 0

    def read(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise PipelineError(f"the file holds more than {_MOST_VALUES:,} values. Move its tables to inputs.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item) for item in node.value]
        if node.value.startswith(QUESTION):
            raise _error(node, f"answer this question first: {node.value.removeprefix(QUESTION).strip()}")
        return _VARIABLE.sub(lambda found: _variable(found, node), node.value)

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, "a key must be a name. If this is a path that starts with {, put it in quotes.")
            if key.value in own:
                raise _error(key, f'the key "{key.value}" stands twice. Remove one.')
            if key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged |= self.read(value)
            else:
                bare_null = isinstance(value, yaml.ScalarNode) and not value.style and value.value in ("", "null", "~")
                own[key.value] = None if bare_null else self.read(value)
        return merged | own


def _variable(found: re.Match[str], node: yaml.Node) -> str:
    escaped, name, default = found.groups()
    if escaped:
        return found[0][1:]
    value = os.environ.get(name) or default
    if value is None:
        raise _error(node, f"the variable {name} is not set. Set it, or give a default as in ${{{name}:-value}}.")
    if SECRET_NAME.search(name):
        remember(value)
    return value


def _error(node: yaml.Node, message: str) -> PipelineError:
    return PipelineError(f"line {node.start_mark.line + 1}: {message}")
