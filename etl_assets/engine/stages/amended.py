"""Lays amendments over a file's records as they are read, so that every stage sees a corrected file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from etl_assets.columns.column import Known
from etl_assets.core.names import LINE
from etl_assets.core.places import places_in
from etl_assets.formats.contract import Chunk
from etl_assets.store.overlay import Edit

_ISO_DATE = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}"


def amended(chunks: Iterable[Chunk], edits: Iterable[Edit]) -> Iterator[Chunk]:
    by_part: dict[str, dict[int, Edit]] = defaultdict(dict)
    for edit in edits:
        by_part[edit.part or ""][edit.line] = edit
    for chunk in chunks:
        own = by_part[chunk.part]
        here = [own[line] for line in (*chunk.rows[LINE], *chunk.faults["line"]) if line in own] if own else []
        if changes := [edit for edit in here if edit.cells]:
            chunk = _changed(with_faults_as_rows(chunk, _lines(changes)), changes)
        if drops := [edit for edit in here if edit.drop]:
            chunk = replace(chunk.without(_lines(drops)), before_drops=chunk)
        yield chunk


def with_faults_as_rows(chunk: Chunk, lines: pl.Series) -> Chunk:
    """The faults on these lines become rows that are blank, but for the columns that are `from` elsewhere."""
    chosen = chunk.faults["line"].is_in(lines.implode())
    if not chosen.any():
        return chunk
    faults = chunk.faults.filter(chosen)
    blank = places_in(chunk.faults).rename({"line": LINE}).hstack([] if chunk.carried is None else chunk.carried)

    def records(wanted: pl.Series) -> pl.Series:
        split = wanted.filter(~wanted.is_in(faults["line"].implode()))
        texts = pl.concat([chunk.records(split).cast(pl.String), faults["record"]])
        return wanted.replace_strict(pl.concat([split, faults["line"]]), texts, return_dtype=pl.String)

    rows = pl.concat([chunk.rows, blank.filter(chosen)], how="diagonal").sort(LINE)
    carried = None if chunk.carried is None else chunk.carried.filter(~chosen)
    return replace(chunk, rows=rows, faults=chunk.faults.filter(~chosen), records=records, carried=carried)


def _changed(chunk: Chunk, edits: Sequence[Edit]) -> Chunk:
    rows, typed = chunk.rows, dict(chunk.known.typed)
    for name in {name for edit in edits for name in edit.cells}.intersection(rows.columns):
        own = [edit for edit in edits if name in edit.cells]
        lines, texts = _lines(own), pl.Series([edit.cells[name] for edit in own], dtype=pl.String)
        rows = rows.with_columns(
            pl.col(LINE).replace_strict(lines, texts, default=pl.lit(rows[name]), return_dtype=pl.String).alias(name)
        )
        # A date that the file had typed is shown in ISO 8601, so it may be corrected in that form too.
        before = typed.get(name, lines.clear())
        still = lines.is_in(before.implode()) & texts.str.contains(_ISO_DATE)
        dates = lines.filter(still | pl.Series([name in edit.dates for edit in own]))
        typed[name] = pl.concat([before.filter(~before.is_in(lines.implode())), dates])
    return replace(chunk, rows=rows, known=Known(typed=typed, from_1904=chunk.known.from_1904))


def _lines(edits: Iterable[Edit]) -> pl.Series:
    return pl.Series(LINE, [edit.line for edit in edits], pl.Int64)
