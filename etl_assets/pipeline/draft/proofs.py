"""Finds the counts and sums of the records that control rows state, in every sample."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE
from etl_assets.formats.contract import FileInfo
from etl_assets.pipeline.draft.patterns import with_group
from etl_assets.pipeline.draft.sample import Sample

Keys = dict[str, Any]
_SPARE_FIELDS = 26
"""A trailer can be wider than the records, and a sheet's table need not start in column A."""
_TAKEN = "\0"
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


class Proof(NamedTuple):
    figure: Figure
    keys: Keys
    """The control row's column. One without `at` is a group of the pattern."""


@dataclass(frozen=True)
class _Rows:
    """The rows of one name in all samples, and the figures of the records that each one covers."""

    texts: pl.Series
    fields: dict[int, pl.Series]
    figures: dict[Figure, list[Decimal]]


def prove(samples: Sequence[Sample], name: str, numbers: Mapping[str, Keys], spelling: Spelling) -> list[Proof]:
    """`numbers` are the columns that can be added up, by header. Rows that repeat are taken to close sections."""
    found = [_rows(sample, name, numbers, spelling) for sample in samples]
    if not all(found):
        return []
    rows = _joined([each for each in found if each])
    # Zero is in too many places to prove anything.
    figures = {figure: values for figure, values in rows.figures.items() if any(values)}
    rows = replace(rows, figures=figures)
    row = samples[0].control[name]
    if samples[0].format != "fixed":
        proofs = list(_in_fields(rows, numbers, spelling))
    else:
        proofs = list(_in_characters(rows, numbers, spelling))
    sums = [proof for proof in proofs if proof.figure.header]
    counts = [proof for proof in proofs if not proof.figure.header]
    # After a label, a longer count moves what follows it, so a place among the characters would not do.
    if not counts or (samples[0].format == "fixed" and name.startswith(("note", "total"))):
        counts = list(_in_label(rows, row["matches"], sums))
    return [*counts[:1], *sums]


def _rows(sample: Sample, name: str, numbers: Mapping[str, Keys], spelling: Spelling) -> _Rows | None:
    places = () if sample.format == "fixed" else range(1, len(sample.headers) + _SPARE_FIELDS)
    pattern = f"(?s)(?P<text>^.*?(?:{sample.control[name]['matches']}).*)"
    row = {"matches": pattern, "columns": {"text": {"trim": False}, **{str(at): {"at": at} for at in places}}}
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
            if (lines[LINE] < rows[LINE][-1]).all() if repeats else rows.height == 1:
                section = rows[LINE].search_sorted(lines[LINE]) if repeats else pl.lit(0)
                figures = _figures(lines.with_columns(section=section), rows.height, names)
                if name.startswith("tail") and (others := info.skipped_counts.total()):
                    counted = figures[Figure("count(*)")]
                    figures[Figure(f"count(*) + {others}")] = [count + others for count in counted]
                return _Rows(rows["text"], {at: rows[str(at)] for at in places}, figures)
    return None


def _figures(records: pl.DataFrame, sections: int, names: Mapping[str, str]) -> dict[Figure, list[Decimal]]:
    """In the order in which they are tried: plain sums, the count, and then the rarer sums."""
    sums = {
        Figure(sql, header, suffix): of(
            pl.col(name).cast(pl.Decimal(38, getattr(records[name].dtype, "scale", 0)))
        ).sum()
        for sql, (suffix, of) in _SUMS.items()
        for header, name in names.items()
        if not suffix or (records[name] < 0).any()
    }
    wanted = dict(sorted({**sums, Figure("count(*)"): pl.len()}.items(), key=lambda each: bool(each[0].suffix)))
    found = records.group_by("section").agg(each.alias(str(at)) for at, each in enumerate(wanted.values()))
    rows = {section: values for section, *values in found.iter_rows()}
    return {
        figure: [Decimal(rows[section][at] or 0) if section in rows else Decimal() for section in range(sections)]
        for at, figure in enumerate(wanted)
    }


def _joined(found: list[_Rows]) -> _Rows:
    fields = [at for at in found[0].fields if all(at in each.fields for each in found)]
    figures = [figure for figure in found[0].figures if all(figure in each.figures for each in found)]
    return _Rows(
        pl.concat([each.texts for each in found]),
        {at: pl.concat([each.fields[at] for each in found]) for at in fields},
        {figure: [value for each in found for value in each.figures[figure]] for figure in figures},
    )


