"""The grammar of JSON: checks texts, and cuts objects and lists into their parts without converting a value."""

import re

import polars as pl

from etl_assets.columns.attempts import where
from etl_assets.core.limits import Limits

SPACE = " \t\r\n"
_WS = r"[ \t\r\n]*"
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_COLON = re.compile(rb"\s*:")
_SHALLOW = 12
"""Patterns follow values to this depth. Deeper ones are rare, and are walked in Python."""

_HEX = "[0-9a-fA-F]"
_ESCAPE = rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cefA-CEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}))'
_FLAT_STRING = rf'"(?:(?:[^"\\\x00-\x1f]|{_ESCAPE})*(?:[^", \\\x00-\x1f]|{_ESCAPE}))? *"'
"""A valid string that does not end in a comma, and so cannot pass for the gap between two members."""
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_EDGE = r'(?:[^",\s\\\x00-\x1f]|\\["\\/])'
_TIDY_STRING = rf'"(?:{_EDGE}(?:(?:[^"\\\x00-\x1f]|{_ESCAPE})*{_EDGE})?)?"'
"""A flat string that trimming would not change."""
_FLAT_MEMBER, _TIDY_MEMBER = (
    rf"{text}: ?(?:{text}|{_NUMBER}|true|false|null|NaN)" for text in (_FLAT_STRING, _TIDY_STRING)
)


def value_pattern(limits: Limits) -> str:
    """One value, if it is valid and shallow."""
    nested = ""
    for _ in range(min(_SHALLOW, limits.nesting)):
        nested = rf'|[\[{{](?:[^"\[\]{{}}]|{STRING}{nested})*[\]}}]'
    return rf'(?:{STRING}|[^"\[\]{{}},: \t\r\n]+{nested})'


def value_end(data: bytes, start: int, limits: Limits, *, is_record: bool = False) -> int | None:
    """Where the value at `start` ends, or None if `data` ends first."""
    if data[start : start + 1] not in b'"[{':
        return found.start() if (found := re.compile(rb"[,\]}\s]").search(data, start)) else None
    depth, keys, has_columns = 0, 0, is_record and data.startswith(b"{", start)
    for token in re.compile(rf'{STRING}|[\[\]{{}}"]'.encode(), re.DOTALL).finditer(data, start):
        if token[0] == b'"':
            break
        depth += (token[0] in b"[{") - (token[0] in b"]}")
        if depth > limits.nesting:
            raise limits.exceeded("nesting", "a record's nesting")
        keys += has_columns and depth == 1 and _COLON.match(data, token.end()) is not None
        if keys > limits.columns:
            raise limits.exceeded("columns", "the number of keys")
        if depth == 0:
            return token.end()
    return None


def flat_members(texts: pl.Series) -> tuple[pl.Series, bool]:
    """The members of the valid objects without nested values; null for other texts. And whether all are trimmed.

    A member is `key":value`, without its first quote. Such objects need no parser: the gap that the first of them has
    between two members occurs nowhere else.
    """
    first = texts.head(20).str.extract(rf'^\{{{_WS}{_FLAT_MEMBER}(,{_WS})"').drop_nulls()
    gap = first[0] if len(first) else ","

    def made_of(member: str, objects: pl.Series) -> pl.Series:
        return objects.str.contains(rf"^\{{{_WS}{member}(?:{gap}{member})*{_WS}\}}$")

    flat = made_of(_TIDY_MEMBER, texts)
    if not (trimmed := flat.all()):
        flat = flat.scatter((~flat).arg_true(), made_of(_FLAT_MEMBER, texts.filter(~flat)))
    body = where(flat, texts).str.strip_chars("{}" + SPACE).str.strip_prefix('"')
    return body.str.split(f'{gap}"'), trimmed


def members(objects: pl.Series, limits: Limits) -> pl.Series:
    """The members of valid objects, in the form that `flat_members` gives."""
    found = _parts(objects, f"{STRING}{_WS}:{_WS}", limits)
    return found.list.eval(pl.element().str.strip_prefix('"'))


def elements(lists: pl.Series, limits: Limits) -> pl.Series:
    """The elements of valid lists."""
    return _parts(lists, "", limits)


def _parts(texts: pl.Series, key: str, limits: Limits) -> pl.Series:
    value = value_pattern(limits)
    shallow = texts.str.contains(f"^{value}$")
    inside = texts.str.slice(1).str.head(-1)
    found = inside.set(~shallow, None).str.extract_all(key + value)
    if shallow.all():
        return found
    walked = [
        None if easy or text is None else _walk(text.encode(), key, limits)
        for text, easy in zip(texts, shallow, strict=True)
    ]
    return found.zip_with(shallow, pl.Series(walked, dtype=pl.List(pl.String)))


def _walk(data: bytes, key: str, limits: Limits) -> list[str]:
    value_end(data, 0, limits)
    parts, at = [], 1
    before = re.compile(rf"[\s,]*+(?![\]}}])({key})".encode())
    while found := before.match(data, at):
        at = value_end(data, found.end(), limits) or len(data)
        parts.append(data[found.start(1) : at].decode())
    return parts


def checked(texts: pl.Series, limits: Limits) -> pl.Series:
    """Each text if it is valid JSON, else null. Python writes NaN and Infinity: those become null and text."""
    import msgspec

    decode = msgspec.json.Decoder(msgspec.Raw).decode

    def valid(text: str) -> bool:
        try:
            decode(text)
        except msgspec.DecodeError:
            return False
        except RecursionError:
            raise limits.exceeded("nesting", "a record's nesting") from None
        return True

    def repaired(text: str) -> str | None:
        text = re.sub(rf'({STRING}|".*)|-?Infinity', lambda token: token[1] or f'"{token[0]}"', text)
        return text if valid(without_nan(text)) else None

    return pl.Series([text if valid(text) else repaired(text) for text in texts.to_list()], dtype=pl.String)


def without_nan(text: str) -> str:
    return re.sub(rf'({STRING}|".*)|NaN', lambda token: token[1] or "null", text) if "NaN" in text else text
