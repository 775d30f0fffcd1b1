"""Lays amendments over a file's records as they are read, so that every stage sees a corrected file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl
from msgspec import structs

from etl_assets.columns.column import Column, Known
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, PLACE
from etl_assets.core.places import places_in
from etl_assets.formats.contract import Chunk, Layout
from etl_assets.formats.typed import with_mark
from etl_assets.store.overlay import Edit

_UNDECLARED = Column()
_ISO_DATE = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}"


def amended(chunks: Iterable[Chunk], edits: Iterable[Edit], layout: Layout) -> Iterator[Chunk]:
    by_part: dict[str, dict[int, Edit]] = defaultdict(dict)
    for edit in under_present_names(edits, layout):
        by_part[edit.part or ""][edit.line] = edit
    for chunk in chunks:
        own = by_part[chunk.part]
        here = [own[line] for line in (*chunk.rows[LINE], *chunk.faults["line"]) if line in own] if own else []
        if changes := [edit for edit in here if edit.cells]:
            needed = set(to_retype(chunk, layout))
            whole = _lines(edit for edit in changes if needed <= edit.cells.keys())
            chunk = _changed(with_faults_as_rows(chunk, whole), changes, layout)
        if drops := [edit for edit in here if edit.drop]:
            stays = ~chunk.faults["line"].is_in(_lines(drops).implode())
            carried = None if chunk.carried is None else chunk.carried.filter(stays)
            chunk = replace(chunk.without(_lines(drops)), before_drops=chunk, carried=carried)
        yield chunk


def to_retype(chunk: Chunk, layout: Layout) -> list[str]:
    """The columns in which a record that could not be split has no value. It is a fault until each is typed."""
    return [name for name in chunk.rows.columns if name not in PLACE and not column_named(name, layout).from_]


def column_named(name: str, layout: Layout) -> Column:
    """A declared column, or one that `other_columns` keeps."""
    return layout.columns.get(name, layout.others_as)


def source_of(name: str, layout: Layout) -> list[str]:
    """Where in the file a column is read from. It may have several headers."""
    column = layout.columns.get(name, _UNDECLARED)
    if column.at or column.from_:
        return [f"at {column.at}" if column.at else f"from {column.from_}"]
    headers = column.header or name
    return [f"header {header}" for header in ([headers] if isinstance(headers, str) else headers)]


def under_present_names(edits: Iterable[Edit], layout: Layout) -> list[Edit]:
    """The edits under the names that their columns have now. Raises Held if a column is gone."""

    @cache
    def present(name: str, *source: str) -> str:
        found = [one for one in layout.columns if not set(source).isdisjoint(source_of(one, layout))]
        if name in found or (not found and name not in layout.columns and list(source) == source_of(name, layout)):
            return name  # If it is not declared, it may still be kept, which only the file's rows show.
        if len(found) != 1:
            raise _column_is_gone(name)
        return found[0]

    return [
        structs.replace(edit, cells={present(name, *value.source): value for name, value in edit.cells.items()})
        for edit in edits
    ]


def _column_is_gone(name: str) -> Held:
    return Held(
        f'The column "{name}" was amended, and has since been removed or is read from elsewhere in the file. '
        "Undo the amendments, or change the column back."
    )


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


def _changed(chunk: Chunk, edits: Sequence[Edit], layout: Layout) -> Chunk:
    rows, typed = chunk.rows, dict(chunk.known.typed)
    for name in dict.fromkeys(name for edit in edits for name in edit.cells):
        if rows.schema.get(name) != pl.String:
            raise _column_is_gone(name)
        own = [edit for edit in edits if name in edit.cells]
        lines, kinds = _lines(own), pl.Series([edit.cells[name].kind for edit in own])
        texts = pl.Series([edit.cells[name].text for edit in own], dtype=pl.String)
        texts = with_mark(texts, column_named(name, layout), layout).zip_with(kinds == "number", texts)
        rows = rows.with_columns(
            pl.col(LINE).replace_strict(lines, texts, default=pl.lit(rows[name]), return_dtype=pl.String).alias(name)
        )
        # A date that the file had typed is shown in ISO 8601, so it may be corrected in that form too.
        before = typed.get(name, lines.clear())
        still = lines.is_in(before.implode()) & texts.str.contains(_ISO_DATE)
        dates = lines.filter(still | (kinds == "date"))
        typed[name] = pl.concat([before.filter(~before.is_in(lines.implode())), dates])
    return replace(chunk, rows=rows, known=Known(typed=typed, from_1904=chunk.known.from_1904))


def _lines(edits: Iterable[Edit]) -> pl.Series:
    return pl.Series(LINE, [edit.line for edit in edits], pl.Int64)
