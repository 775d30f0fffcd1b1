"""Gives the envelope of an XML answer as JSON, in which the signs of further pages are sought."""

from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw

from etl_assets.formats.content import Content
from etl_assets.formats.kinds import Xml
from etl_assets.formats.text import utf8_blocks
from etl_assets.formats.xml_files import with_encoding
from etl_assets.formats.xml_records import Element, Records, declaration_first, local_name, path_of
from etl_assets.sources.http_envelope import word_of

_MOST_KEYS = 1_000
_MAY_BE_MONEY = ("total", "totalsize")


def count_and_envelope(content: Content[Any], xml: Xml) -> tuple[int, Raw]:
    """The number of records, and the values outside them. Raises `Held` for XML that cannot be read."""
    content = replace(content, reading=xml)
    content.reading, envelope = with_encoding(content), _Envelope(xml.records or "")
    records = Records(xml.records or "", (), set(), xml.limits, envelope.take)
    count = sum(1 for block in chain(declaration_first(utf8_blocks(content)), [b""]) for _ in records.feed(block))
    return count, Raw(msgspec.json.encode(envelope.values))


class _Envelope:
    """The elements around the records make its top level together. Any other is a text, or a group of its own."""

    def __init__(self, records: str) -> None:
        self._records = f"{records}."
        self.values: dict[str, Any] = {}

    def take(self, leaving: Element) -> None:
        for element in leaving.iter():
            names = path_of(element).split(".")
            outer = [name for at, name in enumerate(names, 1) if not self._is_around(names[:at])]
            if element.get("rel") == "next":  # Atom and OData.
                self._put(["next"], "link")
            elif outer and (text := (element.text or "").strip()):
                self._put(outer, text)
            else:
                for key, value in element.attrib.items():
                    self._put([*outer, local_name(key)], value)

    def _is_around(self, names: list[str]) -> bool:
        return self._records.startswith(".".join(names) + ".")

    def _put(self, path: list[str], text: str) -> None:
        group = self.values
        for name in path[:-1]:
            group = group.setdefault(name, {}) if len(group) < _MOST_KEYS else {}
            if not isinstance(group, dict):
                return
        if len(group) < _MOST_KEYS and word_of(path[-1]) not in _MAY_BE_MONEY:
            group[path[-1]] = text
