"""validate, transform and enrich on rows that you already hold: no files, no state, no gate and no Dagster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
from pydantic import TypeAdapter, ValidationError

from etl_assets import formats
from etl_assets.columns.column import Known, Spelling
from etl_assets.columns.expression import columns_of
from etl_assets.core.errors import Held, PipelineError
from etl_assets.core.frames import for_users, from_records, from_users, kind_of, to_json, to_records, without_moments
from etl_assets.core.limits import Limits
from etl_assets.core.names import LINE, PART, PLACE
from etl_assets.core.problems import in_file_order, problems
from etl_assets.engine.advice import advised, cures_for
from etl_assets.engine.inputs import Inputs
from etl_assets.engine.references import References
from etl_assets.engine.stages.validate import valid_rows
from etl_assets.formats.contract import Chunk, FileInfo, Layout
from etl_assets.pipeline.declaration import Pipeline, in_words
from etl_assets.pipeline.loader import load_pipeline
from etl_assets.pipeline.plan import check_validation
from etl_assets.pipeline.sections import Validate
from etl_assets.steps.base import Context
from etl_assets.steps.catalogue import Steps
from etl_assets.steps.loop import apply_steps

if TYPE_CHECKING:
    from etl_assets.columns.totals import Total


class Rows(NamedTuple):
    """The valid and invalid records, in the form that was given: a list of dicts, or a pandas or Polars frame."""

    valid: Any
    invalid: Any
    """The rejected records as they were given, each with `errors`: a list of dicts with column, rule and message."""


def validate(records: Any, declared: Pipeline | Path | Validate | Mapping[str, Any]) -> Rows:
    """Check and convert records by a pipeline, its file, or the keys of a `validate` section."""
    pipeline = pipeline_of(declared)
    return validated(records, pipeline.validation if pipeline else _parse(Validate, declared), pipeline=pipeline)


def validated(
    records: Any, validation: Validate, totals: Sequence["Total"] = (), pipeline: Pipeline | None = None
) -> Rows:
    """As `validate`, with control totals.

    Raises Held if one of `totals` is false or unknown. `references` needs the inputs of `pipeline`.
    """
    wrong: list[Held] = []
    found: list[pl.DataFrame] = []
    context = Context(spelling=validation.spelling, report=found.append)
    if pipeline:
        context = replace(context, not_in_input=References(validation.columns, Inputs(pipeline)).missing)
    chunk = _chunk(records, validation.layout, context)
    if any(PART in names for names in (*map(columns_of, validation.rules.values()), *validation.unique)):
        chunk = replace(chunk, rows=chunk.rows.with_columns(_parts(records).gather(chunk.rows[LINE] - 1)))
    checks, _ = check_validation(validation, parts=True)
    frames = valid_rows(
        [chunk], validation.layout, checks, validation.rules, context, totals, wrong.append, validation.unique
    )
    valid = pl.concat(frames)
    if wrong:
        raise Held(" ".join(map(str, wrong)))
    cures = cures_for(
        found, validation.layout, lambda layout: [_chunk(records, layout, Context(report=lambda _: None))]
    )
    return _rows(records, valid, [advised(frame, cures) for frame in found])


def transform(records: Any, steps: Pipeline | Path | Any, inputs: Mapping[str, Any] | None = None) -> Rows:
    """Apply the transform steps of a pipeline or its file, or a list of steps.

    `inputs` are rows that stand for the named inputs.
    """
    return _apply("transform", records, steps, inputs or {})


def enrich(records: Any, steps: Pipeline | Path | Any, inputs: Mapping[str, Any] | None = None) -> Rows:
    """Apply the enrich steps of a pipeline or its file, or a list of steps.

    `inputs` are rows that stand for the named inputs.
    """
    return _apply("enrich", records, steps, inputs or {})


def _apply(stage: str, records: Any, steps: Any, inputs: Mapping[str, Any]) -> Rows:
    pipeline = pipeline_of(steps)
    declared = Inputs(pipeline) if pipeline else None

    def read(name: str) -> pl.DataFrame:
        return _frame(inputs[name]) if name in inputs else declared.table(name) if declared else Context().input(name)

    found: list[pl.DataFrame] = []
    context = Context(
        input=read, report=found.append, spelling=pipeline.validation.spelling if pipeline else Spelling()
    )
    frame = _frame(records).drop(LINE, strict=False).with_row_index(LINE, 1).cast({LINE: pl.Int64})
    has_columns = frame.width > 1 or frame.height > 0  # An empty list does not tell them.
    frame = frame.with_columns(_parts(frame)) if pipeline and pipeline.extract.has_parts else frame
    parsed = pipeline.plan.steps(stage) if pipeline else _parse(Steps, steps)
    return _rows(records, pl.concat(apply_steps(parsed, [frame], context)) if has_columns else frame, found)


def pipeline_of(declared: Any) -> Pipeline | None:
    if isinstance(declared, str | Path):
        return load_pipeline(declared)
    return declared if isinstance(declared, Pipeline) else None


def _parse(model: Any, declared: Any) -> Any:
    try:
        return TypeAdapter(model).validate_python(declared)
    except ValidationError as error:
        raise PipelineError(in_words(error)) from None


def _frame(records: Any) -> pl.DataFrame:
    return from_users(records) if kind_of(records) else from_records(records)


def _parts(records: Any) -> pl.Series:
    """Each record's `_part`, which is null unless it is given."""
    if not kind_of(records):
        return pl.Series(PART, [_as_dict(record).get(PART) for record in records], pl.String, strict=False)
    given = from_users(records[[PART]])[PART] if PART in records.columns else [None] * len(records)
    return pl.Series(PART, given).cast(pl.String)