def _spellings(figure: Figure, numbers: Mapping[str, Keys]) -> list[Keys]:
    """The ways in which a control row may write the figure."""
    keys = numbers[figure.header] if figure.header else {"type": "integer"}
    plain = {key: keys[key] for key in ("type", "scale") if key in keys}
    return [keys, plain, plain | {"implied_point": True}] if keys["type"] == "decimal" else [keys, plain]


def _states(texts: pl.Series, values: list[Decimal], keys: Keys, spelling: Spelling) -> bool:
    return bool(convert(texts, Column.model_validate(keys), spelling).values.to_list() == values)


def _in_fields(rows: _Rows, numbers: Mapping[str, Keys], spelling: Spelling) -> Iterator[Proof]:
    """Each field states one figure at most. Equal sums go to their fields in the order of the columns."""
    free = {at: texts for at, texts in rows.fields.items() if texts.str.contains(r"\d").all(ignore_nulls=False)}
    for figure, values in rows.figures.items():
        for at, keys in ((at, keys) for at in list(free) for keys in _spellings(figure, numbers)):
            is_amount = free[at].str.contains(r"[.,]\d\d$").any()
            if (figure.header or not is_amount) and _states(free[at], values, keys, spelling):
                del free[at]
                yield Proof(figure, keys | {"at": at})
                break


def _in_characters(rows: _Rows, numbers: Mapping[str, Keys], spelling: Spelling) -> Iterator[Proof]:
    """Zeros between two figures end the first as far as its value needs them, and the rest start the second."""
    spans: dict[Figure, range] = {}
    for figure, values in rows.figures.items():
        at = max(range(len(values)), key=lambda each: len(f"{values[each]:f}"))
        text = "".join(_TAKEN if any(i in span for span in spans.values()) else c for i, c in enumerate(rows.texts[at]))
        for span in sorted(_places(values[at], text), key=lambda each: _widened(each, rows).start - each.stop):
            if _spelling_at(_widened(span, rows, spans), figure, rows, numbers, spelling):
                spans[figure] = span
                break
    for figure, span in spans.items():
        if keys := _spelling_at(wide := _widened(span, rows, spans), figure, rows, numbers, spelling):
            yield Proof(figure, keys | {"at": f"{wide.start + 1}-{wide.stop}"})


def _places(value: Decimal, text: str) -> Iterator[range]:
    """Where the value's digits stand. Among other digits a few are chance, so those must start or end a field."""
    digits = re.sub(r"\D", "", f"{value:f}").lstrip("0")
    number = "[.,']?".join(digits) + r"(?![1-9]|[.,]\d)(?: ?[CD]R|-(?!\d))?"
    ends_a_field = "" if len(digits) > 3 else rf"(?=0*{_TAKEN}|\D|$)"
    for found in re.finditer(rf"(?<![\d.,])0*({number})|(?<=0)({number}){ends_a_field}", text):
        yield range(*found.span(found.lastindex or 0))


def _widened(span: range, rows: _Rows, taken: Mapping[Figure, range] | None = None) -> range:
    """With the zeros, the sign and the blanks before it."""
    first = max((each.stop for each in (taken or {}).values() if each.stop <= span.start), default=0)
    padding = rows.texts.str.slice(first, span.start - first).str.extract(r" *[-+$€£]{0,2}0*[.,]?0*$", 0)
    return range(span.start - min(padding.str.len_chars().fill_null(0)), span.stop)


def _spelling_at(span: range, figure: Figure, rows: _Rows, numbers: Mapping[str, Keys], spelling: Spelling) -> Keys:
    texts = rows.texts.str.slice(span.start, len(span))
    fitting = (keys for keys in _spellings(figure, numbers) if _states(texts, rows.figures[figure], keys, spelling))
    return next(fitting, {}) if (texts.str.len_chars() == len(span)).all() else {}


def _in_label(rows: _Rows, pattern: str, sums: list[Proof]) -> Iterator[Proof]:
    """Such as "Total 12 rows". A row's only number is not its sum and its count too."""
    count, keys, grouped = Figure("count(*)"), {"type": "integer"}, with_group(pattern, "rows")
    if (
        grouped != pattern
        and count in rows.figures
        and not any(rows.figures[each.figure] == rows.figures[count] for each in sums)
    ):
        texts = rows.texts.str.extract_groups(grouped).struct.field("rows")
        if (
            _states(texts, rows.figures[count], keys, Spelling())
            and not rows.texts.str.contains(r"^\D*\d+[.,/-]\d").any()
        ):
            yield Proof(count, keys)
