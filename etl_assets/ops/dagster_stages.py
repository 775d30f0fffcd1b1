"""The stages as ops for a job of your own. Rows go in and out as a list of dicts, or as a pandas or Polars frame."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import TypeAdapter

from etl_assets.core.counts import Counts
from etl_assets.core.errors import EtlError, Failed
from etl_assets.core.frames import kind_of
from etl_assets.engine.gate import LIMITS
from etl_assets.engine.in_memory import Rows, enrich, pipeline_of, transform, validated
from etl_assets.formats.common_keys import CommonKeys
from etl_assets.ops.declared import declaring
from etl_assets.ops.loading import destinations_of, load
from etl_assets.pipeline.checks import check_totals
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.sections import Gate, Validate
from etl_assets.steps.catalogue import Steps


def validate_op(declared: Pipeline | Path | Validate | Mapping[str, Any], *, name: str = "validate") -> dg.OpDefinition:
    """Gives `valid` and `invalid`, or fails if the gate is closed."""
    with declaring(name):
        pipeline = pipeline_of(declared)
        validation = pipeline.validation if pipeline else Validate.model_validate(declared)
        totals = pipeline.plan.totals if pipeline else check_totals(validation, CommonKeys())
    totals = [total for total in totals if not total.uses_control_rows]  # Those are in a file, and not among rows.
    description = f"Columns: {', '.join(validation.columns)}."
    return _gated_op(
        name, description, validation.gate, [], lambda records, _: validated(records, validation, totals, pipeline)
    )


def transform_op(steps: Any, *, name: str = "transform", gate: Mapping[str, Any] | None = None) -> dg.OpDefinition:
    """From a pipeline, its file, one step or a list of them. An input that a step names is an input of the op."""
    return _steps_op("transform", transform, steps, name, gate)


def enrich_op(steps: Any, *, name: str = "enrich", gate: Mapping[str, Any] | None = None) -> dg.OpDefinition:
    """From a pipeline, its file, one step or a list of them. An input that a step names is an input of the op."""
    return _steps_op("enrich", enrich, steps, name, gate)


def load_op(
    destinations: Any, *, name: str = "load", pipeline: str | None = None, batch: str | None = None
) -> dg.OpDefinition:
    """A run replaces the rows of its batch: the one in its run config, or else `batch`, or else its partition."""
    targets = destinations_of(destinations)
    config = {
        "batch": dg.Field(str, is_required=False, description="The name of the rows. The same name replaces them."),
        "allow_shrinking": dg.Field(bool, default_value=False, description="Let a snapshot more than halve its table."),
    }
    description = "Loads " + ", ".join(f"`{target.label(Path(), 'BATCH')}`" for target in targets)

    @dg.op(name=name, description=description, ins={"records": dg.In()}, out=dg.Out(int), config_schema=config)
    def body(context: dg.OpExecutionContext, records: Any) -> dg.Output[int]:
        options = context.op_config
        named = options.get("batch") or batch or (context.partition_key if context.has_partition_key else None)
        if not named:
            cure = 'Give "batch" to load_op or in the run config, or partition the job.'
            raise dg.Failure(f"The rows need a batch name, by which a rerun replaces them. {cure}", allow_retries=False)
        with _as_failure():
            owner = pipeline or context.job_name
            written = load(records, targets, pipeline=owner, batch=named, allow_shrinking=options["allow_shrinking"])
        return dg.Output(len(records), metadata={"batch": named} | {each.destination: each.rows for each in written})

    return body


def _steps_op(
    stage: str, apply: Callable[..., Rows], declared: Any, name: str, gate: Mapping[str, Any] | None
) -> dg.OpDefinition:
    with declaring(name):
        pipeline = pipeline_of(declared)
        steps = pipeline.plan.steps(stage) if pipeline else TypeAdapter(Steps).validate_python(declared)
        # An earlier filter may rightly have left no rows.
        own = (pipeline.validation.gate if pipeline else Gate()).model_dump() | {"min_rows": 0}
        limits = Gate.model_validate(own | dict(gate or {}))
    inputs = [] if pipeline else [needed for step in steps for needed in step.inputs]
    description = f"Steps: {', '.join(step.name for step in steps)}."
    return _gated_op(name, description, limits, inputs, lambda records, given: apply(records, pipeline or steps, given))


def _gated_op(
    name: str, description: str, gate: Gate, inputs: Sequence[str], apply: Callable[[Any, dict[str, Any]], Rows]
) -> dg.OpDefinition:
    ins = {key: dg.In() for key in ("records", *inputs)}

    @dg.op(name=name, description=description, ins=ins, out={key: dg.Out() for key in Rows._fields})
    def body(records: Any, **given: Any) -> Iterator[dg.Output[Any]]:
        with _as_failure():
            valid, invalid = apply(records, given)
        problems = _problems(invalid)
        counts = Counts(read=len(records), rejected=len(invalid))
        if reasons := [reason for limit in LIMITS if (reason := limit(gate, counts))]:
            raise dg.Failure(" ".join(reasons), metadata=problems, allow_retries=False)
        yield dg.Output(valid, "valid", metadata={"rows": len(valid)})
        yield dg.Output(invalid, "invalid", metadata={"rows": len(invalid), **problems})

    return body


def _problems(invalid: Any) -> dict[str, int]:
    lists = invalid["errors"].to_list() if kind_of(invalid) else [record["errors"] for record in invalid]
    return Counter(f"{error['column'] or 'record'}: {error['rule']}" for errors in lists for error in errors)


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except EtlError as error:
        raise dg.Failure(str(error), allow_retries=isinstance(error, Failed)) from error.__cause__
