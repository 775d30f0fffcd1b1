"""Control rows: the heads, trailers, totals, units and notes that a pipeline names under `control`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

import polars as pl

from etl_assets.columns.checks import Checks, problems_of
from etl_assets.columns.column import Column, Spelling
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.common_keys import ControlRow
from etl_assets.formats.contract import Chunk, Cut, FileInfo, Layout
from etl_assets.formats.headers import SAMPLED, R, Row
from etl_assets.formats.swallowed import Swallowed

Control = Mapping[str, ControlRow]


def without_control_rows(
    table: Callable[[FileInfo], Iterator[Chunk]], control: Control, layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """The table's chunks, with control rows moved to `control`. Raises `Held` if a required one never came."""
    swallowed, spelling = Swallowed(layout), layout.spelling
    for chunk in table(info):
        if any(row.matches for row in control.values()):
            waiting = len(info.control_rows)
            lines = pass_over(chunk.lines(), control, info)
            for name, rows in info.control_rows[waiting:]:
                swallowed.look_at(chunk, name, control[name], rows)
            chunk = chunk.without(lines)
        if control:
            found = [
                (name, _values(name, control[name], rows, chunk.cut, spelling)) for name, rows in info.control_rows
            ]
            info.control_rows.clear()
            chunk = replace(chunk, control=found)
        yield chunk
    for name, row in control.items():
        if row.required and not info.skipped_counts[kind_of(name)]:
            raise Held(
                f'no row matches the control row "{name}", so the file may be cut off. '
                'Have it sent again, or set "required: false" there if the row can be absent.'
                + ' If the row is there, check "matches" and, for a text file, "encoding".'
                * bool(row.matches),
                for_sender=notices.no_control_row(name),
            )
    swallowed.refuse(lambda: table(FileInfo()))


def in_position(chunks: Iterable[Chunk], control: Control) -> Iterator[Chunk]:
    """The same chunks. Raises `Held` for a record above a row that is to be first, or below one that is to be last."""
    placed = {name: row.position for name, row in control.items() if row.position != "any"}
    records, found = list[int](), dict[str, list[int]]()
    for chunk in chunks:
        if placed:
            records = _ends(records, chunk.rows[LINE], chunk.faults["line"])
            for name, rows in chunk.control:
                found[name] = _ends(found.get(name, []), rows[LINE])
        yield chunk
    for name, lines in found.items() if records else ():
        if placed.get(name) == "first" and records[0] < lines[-1]:
            raise _out_of_position(records[0], "above", name, lines[-1])
        if placed.get(name) == "last" and records[-1] > lines[0]:
            raise _out_of_position(records[-1], "below", name, lines[0])


def _ends(so_far: list[int], *more: pl.Series) -> list[int]:
    """The first and the last of all these lines, if there are any."""
    lines = [*so_far, *(each[at] for each in more if len(each) for at in (0, -1))]
    return [min(lines), max(lines)] if lines else []


def _out_of_position(line: int, side: str, name: str, control_line: int) -> Held:
    return Held(
        f'line {line}: a record stands {side} the control row "{name}" on line {control_line}. '
        'Have the file sent again, or remove "position" there.',
        for_sender=notices.MISPLACED_RECORD.at(line),
    )


def _values(name: str, row: ControlRow, lines: pl.DataFrame, cut: Cut | None, spelling: Spelling) -> pl.DataFrame:
    """The typed columns of control rows. Such a row cannot be a reject, so a bad value holds the batch."""

    def text(key: str, column: Column) -> pl.Series:
        if row.element:
            return lines[as_written(key)]
        return cut(lines, column) if cut and column.at else _group(lines["text"], row.matches, key)

    texts = lines[[LINE]].with_columns(text(key, column).alias(key) for key, column in row.columns.items())
    values, findings = Checks(row.columns, spelling).apply(texts)
    if findings:
        first = problems_of(findings, texts).row(0, named=True)
        cure = f' If the row is a record, narrow "matches" of the control row "{name}".' if row.matches else ""
        value = None if row.columns[first["column"]].sensitive else first["value"]
        raise Held(
            f"line {first['line']}, {name}.{first['column']}: {first['message']}{cure}",
            for_sender=notices.bad_control_value(name, first["column"], first["line"], first["rule"], value),
        )
    return values.with_columns(texts[key].alias(as_written(key)) for key in row.columns)


def _group(texts: pl.Series, pattern: str, name: str) -> pl.Series:
    return texts.str.extract_groups(pattern).struct.field(name)


def as_written(column: str) -> str:
    """The name under which a control row's text stands beside its typed value."""
    return f"\0{column}"


def pass_over(lines: pl.DataFrame, control: Control, info: FileInfo) -> pl.Series:
    """The `_line`s of those that are control rows. Each is noted under the first name that it matches."""
    found = control_rows(lines, control)
    for (name,), rows in found.partition_by("name", as_dict=True).items():
        note(name, rows, info)
    return found[LINE]


def note(name: str, rows: pl.DataFrame, info: FileInfo) -> None:
    """List these control rows as skipped, and leave them for the next chunk to take along."""
    info.skip(kind_of(name), rows)
    info.control_rows.append((name, rows))


def other_rows(rows: Iterable[R], control: Control) -> Iterator[R]:
    """The rows that are not control rows. They are taken a few at a time, since most callers want only the first."""
    rows = iter(rows)
    while some := list(islice(rows, SAMPLED)):
        found = set(control_rows(as_lines(some), control)[LINE]) if control else set()
        yield from (row for row in some if row.line not in found)


def kind_of(name: str) -> str:
    """The `kind` of such a row among the skipped lines."""
    return f"control {name}"


def as_lines(rows: Iterable[Row]) -> pl.DataFrame:
    return pl.DataFrame([(row.line, row.text) for row in rows], {LINE: pl.Int64, "text": pl.String}, orient="row")


def control_rows(lines: pl.DataFrame, control: Control) -> pl.DataFrame:
    """Those of `lines` that are control rows, each with its `name`."""
    matches = {name: pl.col("text").str.contains(row.matches) for name, row in control.items() if row.matches}
    names = [pl.when(found).then(pl.lit(name)) for name, found in matches.items()]
    found = lines.filter(pl.any_horizontal(False, *matches.values()))
    return found.with_columns(name=pl.coalesce(*names, pl.lit(None, pl.String)))
