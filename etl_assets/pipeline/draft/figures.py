"""Reads the control rows of one name, and the counts and sums of the records that each of them covers."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Spelling
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import FileInfo
from etl_assets.pipeline.draft.sample import Sample

Keys = dict[str, Any]
_SPARE_FIELDS = 26
"""A trailer can be wider than the records, and a sheet's table need not start in column A."""
_MOST_SECTIONS = 10_000
_SUMS: dict[str, tuple[str, Callable[[pl.Expr], pl.Expr]]] = {
    "sum({})": ("", lambda value: value),
    "sum(abs({}))": ("_unsigned", pl.Expr.abs),
    "sum({0}) filter (where {0} > 0)": ("_credits", lambda value: value.filter(value > 0)),
    "-sum({0}) filter (where {0} < 0)": ("_debits", lambda value: -value.filter(value < 0)),
}


class Figure(NamedTuple):
    """What a control row may state."""

    sql: str
    """With {} for the column's name."""
    header: str = ""
    """Empty for a count."""
    suffix: str = ""


COUNT = Figure("count(*)")


@dataclass(frozen=True)
class ControlRows:
    """The rows of one name in all samples, and the figures of the records that each one covers."""

    texts: pl.Series
    fields: dict[int | str, pl.Series]
    """By position or, in XML, by path."""
    figures: dict[Figure, list[Decimal]]


def rows_of(sample: Sample, name: str, numbers: Mapping[str, Keys], spelling: Spelling) -> ControlRows | None:
    """Read the control rows of that name with the records' figures, or None if they do not cover the records."""
    row = _with_all_fields(sample, name)
    places = [keys.get("at") or keys["header"] for key, keys in row["columns"].items() if key != "text"]
    trial = replace(sample, settings=sample.settings | {"control": sample.control | {name: row | {"required": False}}})
    headers = sample.declarable()
    layout = trial.layout({header: numbers.get(header, {}) for header in headers}, spelling)
    names = {header: str(at) for at, header in enumerate(headers) if header in numbers}
    checks, info = Checks(layout.columns, spelling), FileInfo()
    records, control = [], []
    with suppress(Held):
        for chunk in trial.chunks(layout, info):
            typed = checks.apply(chunk.rows, chunk.known)[0].select(LINE, *names.values())
            records += [typed, chunk.faults.select(pl.col("line").alias(LINE))]
            control += [rows for kind, rows in chunk.control if kind == name]
        if control and (rows := pl.concat(control)).height <= _MOST_SECTIONS:
            lines = pl.concat(records, how="diagonal")
            repeats = bool(sample.control[name].get("repeats"))
            if (lines[LINE] <= rows[LINE][-1]).all() if repeats else rows.height == 1:
                section = rows[LINE].search_sorted(lines[LINE], "left") if repeats else pl.lit(0)
                figures = _figures(lines.with_columns(section=section), rows.height, names)
                if name.startswith("tail") and (others := info.skipped_counts.total()):
                    counted = figures[COUNT]
                    figures[Figure(f"count(*) + {others}")] = [count + others for count in counted]
                fields = {place: rows[str(number)] for number, place in enumerate(places)}
                return ControlRows(rows.get_column("text", default=pl.Series(dtype=pl.String)), fields, figures)
    return None


def _with_all_fields(sample: Sample, name: str) -> Keys:
    """The control row with a column for its whole text, and a numbered one for each field."""
    if sample.format == "xml":
        columns = {str(number): {"header": path} for number, path in enumerate(sample.fields[name])}
        return sample.control[name] | {"columns": columns}
    count = 0 if sample.format == "fixed" else len(sample.headers) + _SPARE_FIELDS
    return {
        "matches": f"(?s)(?P<text>^.*?(?:{sample.control[name]['matches']}).*)",
        "columns": {"text": {"trim": False}, **{str(number): {"at": number + 1} for number in range(count)}},
    }


def _figures(records: pl.DataFrame, sections: int, names: Mapping[str, str]) -> dict[Figure, list[Decimal]]:
    """Each section's figures, in the order in which they are tried: plain sums, the count, and the rarer sums."""
    sums = {
        Figure(sql, header, suffix): of(
            pl.col(name).cast(pl.Decimal(38, getattr(records[name].dtype, "scale", 0)))
        ).sum()
        for sql, (suffix, of) in _SUMS.items()
        for header, name in names.items()
        if not suffix or (records[name] < 0).any()
    }
    wanted = dict(sorted({**sums, COUNT: pl.len()}.items(), key=lambda each: bool(each[0].suffix)))
    found = records.group_by("section").agg(each.alias(str(at)) for at, each in enumerate(wanted.values()))
    rows = {section: values for section, *values in found.iter_rows()}
    return {
        figure: [Decimal(rows[section][at] or 0) if section in rows else Decimal() for section in range(sections)]
        for at, figure in enumerate(wanted)
    }


def joined(found: list[ControlRows]) -> ControlRows:
    """The control rows of several samples as one, with the fields and figures that all of them have."""
    fields = [at for at in found[0].fields if all(at in each.fields for each in found)]
    figures = [figure for figure in found[0].figures if all(figure in each.figures for each in found)]
    return ControlRows(
        pl.concat([each.texts for each in found]),
        {at: pl.concat([each.fields[at] for each in found]) for at in fields},
        {figure: [value for each in found for value in each.figures[figure]] for figure in figures},
    )
