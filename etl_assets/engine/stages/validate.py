"""The validate stage: text rows become typed rows, or rejects."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from etl_assets.columns.checks import Checks, Finding, passing, problems_of
from etl_assets.columns.expression import holds
from etl_assets.columns.unique import Unique
from etl_assets.core.one_schema import with_one_schema
from etl_assets.formats.contract import Chunk, Layout
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.base import Context


def validate(chunks: Iterable[Chunk], pipeline: Pipeline, context: Context) -> Iterator[pl.DataFrame]:
    return valid_rows(chunks, pipeline.validation.layout, pipeline.plan.checks, pipeline.validation.rules, context)


def valid_rows(
    chunks: Iterable[Chunk], layout: Layout, checks: Checks, rules: Mapping[str, str], context: Context
) -> Iterator[pl.DataFrame]:
    unique = Unique(layout.columns)
    frames = (_of_chunk(chunk, checks, rules, unique, context) for chunk in chunks)
    if layout.keep_others:
        return with_one_schema(frames, context.scratch, narrow=lambda name: name not in layout.columns)
    return frames


def _of_chunk(chunk: Chunk, checks: Checks, rules: Mapping[str, str], unique: Unique, context: Context) -> pl.DataFrame:
    rows, findings = checks.apply(chunk.rows, chunk.known)
    for name, rule in rules.items():
        findings += _broken(name, rule, rows, context)
    findings += unique.apply(rows, findings)
    if not findings:
        return rows
    valid = rows.filter(passing(rows.height, findings))
    found = problems_of(findings, chunk.rows)
    lines = found["line"].unique(maintain_order=True)
    records = chunk.records(lines).gather(found["line"].rle_id())
    context.set_aside(found.with_columns(record=records), rows.height - valid.height)
    return valid


def _broken(name: str, rule: str, rows: pl.DataFrame, context: Context) -> Iterator[Finding]:
    result = holds(rule, rows, context.scope)
    if len(at := (result["fault"].is_not_null() | ~result["value"]).arg_true()):
        yield Finding(at, name, (result["fault"].gather(at) + f" in {rule}").fill_null(f"{rule} does not hold."))
