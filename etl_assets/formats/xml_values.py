"""Spells an XML record as a flat JSON object of dotted paths, from which columns are picked as in JSON."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec
import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.core.names import fold
from etl_assets.formats.contract import Layout
from etl_assets.formats.xml_records import Element, local_name, path_of

Pairs = list[tuple[str, Any]]
_SCHEMA_HINT = "{http://www.w3.org/2001/XMLSchema-instance}"
_STEP = re.compile(r"([^.\[]+)(?:\[([^=\]]+)=([^\]]*)\])?")
"""A name, and perhaps a condition in brackets: a path in that element, and the values that it may have."""
_FLAT = re.compile(rb'<[\w.-]++>(?:\s*+<[\w.-]++>[^<>&"\\\0-\x1f]++</[\w.-]++>)++\s*+</[\w.-]++>\s*+')
"""A record of nothing but elements with a text that JSON spells in the same way."""


def as_json(objects: list[bytes]) -> pl.Series:
    """JSON texts from what `Flattener.json` gave. Flat records are respelled all at once, which is much quicker."""
    texts = pl.Series(objects, dtype=pl.Binary).cast(pl.String)
    at = texts.str.starts_with("<").arg_true()
    flat = texts.gather(at).str.replace(r"^<[^>]+>\s*<", '{"').str.replace(r"</[^>]+>\s*</[^>]+>\s*$", '"}')
    return texts.scatter(at, flat.str.replace_all(r"</[^>]+>\s*<", '","').str.replace_all(">", '":"', literal=True))


class Flattener:
    def __init__(self, layout: Layout, records: str, limits: Limits) -> None:
        headers = [(header, column) for name, column in layout.columns.items() for header in column.headers(name)]
        self._lists = {fold(header) for header, column in headers if column.type == "json"}
        self._keep_empty = {fold(header) for header, column in headers if column.keep_empty}
        from_root = [header for header, _ in headers if header.startswith(f"{records.partition('.')[0]}.")]
        self._inner = [header for header in from_root if header.startswith(f"{records}.")]
        self._outer = [header for header in from_root if header not in self._inner]
        self._unmet: dict[str, tuple[Element, str, int]] = {}
        """By header, where a record found no value: the element around it, the path in that, and the record's line."""
        self._records, self._limits = records, limits
        self._paths: dict[str, dict[str, tuple[str, bool]]] = {}
        """By an element's path and a child's tag: the child's path, and whether a `json` column takes it."""
        self._last: Element = None
        self._around: Pairs = []

    @property
    def outer_paths(self) -> set[str]:
        """Of the elements outside the records in which a column's value lies."""
        paths = (path for header in self._outer for path in paths_to(header))
        return {path for path in paths if not f"{self._records}.".startswith(f"{path}.")}

    def json(self, record: Element, raw: bytes, line: int) -> bytes:
        """One record as JSON. A repeated element gives its key twice, so that a column with two values rejects it."""
        if not (self._lists or self._outer or self._inner) and _FLAT.fullmatch(raw):
            return raw
        pairs: Pairs = []
        self._add(record, "", pairs)
        for header in self._inner:
            pairs += ((header, value) for value in values_at(record, header[len(self._records) + 1 :]))
        if self._outer:
            if self._last is None or record.getprevious() is not self._last:
                self._around = [
                    (header, value) for header in self._outer for value in self._before(record, header, line)
                ]
            self._last = record
            pairs += self._around
        if len(flat := dict(pairs)) == len(pairs):
            return msgspec.json.encode(flat)
        return b"{%b}" % b",".join(msgspec.json.encode({key: value})[1:-1] for key, value in pairs)

    def finish(self) -> None:
        """Raises `Held` if a value came too late for the last records."""
        for header in list(self._unmet):
            self._refuse_late(header)

    def _before(self, record: Element, header: str, line: int) -> list[str]:
        """The values at a path from the root, in the elements that are around the record or come before it in those."""
        inner, around = record, record.getparent()
        while not header.startswith(prefix := f"{path_of(around)}."):
            inner, around = around, around.getparent()
        if header in self._unmet and self._unmet[header][0] is not around:
            self._refuse_late(header)
        path = header.removeprefix(prefix)
        if not any(map(str.strip, values := list(values_at(around, path, inner)))):
            self._unmet.setdefault(header, (around, path, line))
        return values

    def _refuse_late(self, header: str) -> None:
        """Call it once the element around the record has ended."""
        around, path, line = self._unmet.pop(header)
        if any(map(str.strip, values_at(around, path))):
            raise Held(
                f"line {line}: the value at {header} comes after the record, and a column can take only what comes "
                'before it. Have it sent first, or remove the column and check the value under "control" and "totals".',
                for_sender=notices.Notice(
                    f"{notices.element(header)} comes after the records that it belongs to.",
                    "Send the file with that element before its records.",
                ).at(line),
            )

    def _add(self, element: Element, path: str, pairs: Pairs) -> None:
        """The values in an element that is the record, or has children or attributes."""
        prefix = path and f"{path}."
        for name, value in element.items():
            if not name.startswith(_SCHEMA_HINT):
                pairs.append((f"{prefix}@{local_name(name)}", value))
        paths, lists = self._paths.get(path) or self._new_level(path), dict[str, list[Any]]()
        has_text = (text := element.text) and not text.isspace()
        for child in element:
            key, is_list = paths.get(child.tag) or self._new_path(paths, prefix, child.tag)
            if is_list:
                lists.setdefault(key, []).append(self._item(child, key))
            elif len(child) or child.keys() or (self._keep_empty and not child.text):
                self._add(child, key, pairs)
            else:
                pairs.append((key, child.text))
            has_text = has_text or ((tail := child.tail) and not tail.isspace())
        if text is None and self._keep_empty and fold(path) in self._keep_empty and not _is_nil(element):
            text = ""
        if has_text or (path and not len(element)):
            pairs.append((path or local_name(element.tag), _text_in(element) if len(element) else text))
        pairs += lists.items()

    def _item(self, element: Element, path: str) -> Any:
        """One of a `json` column's list: its text, or an object. There, the values of a repeated path are a list."""
        pairs: Pairs = []
        self._add(element, path, pairs)
        values: dict[str, list[Any]] = {}
        for key, value in pairs:
            values.setdefault(key[len(path) + 1 :] or local_name(element.tag), []).append(value)
        item = {key: each if each[1:] else each[0] for key, each in values.items()}
        return item if len(element) or element.keys() else element.text

    def _new_level(self, path: str) -> dict[str, tuple[str, bool]]:
        if path.count(".") >= self._limits.nesting:
            raise self._limits.exceeded("nesting", "the depth of a record")
        return self._paths.setdefault(path, {})

    def _new_path(self, paths: dict[str, tuple[str, bool]], prefix: str, tag: Any) -> tuple[str, bool]:
        key = prefix + local_name(str(tag))  # An entity has no name here, and holds the batch.
        return paths.setdefault(tag, (key, fold(key) in self._lists))


