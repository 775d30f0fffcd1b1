"""The validate stage: text rows become typed rows, or rejects."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import polars as pl

from etl_assets.columns.checks import Checks, Finding, passing, problems_of
from etl_assets.columns.expression import holds
from etl_assets.columns.unique import Unique
from etl_assets.core.errors import Held
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import part_in_words
from etl_assets.formats.contract import Chunk, Layout
from etl_assets.formats.parts import in_part
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.base import Context

if TYPE_CHECKING:
    from etl_assets.columns.totals import Total

REFERENCES = "references"
_NAMED_PARTS = 5

Typed = Iterator[tuple[Chunk, pl.DataFrame, list[Finding]]]
"""Each chunk, with all of its rows typed, and what is wrong with them."""


def validate(
    chunks: Iterable[Chunk], pipeline: Pipeline, context: Context, wrong_totals: Callable[[Held], None] | None = None
) -> Iterator[pl.DataFrame]:
    """The valid rows, typed. `wrong_totals` is told of each false total at the end; without it none is checked."""
    validation, plan = pipeline.validation, pipeline.plan
    rules, together = validation.rules, validation.unique
    return valid_rows(chunks, validation.layout, plan.checks, rules, context, plan.totals, wrong_totals, together)


def valid_rows(
    chunks: Iterable[Chunk],
    layout: Layout,
    checks: Checks,
    rules: Mapping[str, str],
    context: Context,
    totals: Sequence["Total"] = (),
    wrong_totals: Callable[[Held], None] | None = None,
    unique_together: Iterable[Sequence[str]] = (),
) -> Iterator[pl.DataFrame]:
    unique = Unique(layout.columns, unique_together)
    references = {name: column.references for name, column in layout.columns.items() if column.references}
    typed: Typed = ((chunk, *checks.apply(chunk.rows, chunk.known)) for chunk in chunks)
    if totals and wrong_totals:
        typed = _totalled(typed, checks, totals, context, wrong_totals)
    frames = (_of_chunk(*each, rules, references, unique, context) for each in typed)
    if layout.keep_others:
        return with_one_schema(frames, context.scratch, narrow=lambda name: name not in layout.columns)
    return frames


def _totalled(
    typed: Typed, checks: Checks, totals: Sequence["Total"], context: Context, wrong: Callable[[Held], None]
) -> Typed:
    from etl_assets.columns.totalling import Totalling

    failed = 0
    for part, own in groupby(typed, lambda each: each[0].part):
        totalling = Totalling(totals, context.scope, context.scratch)
        for chunk, rows, findings in own:
            with in_part(part):
                whole = chunk.before_drops or chunk
                counted = rows if whole is chunk else checks.apply(whole.rows, whole.known)[0]
                totalling.add(counted, whole.faults["line"], chunk.control)
            yield chunk, rows, findings
        failed += bool(reasons := totalling.reasons())
        for reason in reasons if failed <= _NAMED_PARTS else ():
            if part:
                place = part_in_words(part)
                reason = Held(f"In {place}: {reason}", for_sender=[one.within(place) for one in reason.for_sender])
            wrong(reason)
    if failed > _NAMED_PARTS:
        in_all = f"Totals fail in {failed:,} parts in all."
        wrong(Held(in_all, for_sender=in_all))


def _of_chunk(
    chunk: Chunk,
    rows: pl.DataFrame,
    findings: list[Finding],
    rules: Mapping[str, str],
    references: Mapping[str, str],
    unique: Unique,
    context: Context,
) -> pl.DataFrame:
    for name, rule in rules.items():
        findings += _broken(name, rule, rows, context)
    for name, target in references.items():
        if len(at := context.not_in_input(name, rows).arg_true()):
            findings.append(Finding(at, REFERENCES, f"not in {target}.", name))
    findings += unique.apply(rows, findings)
    if not findings:
        return rows
    passes = passing(rows.height, findings)
    valid = pl.DataFrame([column.filter(passes) for column in rows])  # In half the time of `rows.filter`.
    found = problems_of(findings, chunk.rows)
    lines = found["line"].unique(maintain_order=True)
    records = chunk.records(lines).gather(found["line"].rle_id())
    context.set_aside(found.with_columns(record=records), rows.height - valid.height)
    return valid


def _broken(name: str, rule: str, rows: pl.DataFrame, context: Context) -> Iterator[Finding]:
    result = holds(rule, rows, context.scope)
    if len(at := (result["fault"].is_not_null() | ~result["value"]).arg_true()):
        yield Finding(at, name, (result["fault"].gather(at) + f" in {rule}").fill_null(f"{rule} does not hold."))
