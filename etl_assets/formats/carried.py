"""The column key `from`: values that a record takes from its file's name, or from a control row above it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import PurePosixPath

import polars as pl

from etl_assets.columns.column import NUMBERS, Column
from etl_assets.columns.matching_text import text_found_by
from etl_assets.core import notices
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, PART, unknown
from etl_assets.formats.common_keys import CommonKeys
from etl_assets.formats.contract import Chunk, Layout
from etl_assets.formats.control import as_written
from etl_assets.formats.headers import free_name
from etl_assets.formats.reading import Reading

FILE = "_file"
_SPELLING_KEYS = ("format", "from_year", "implied_point", "unit", "minus", "plus")


def check_sources(columns: Mapping[str, Column], reading: Reading) -> None:
    """Raises ValueError for a `from` that names nothing, or that would read a control row's value in a second way."""
    groups = re.compile(reading.file_name or "").groupindex
    sources = (
        dict.fromkeys([FILE, PART, *(f"file_name.{group}" for group in groups)], Column()) | reading.control_columns
    )
    for name, column in columns.items():
        if column.from_ is None:
            continue
        if column.from_ == PART and not reading.has_parts:
            raise ValueError(f'{name}: there is no {PART}, since neither "sheet" nor "members" is a glob or a list.')
        if (source := sources.get(column.from_)) is None:
            raise ValueError(f'{name}: "from" names an {unknown("value", column.from_, sources)}')
        row = reading.control.get(column.from_.partition(".")[0])
        if row and row.element and f"{dict(reading).get('records')}.".startswith(f"{row.element}."):
            raise ValueError(f'{name}: that element ends below its records. Give "header" the path from the root.')
        if source.type != "text" and _spelling(column) not in ({}, _spelling(source)):
            raise ValueError(
                f'{name}: {column.from_} is read as a {source.type} already. Remove "{min(_spelling(column))}".'
            )


def _spelling(column: Column) -> dict[str, object]:
    return {key: value for key in _SPELLING_KEYS if (value := getattr(column, key))}


def values_in_name(name: str, pattern: str | None) -> dict[str, str | None]:
    """What `from` can take out of a file's name. Its folders, and then other letter case, are tried if need be."""
    tries = product((re.NOFLAG, re.IGNORECASE), (PurePosixPath(name).name, name))
    found = next(filter(None, (re.search(pattern or "", text, flags) for flags, text in tries)), None)
    if not found:
        raise Held(
            'the name does not match "file_name" under extract. Rename the file, or widen the pattern.',
            for_sender=notices.other_name(text_found_by(pattern or "")),
        )
    return {FILE: name} | {f"file_name.{group}": text for group, text in found.groupdict().items()}


def with_carried(
    chunks: Iterable[Chunk], layout: Layout, constants: Mapping[str, str | None], reading: CommonKeys
) -> Iterator[Chunk]:
    """Adds the columns that have `from` to chunks that were read without them."""
    sources = {
        name: _Carried(column, layout.decimal_mark, constants, reading)
        for name, column in layout.columns.items()
        if column.from_
    }
    for chunk in chunks:
        if sources:
            rows = chunk.rows.rename(
                {name: free_name(name, {*layout.columns, *chunk.rows.columns}) for name in sources}, strict=False
            )
            rows = rows.with_columns(source.texts(chunk).alias(name) for name, source in sources.items())
            chunk = replace(chunk, rows=rows[list(dict.fromkeys([LINE, *layout.columns, *rows.columns]))])
        if sources and chunk.faults.height:
            carried = [source.at(chunk.faults["line"]).alias(name) for name, source in sources.items()]
            chunk = replace(chunk, carried=pl.DataFrame(carried))
        yield chunk
    for name, source in sources.items():
        if source.came_too_late:
            raise Held(
                f'the column "{name}" is from the nearest "{source.control}" row above each record, '
                'but that row stands below them all. Correct its "from", or the row\'s "matches".',
                for_sender=notices.Notice(
                    f"The {notices.of_control_row(source.control or '')} stands below the records, "
                    "and we expect it above them.",
                    notices.AS_AGREED,
                ),
            )


class _Carried:
    """One column's text, as it changes down the file. A value from the name stands above the first line."""

    def __init__(self, column: Column, mark: str, constants: Mapping[str, str | None], reading: CommonKeys) -> None:
        source = column.from_ or ""
        self._column, self._mark, self._source = column, mark, reading.control_columns.get(source, Column())
        self.control, _, self._name = ("", "", "") if source in constants else source.partition(".")
        self._above = pl.DataFrame({LINE: [0], "text": pl.Series([constants.get(source)], dtype=pl.String)})
        self._has_records = self._reached = False

    @property
    def came_too_late(self) -> bool:
        return self._has_records and not self._reached and self._above[LINE][0] > 0

    def texts(self, chunk: Chunk) -> pl.Series:
        found = (rows.select(LINE, text=self._text(rows)) for name, rows in chunk.control if name == self.control)
        known = self._known = pl.concat([self._above, *found])
        self._above = known.tail(1)
        if chunk.rows.height:
            self._has_records, self._reached = True, known[LINE].filter(known[LINE] < chunk.rows[LINE][-1])[-1] > 0
        return self.at(chunk.rows[LINE])

    def at(self, lines: pl.Series) -> pl.Series:
        """The values for these lines, which must be of the chunk that `texts` saw last."""
        texts = self._known["text"].str.strip_chars() if self._column.trim else self._known["text"]
        return texts.gather(self._known[LINE].search_sorted(lines) - 1)

    def _text(self, rows: pl.DataFrame) -> pl.Expr:
        """The value as this column will read it: in plain form, unless the column says how the file writes it."""
        if self._source.type != "text" and _spelling(self._column):
            return pl.col(as_written(self._name))
        text = as_text(pl.lit(rows[self._name]), self._source.dtype)
        numbers = self._source.type in NUMBERS and self._column.type in NUMBERS
        return text.str.replace(".", self._mark, literal=True) if numbers else text
