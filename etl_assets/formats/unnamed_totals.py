"""Finds the totals and subtotals that the pipeline does not name, and that would load as records."""

import math
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from etl_assets.columns.checks import Checks, passing
from etl_assets.columns.column import NUMBERS
from etl_assets.core.names import LINE
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.formats.labels import TOTAL

_LABEL = rf"^\s*(?i:{TOTAL})(?: [A-Z]{{3}})?\s*$"
_LABEL_COLUMNS = 3


def noting_totals(
    chunks: Iterable[Chunk], records: Callable[[FileInfo], Iterator[Chunk]], layout: Layout, info: FileInfo
) -> Iterator[Chunk]:
    """The same chunks. `info` is told of the valid records that have a total's label, and add up others.

    Only for such a label are the `records` read a second time.
    """
    numbers = [name for name, column in layout.columns.items() if column.type in NUMBERS]
    labelled = []
    for chunk in chunks:
        if numbers and (rows := _with_a_label(chunk.rows, layout)).height:
            typed, findings = Checks(layout.columns, layout.spelling).apply(rows, chunk.known)
            labelled.append((typed[[LINE, *numbers]], passing(rows.height, findings)))
        yield chunk
    if any(valid.any() for _, valid in labelled):
        totals, valid = map(pl.concat, zip(*labelled, strict=True))
        sections = _sums_between(totals[LINE], records(FileInfo()), numbers, layout)
        info.unnamed_totals += [("", line) for line in _adding_up(totals, valid, sections)]


def _with_a_label(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Where a record must start with a number or a date, a label is in place only in a trailer."""
    first = next(iter(layout.columns.values()))
    rows = rows.tail(1) if first.required and first.type != "text" else rows
    texts = [name for name, column in layout.columns.items() if column.type == "text" and name in rows.schema]
    cells = [rows[name] for name in texts[:_LABEL_COLUMNS] if rows.schema[name] == pl.String]
    found = [has for one in cells if (has := one.str.contains(_LABEL)).any()]
    return rows.filter(pl.any_horizontal(found)) if found else rows.clear()


def _sums_between(lines: pl.Series, chunks: Iterable[Chunk], numbers: list[str], layout: Layout) -> pl.DataFrame:
    """The sums of the records above the first of these lines, between each two, and below the last."""
    checks = Checks(layout.columns, layout.spelling)
    sums = [pl.DataFrame({LINE: range(len(lines) + 1)})]
    for chunk in chunks:
        rows, _ = checks.apply(chunk.rows.filter(~pl.col(LINE).is_in(lines.implode())), chunk.known)
        section = lines.search_sorted(rows[LINE]).cast(pl.Int64).alias(LINE)
        sums.append(rows[numbers].cast(pl.Float64).with_columns(section).group_by(LINE).sum())
    return pl.concat(sums, how="diagonal").group_by(LINE).sum().sort(LINE).drop(LINE)


def _adding_up(totals: pl.DataFrame, valid: pl.Series, sections: pl.DataFrame) -> list[int]:
    """The lines that have the sum of all records, or of their section if most do. Among many, a few could be chance."""

    def having(*sums: Callable[[pl.Series], Iterable[float]]) -> set[int]:
        return {
            line
            for one in sections
            for of in sums
            for line, value, total in zip(totals[LINE], totals[one.name], of(one), strict=False)
            if value and math.isclose(value, total)
        }

    of_all = having(lambda sums: [float(sums.sum())] * totals.height)
    of_any = of_all | having(lambda sums: sums, lambda sums: sums[1:])
    found = of_any if 2 * len(of_any) > totals.height else of_all
    return [line for line in totals[LINE].filter(valid) if line in found]
