"""Puts a key's type and its default into the plain words of the reference."""

import datetime as dt
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ByteSize, SecretStr
from pydantic.fields import FieldInfo

from etl_assets.columns.expression import Expression
from etl_assets.columns.scalars import Spelled, Zone
from etl_assets.steps.base import Step

_ALIASES: list[tuple[Any, str]] = [
    (Expression, "[expression](expressions.md)"),
    (Spelled, "value"),
    (Zone, "time zone"),
]
_TYPES: dict[Any, str] = {
    str: "text",
    SecretStr: "text",
    Step: "[step](#steps)",
    bool: "`true` or `false`",
    int: "whole number",
    float: "number",
    Decimal: "number",
    Path: "path",
    ByteSize: "size",
    dt.timedelta: "length of time",
    Callable: "`module:name`",
}


def type_in_words(field: FieldInfo, links: Mapping[Any, str]) -> str:
    """A key's type, such as "list of texts". `links` has the link to each model's section."""
    return _words(field.rebuild_annotation(), links)


def default_in_words(field: FieldInfo) -> str:
    """A key's default as a file would write it. Empty if the key is just absent by default."""
    match field.default:
        case bool(flag) | (bool(flag),):
            return str(flag).lower()
        case ByteSize() as size:
            return size.human_readable().replace(".0", "")
        case dt.timedelta() as time:
            return f"{time.total_seconds():g}s"
        case str() | int() | float() | Decimal() | Path():
            return str(field.default)
    return ""


def in_prose(words: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _words(annotation: Any, links: Mapping[Any, str]) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        named = (words for alias, words in _ALIASES if all(mark in parts for mark in get_args(alias)))
        return next(named, None) or _words(parts[0], links)
    if origin in (Union, UnionType):
        return ", or ".join(_words(part, links) for part in parts if part is not NoneType)
    if origin is Literal:
        return in_prose([f"`{choice}`" for choice in parts], "or")
    if origin in (tuple, list, dict) and parts:
        whole, item = ("mapping of names", parts[1]) if origin is dict else ("list", parts[0])
        if item in links:
            return f"{whole}, each with {_words(item, links)}"
        return f"{whole} {'to' if origin is dict else 'of'} {_plural(_words(item, links))}"
    if annotation in links:
        return f"the keys under {links[annotation]}"
    return _TYPES.get(origin or annotation, "value")


def _plural(words: str) -> str:
    if words.startswith("list of"):
        return words.replace("list", "lists", 1)
    if words.startswith("["):
        return words.replace("]", "s]", 1)
    return f"{words}s" if words[-1].isalpha() else words
