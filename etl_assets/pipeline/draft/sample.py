"""Reads a sample without a declaration, settling the keys of `extract` on the way."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from etl_assets import formats
from etl_assets.columns.column import Column
from etl_assets.core.dtypes import JSON
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.content import opened
from etl_assets.formats.contract import Chunk, FileInfo, Format, Layout, Reading, Unsettled
from etl_assets.formats.reader import CHUNK_BYTES

_COMMON_ENCODINGS = "utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 cp1253 cp1255 cp1256 cp932 cp949 gb18030 big5"
_TOTAL = re.compile(r'[\s",;|]*(?:(?:grand )?totals?|sum)\b[^,;|\t]{0,12}(?:$|[,;|\t])', re.IGNORECASE)


@dataclass
class Sample:
    path: Path
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    """The keys that could have another value than the one in `settings`."""
    headers: list[str] = field(default_factory=list)
    nested: set[str] = field(default_factory=set)
    rows: int = 0
    faults: int = 0

    @property
    def format(self) -> Format:
        with opened(self.path, self.path.name, Reading(), None, CHUNK_BYTES) as content:
            return content.format

    def chunks(self, layout: Layout) -> Iterator[Chunk]:
        return formats.read(self.path, self.path.name, Reading.model_validate(self.settings), layout, FileInfo())

    def explore(self) -> None:
        """Learn the headers. Each refusal that a key can settle is settled, once."""
        while True:
            try:
                return self._explore()
            except Unsettled as unsettled:
                if unsettled.key in self.settings or not (found := list(unsettled.choices) or self._encoding()):
                    raise
                self.settings[unsettled.key] = found[0]
                if len(found) > 1:
                    self.choices[unsettled.key] = found

    def _explore(self) -> None:
        headers: dict[str, None] = {}
        self.rows = self.faults = 0
        last = ""
        for chunk in self.chunks(Layout({}, keep_others=True)):
            headers |= dict.fromkeys(chunk.rows.columns[1:])
            self.nested.update(column.name for column in chunk.rows if _is_nested(column))
            self.rows += chunk.rows.height
            self.faults += chunk.faults.height
            ends = [*zip(chunk.rows[LINE].tail(1), chunk.records(chunk.rows[LINE].tail(1)), strict=True)]
            last = max([*ends, *chunk.faults.select("line", "record").tail(1).rows()], default=(0, last))[1]
        self.headers = list(headers)
        if _TOTAL.match(last) and self.rows > 1 and "skip_footer" not in self.settings:
            self.settings["skip_footer"] = 1
            self._explore()

    def _encoding(self) -> list[str]:
        from charset_normalizer import from_bytes

        with opened(self.path, self.path.name, Reading(), None, CHUNK_BYTES) as content:
            best = from_bytes(b"".join(content.blocks()), cp_isolation=_COMMON_ENCODINGS.split()).best()
        return [best.encoding.replace("_", "-")] if best else []

    def can_declare(self, headers: list[str]) -> bool:
        """A column without a header, or with one that another has too, cannot be declared."""
        with suppress(Held):
            return next(self.chunks(_as_text(headers))) is not None
        return False

    def values(self, headers: list[str]) -> dict[str, pl.Series]:
        """Each column's distinct values."""
        parts: dict[str, list[pl.Series]] = {header: [] for header in headers}
        for chunk in self.chunks(_as_text(headers)):
            for header, column in zip(headers, chunk.rows.drop(LINE), strict=True):
                parts[header].append(column.str.strip_chars().drop_nulls().unique(maintain_order=True))
        distinct = {header: pl.concat(found).unique(maintain_order=True) for header, found in parts.items()}
        return {header: values.filter(values != "") for header, values in distinct.items()}


def _as_text(headers: list[str]) -> Layout:
    return Layout({str(at): Column(header=header) for at, header in enumerate(headers)})


def _is_nested(column: pl.Series) -> bool:
    if column.dtype == JSON:
        return (column.bin.starts_with(b"{") | column.bin.starts_with(b"[")).any()
    return column.dtype.is_nested()
