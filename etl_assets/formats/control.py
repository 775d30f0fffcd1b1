"""Passes over control rows: the heads, trailers, totals, units and notes that a pipeline names under `control`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, ControlRow, FileInfo
from etl_assets.formats.headers import Row

Control = Mapping[str, ControlRow]


def without_control_rows(chunks: Iterable[Chunk], control: Control, info: FileInfo) -> Iterator[Chunk]:
    """Raises `Held` after the last chunk if a required row was neither among them nor above the header."""
    for chunk in chunks:
        yield chunk.without(pass_over(chunk.lines(), control, info)) if control else chunk
    for name, row in control.items():
        if row.required and not info.skipped_counts[kind_of(name)]:
            raise Held(
                f'no row matches the control row "{name}", so the file may be cut off. '
                'Have it sent again, or set "required: false" there if the row can be absent.'
            )


def pass_over(lines: pl.DataFrame, control: Control, info: FileInfo) -> pl.Series:
    """The `_line`s of those that are control rows. Each is noted under the first name that it matches."""
    found = _control_rows(lines, control)
    for (name,), rows in found.partition_by("name", as_dict=True).items():
        info.skip(kind_of(name), rows)
    return found[LINE]


def other_rows(rows: Sequence[Row], control: Control) -> list[Row]:
    """The rows that are not control rows."""
    found = set(_control_rows(as_lines(rows), control)[LINE]) if control else set()
    return [row for row in rows if row.line not in found]


def kind_of(name: str) -> str:
    """The `kind` of such a row among the skipped lines."""
    return f"control {name}"


def as_lines(rows: Iterable[Row]) -> pl.DataFrame:
    return pl.DataFrame([(row.line, row.text) for row in rows], {LINE: pl.Int64, "text": pl.String}, orient="row")


def _control_rows(lines: pl.DataFrame, control: Control) -> pl.DataFrame:
    names = [pl.when(pl.col("text").str.contains(row.matches)).then(pl.lit(name)) for name, row in control.items()]
    return lines.with_columns(name=pl.coalesce(*names, pl.lit(None, pl.String))).drop_nulls("name")
