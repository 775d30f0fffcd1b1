"""What the models say of themselves: their keys, descriptions, examples and short forms.

Descriptions are docstrings, which are read from the source when the schema or the reference is asked for. pydantic's
`use_attribute_docstrings` would read them at the start of every run.
"""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from etl_assets.core.model import Model
from etl_assets.destinations.contract import Destination
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.sections import Load

_NAME, _VALUE = "<name>", "<value>"


class Key(NamedTuple):
    """One key as a pipeline file has it."""

    name: str
    field: FieldInfo
    description: str


class About(NamedTuple):
    """A model's own docstring. The example is the YAML that follows a line `Example:`."""

    paragraphs: list[str]
    example: str


class ShortForms(NamedTuple):
    alone: str | None
    """The key whose value can stand for the whole mapping, as `columns` does in `lower: email`."""
    pair: tuple[str, str] | None
    """The two keys whose values can be written as one entry, as `column` and `values` are in `replace`."""


class _Extending(Model):
    extends: str = ""
    """The path of [another file to start from](families.md), so that this one says only how it differs. Mappings are
    merged key by key, a list is replaced whole, and `null` removes a key."""


def keys_of(model: type[Model]) -> list[Key]:
    """The keys that a pipeline file can give a model, its own before those that it inherits."""
    names = dict.fromkeys(name for base in model.__mro__ for name in inspect.get_annotations(base))
    fields = [(name, model.model_fields[name]) for name in names if name in model.model_fields]
    keys = [Key(field.alias or name, field, _description(model, name)) for name, field in fields]
    if model is Pipeline:  # The loader takes this key away before the model sees it.
        return keys_of(_Extending) + keys
    if model is Load:  # A file writes the keys of `target` beside the others.
        return keys_of(Destination) + [key for key in keys if key.name != "target"]
    return keys


def about(model: type[Model]) -> About:
    text, _, example = inspect.cleandoc(model.__doc__ or "").partition("\nExample:\n")
    return About([_one_line(part) for part in text.split("\n\n") if part], textwrap.dedent(example))


def short_forms(model: type[Model]) -> ShortForms:
    """The model's short forms. They are found by trying its `expand`, so they are right for a plug-in too."""
    if model is Load:
        return ShortForms("destination", None)
    entry = {_NAME: _VALUE}
    from_entry = _expanded(model, entry)
    alone = _key_with(_VALUE, _expanded(model, _VALUE)) or _key_with(entry, from_entry)
    name, value = _key_with(_NAME, from_entry), _key_with(_VALUE, from_entry)
    return ShortForms(alone, (name, value) if name and value else None)


def without_links(markdown: str) -> str:
    """Remove the links to other pages of the docs, which lead nowhere from an editor's tooltip."""
    return re.sub(r"\[([^\[\]]+)\]\((?!http)[\w-]+\.md[^)]*\)", r"\1", markdown)


def _expanded(model: type[Model], declared: Any) -> dict[str, Any]:
    try:
        expanded = model.expand(declared)
    except Exception:  # It has no such form, and a plug-in may say so with any error.
        return {}
    return expanded if isinstance(expanded, dict) else {}


def _key_with(value: Any, expanded: dict[str, Any]) -> str | None:
    return next((key for key, found in expanded.items() if found in (value, [value])), None)


def _description(model: type[Model], name: str) -> str:
    """A field's docstring. One that is declared again without a docstring keeps that of its base."""
    docstrings = (_field_docstrings(base).get(name) for base in model.__mro__ if issubclass(base, Model))
    return _one_line(model.model_fields[name].description or next(filter(None, docstrings), ""))


@functools.cache
def _field_docstrings(model: type) -> dict[str, str]:
    try:
        source = textwrap.dedent(inspect.getsource(model))
        (definition,) = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
    except (OSError, TypeError, SyntaxError):  # A plug-in may come without its source.
        return {}
    docstrings = {}
    for neighbours in itertools.pairwise(definition.body):
        match neighbours:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[name] = text
    return docstrings


def _one_line(text: str) -> str:
    return " ".join(text.split())