def _chunk(records: Any, layout: Layout, context: Context) -> Chunk:
    """A frame is read like a Parquet file, and a list like a JSON list."""
    if kind_of(records):
        return formats.users_chunk(records, layout)
    texts = pl.Series([to_json(record) for record in records], dtype=pl.Binary)
    rows = formats.json_objects(texts, layout, FileInfo(), Limits()).with_row_index(LINE, 1).cast({LINE: pl.Int64})
    others = rows.filter(~pl.col(formats.OBJECT))
    context.set_aside(problems(others, "record", "not a dict."), others.height)
    rows, known = rows.filter(formats.OBJECT).drop(formats.OBJECT), _typed_moments(records, layout)
    return Chunk(rows, lambda lines: texts.gather(lines - 1).cast(pl.String), known=known)


def _typed_moments(records: Any, layout: Layout) -> Known:
    """Find the values that were given as dates. In JSON they look like text, so they are found by leaving them out."""
    if not (names := [name for name, column in layout.columns.items() if column.format]):
        return Known()
    texts = pl.Series([to_json(without_moments(record)) for record in records], dtype=pl.Binary)
    rest = formats.json_objects(texts, layout, FileInfo(), Limits())
    return Known(typed={name: rest[name].is_null().arg_true().cast(pl.Int64) + 1 for name in names})


def _rows(given: Any, valid: pl.DataFrame, found: list[pl.DataFrame]) -> Rows:
    errors: dict[int, list[dict[str, Any]]] = {}
    for problem in in_file_order(found).iter_rows(named=True):
        errors.setdefault(problem["line"] - 1, []).append({key: problem[key] for key in ("column", "rule", "message")})
    valid, kind = valid.drop(PLACE, strict=False), kind_of(given)
    if kind is None:
        invalid = [{**_as_dict(given[at]), "errors": listed} for at, listed in errors.items()]
        return Rows(to_records(valid), invalid)
    if kind == "pandas":
        return Rows(for_users(valid, kind), given.iloc[list(errors)].assign(errors=list(errors.values())))
    listed = pl.Series(
        list(errors.values()), dtype=pl.List(pl.Struct(dict.fromkeys(("column", "rule", "message"), pl.String)))
    )
    return Rows(for_users(valid, kind), given[list(errors)].with_columns(errors=listed))


def _as_dict(record: Any) -> Mapping[str, Any]:
    return record if isinstance(record, Mapping) else {"record": record}
