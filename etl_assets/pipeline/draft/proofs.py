"""Finds the counts and sums of the records that control rows state."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.convert import convert
from etl_assets.pipeline.draft.figures import COUNT, ControlRows, Figure, Keys, joined, rows_of
from etl_assets.pipeline.draft.patterns import with_group
from etl_assets.pipeline.draft.sample import Sample

_TAKEN = "\0"


class Proof(NamedTuple):
    """A value in a control row that equals a count or a sum of the records."""

    figure: Figure
    keys: Keys
    """The control row's column. One without `at` or `header` is a group of the pattern."""
    rivals: tuple[Figure, ...] = ()
    """Other figures that the same value may be, such as the sum of a column of ones beside the count."""
    odd: tuple[str, ...] = ()
    """The names of the samples in which it does not hold."""

    @property
    def has_sum(self) -> bool:
        return any(figure.header for figure in (self.figure, *self.rivals))


def prove(samples: Sequence[Sample], name: str, numbers: Mapping[str, Keys], spelling: Spelling) -> list[Proof]:
    """Find the figures that the control rows of that name state.

    `numbers` are the columns that can be added up, by header. Rows that repeat are taken to close sections.
    """
    found = {sample: rows for sample in samples if (rows := rows_of(sample, name, numbers, spelling))}
    if not found or len(found) + len(samples[0].lacking.get(name, ())) < len(samples):
        return []

    def shown_by(*some: Sample) -> list[Proof]:
        rows = joined([found[sample] for sample in some])
        return _proofs(rows, samples[0], name, numbers, spelling)

    proofs = shown_by(*found)
    for sample in found if len(found) > 1 else ():
        for proof in shown_by(sample):
            if not any(each.figure == proof.figure or _place(each) == _place(proof) for each in proofs):
                holds = {other: _place(proof) in map(_place, shown_by(sample, other)) for other in found}
                proofs.append(proof._replace(odd=tuple(other.name for other in found if not holds[other])))
    return proofs


def _place(proof: Proof) -> object:
    return proof.keys.get("at") or proof.keys.get("header")


def _proofs(
    rows: ControlRows, sample: Sample, name: str, numbers: Mapping[str, Keys], spelling: Spelling
) -> list[Proof]:
    # Zero is in too many places to prove anything.
    rows = replace(rows, figures={figure: values for figure, values in rows.figures.items() if any(values)})
    if sample.format != "fixed":
        proofs = list(_in_fields(rows, numbers, spelling))
    else:
        proofs = list(_in_characters(rows, numbers, spelling))
    sums = [proof for proof in proofs if proof.figure.header]
    counts = [proof for proof in proofs if not proof.figure.header]
    # After a label, a longer count moves what follows it, so a place among the characters would not do.
    is_labelled = sample.format == "fixed" and name.startswith(("note", "total"))
    if (not counts or is_labelled) and (pattern := sample.control[name].get("matches")):
        counts = list(_in_label(rows, pattern, sums))
    proofs = [*counts[:1], *sums]
    return [_with_rivals(proof, proofs, rows) for proof in proofs]


def _with_rivals(proof: Proof, proofs: list[Proof], rows: ControlRows) -> Proof:
    """The proof, with the other figures that have the same value.

    Equal sums that have a field each are taken to stand in the order of their columns. A count has no such order.
    """
    stated = {each.figure: each.keys["type"] for each in proofs}
    equal = [each for each, values in rows.figures.items() if values == rows.figures[proof.figure] and not each.suffix]
    if proof.figure.header:
        rivals = [each for each in equal if each not in stated and (each.header or proof.keys["type"] == "integer")]
        if COUNT in rivals:  # A later file is more likely to agree with it.
            return Proof(COUNT, proof.keys, (proof.figure, *(each for each in rivals if each != COUNT)))
    else:
        rivals = [each for each in equal if each.header and stated.get(each) == "integer"]
    return proof._replace(rivals=tuple(rivals))


def _spellings(figure: Figure, numbers: Mapping[str, Keys]) -> list[Keys]:
    """The ways in which a control row may write the figure."""
    keys = numbers[figure.header] if figure.header else {"type": "integer"}
    plain = {key: keys[key] for key in ("type", "scale") if key in keys}
    return [keys, plain, plain | {"implied_point": True}] if keys["type"] == "decimal" else [keys, plain]


def _states(texts: pl.Series, values: list[Decimal], keys: Keys, spelling: Spelling) -> bool:
    """Whether the texts, read as a column with these keys, are just these values."""
    return bool(convert(texts, Column.model_validate(keys), spelling).values.to_list() == values)


def _in_fields(rows: ControlRows, numbers: Mapping[str, Keys], spelling: Spelling) -> Iterator[Proof]:
    """Find the figures among a row's fields.

    Each field states one figure at most. Equal sums go to their fields in the order of the columns.
    """
    free = {at: texts for at, texts in rows.fields.items() if texts.str.contains(r"\d").all(ignore_nulls=False)}
    for figure, values in rows.figures.items():
        for at, keys in ((at, keys) for at in list(free) for keys in _spellings(figure, numbers)):
            is_amount = free[at].str.contains(r"[.,]\d\d$").any()
            if (figure.header or not is_amount) and _states(free[at], values, keys, spelling):
                del free[at]
                yield Proof(figure, keys | {"at" if isinstance(at, int) else "header": at})
                break


def _in_characters(rows: ControlRows, numbers: Mapping[str, Keys], spelling: Spelling) -> Iterator[Proof]:
    """Find the figures in a line of fixed width.

    Zeros between two figures end the first as far as its value needs them, and the rest start the second.
    """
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


def _widened(span: range, rows: ControlRows, taken: Mapping[Figure, range] | None = None) -> range:
    """The span with the zeros, the sign and the blanks before it."""
    first = max((each.stop for each in (taken or {}).values() if each.stop <= span.start), default=0)
    padding = rows.texts.str.slice(first, span.start - first).str.extract(r" *[-+$€£]{0,2}0*[.,]?0*$", 0)
    return range(span.start - min(padding.str.len_chars().fill_null(0)), span.stop)


def _spelling_at(
    span: range, figure: Figure, rows: ControlRows, numbers: Mapping[str, Keys], spelling: Spelling
) -> Keys:
    texts = rows.texts.str.slice(span.start, len(span))
    fitting = (keys for keys in _spellings(figure, numbers) if _states(texts, rows.figures[figure], keys, spelling))
    return next(fitting, {}) if (texts.str.len_chars() == len(span)).all() else {}


def _in_label(rows: ControlRows, pattern: str, sums: list[Proof]) -> Iterator[Proof]:
    """Find a count in a label such as "Total 12 rows". A row's only number is not its sum and its count too."""
    keys, grouped = {"type": "integer"}, with_group(pattern, "rows")
    if (
        grouped != pattern
        and COUNT in rows.figures
        and not any(rows.figures[each.figure] == rows.figures[COUNT] for each in sums)
    ):
        texts = rows.texts.str.extract_groups(grouped).struct.field("rows")
        if (
            _states(texts, rows.figures[COUNT], keys, Spelling())
            and not rows.texts.str.contains(r"^\D*\d+[.,/-]\d").any()
        ):
            yield Proof(COUNT, keys)