def paths_to(header: str) -> Iterator[str]:
    """The paths of the elements that are needed to find a header's value."""
    steps = _STEP.findall(header)
    for path, (_, inner, _) in zip(accumulate((step[0] for step in steps), "{}.{}".format), steps, strict=True):
        yield from accumulate([path, *filter(None, inner.strip().split("."))], "{}.{}".format)


def _text_in(element: Element) -> str:
    """All the text in an element, without the tags. An empty `br` is a line break, so that no words run together."""
    if not len(element):
        return element.text or ""
    texts = [element.text or ""]
    for child in element:
        texts += _text_in(child) or "\n" * (local_name(str(child.tag)).lower() == "br"), child.tail or ""
    return "".join(texts)


def _is_nil(element: Element) -> bool:
    return element.get(f"{_SCHEMA_HINT}nil") in ("true", "1")


def values_at(element: Element, path: str, before: Element = None) -> Iterator[str]:
    """The texts at a path in an element. With `before`, only of the children that come before that one."""
    if not (step := _STEP.match(path)):
        if not _is_nil(element):
            yield _text_in(element)
        return
    name, inner, allowed = step.groups()
    if name.startswith("@"):
        yield from (value for key, value in element.items() if local_name(key) == name[1:])
        return
    tag = f"{{*}}{name}"
    for child in element.iterchildren(tag) if before is None else before.itersiblings(tag, preceding=True):
        if not inner or {*map(str.strip, values_at(child, inner.strip()))} & {*map(str.strip, allowed.split("|"))}:
            yield from values_at(child, path[step.end() + 1 :])
