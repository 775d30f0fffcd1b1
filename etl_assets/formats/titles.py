"""The rows above a header. A title is passed over, and a record there holds the batch, since it would be lost."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.control import as_lines, pass_over
from etl_assets.formats.header_rows import as_one
from etl_assets.formats.headers import ColumnPositions, Row
from etl_assets.formats.kinds import GridFormat
from etl_assets.formats.labels import YEAR, is_title_label

_NAMED_LINES = 20


class RecordAboveHeader(Held):
    def __init__(self, rows: Sequence[Row], header: Row) -> None:
        lines = ", ".join(str(row.line) for row in rows[:_NAMED_LINES])
        lines += f" and {len(rows) - _NAMED_LINES:,} more" if len(rows) > _NAMED_LINES else ""
        found = f"lines {lines}: each row" if len(rows) > 1 else f"line {lines}: the row"
        quoted = ' The quotes are part of the text that "matches" is searched in.' * ('"' in rows[0].text)
        super().__init__(
            f"{found} looks like a record, but stands above the header on line {header.line}. "
            'If it is a title, name it under "control" in extract. Otherwise have the file sent with its header first.'
            + quoted,
            for_sender=notices.ABOVE_HEADER.at(rows[0].line),
        )
        self.rows = rows


@dataclass
class _Evidence:
    """What the declared columns make of a row's cells."""

    converting: set[int] = field(default_factory=set)
    """The places of typed cells that convert."""
    failing: int = 0
    refused: bool = False
    """A text fails its column's `matches` or `one_of`."""


def pass_over_top(
    top: Sequence[Row], places: ColumnPositions, layout: Layout, reading: GridFormat, info: FileInfo
) -> None:
    """Note the rows down to the header, whose rows are the last of `top`, as skipped."""
    above, header_rows = top[: -reading.header_rows], top[-reading.header_rows :]
    header = replace(as_one(header_rows), line=header_rows[0].line)
    if above:
        named = set(pass_over(as_lines(above), reading.control, info))
        titles = [row for row in above if row.line not in named]
        if records := list(
            _records([row for row in titles if _is_full(row, header)], [*above, header], places, layout)
        ):
            raise RecordAboveHeader(records, header)
        info.skip("title", as_lines(titles))
    _refuse_record_as_header(header, places, layout, reading)
    info.skip("header", as_lines(header_rows))


def _refuse_record_as_header(header: Row, places: ColumnPositions, layout: Layout, reading: GridFormat) -> None:
    """Hold a file whose header looks like a record, where every column is found by position and no name tells."""
    if layout.by_header.columns or "header" in reading.model_fields_set:
        return
    typed = any(column.type != "text" for column in layout.columns.values())
    if typed and not _evidence([header], places, layout)[0].failing:
        raise Held(
            f'line {header.line}: the header looks like a record. Set "header" under extract to false or true.',
            for_sender=notices.NO_HEADER.at(header.line),
        )


def _is_full(row: Row, header: Row) -> bool:
    """It has the header's width, and most of its cells are filled."""
    return row.width <= header.width <= len(row.cells) and row.filled * 2 > header.filled


def _records(rows: list[Row], top: Sequence[Row], places: ColumnPositions, layout: Layout) -> Iterator[Row]:
    header, lines = top[-1], {row.line for row in top}
    last_blank = max(set(range(1, header.line)) - lines, default=0)
    for row, found in zip(rows, _evidence(rows, places, layout), strict=True):
        first = next(cell.strip() for cell in row.cells if cell.strip())
        set_apart = row.line < last_blank
        is_label = first.endswith(":") or (set_apart and is_title_label(first))
        if (is_label and row.filled == 2) or (row is top[-2] and _names_groups(row, found)):
            continue
        if found.converting:
            one_bad_cell = found.failing == 1 and (len(found.converting) > 1 or 0 in found.converting)
            if not found.failing or one_bad_cell:
                yield row
        elif not (found.failing or found.refused or set_apart or re.match(r"#(?!\w*\d)|[^\d:]+:(?: |$)", first)):
            yield row


def _names_groups(row: Row, found: _Evidence) -> bool:
    """It stands over several columns, as `,2025,2026` and `Customer,Customer,Address` do."""
    first, *others = (cell.strip() for cell in row.cells[: row.width])
    if len(others) < 2:
        return False
    if not first and all(re.fullmatch(YEAR, cell) for cell in others if cell):
        return True
    return first in ("", others[0]) and not found.converting and not re.search(r"\d", row.text)


def _evidence(rows: list[Row], places: ColumnPositions, layout: Layout) -> list[_Evidence]:
    found = [_Evidence() for _ in rows]
    for name, at in places.declared.items():
        if at is None or not rows:
            continue
        column, cells = layout.columns[name], pl.Series(name, [row.cells[at] for row in rows], pl.String)
        if column.type == "text":
            _, findings = Checks({name: column}, layout.spelling).apply(cells.to_frame())
            for position in (each for one in findings if one.rule in ("matches", "one_of") for each in one.at):
                found[position].refused = True
            continue
        readings = [convert(cells, column, layout.spelling)]
        if rows[0].typed:
            plain = Column(type="float" if column.type == "decimal" else column.type)
            readings.append(convert(cells, plain, Spelling()))
        failed = set.intersection(*(set(each.failed) for each in readings))
        for position, evidence in enumerate(found):
            evidence.failing += position in failed
            if any(each.values[position] is not None for each in readings):
                evidence.converting.add(at)
    return found
