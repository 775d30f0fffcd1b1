"""The six assets and their checks, written out by name."""

import keyword
import warnings
from collections.abc import Iterable, Mapping
from itertools import pairwise

import dagster as dg
import polars as pl

from etl_assets.core.dtypes import type_name
from etl_assets.core.secrets import redact
from etl_assets.pipeline.declaration import ROW_STAGES, STAGES, Pipeline
from etl_assets.pipeline.sections import Load
from etl_assets.steps.base import Step

QUALITY_GATE, COLUMN_DRIFT, WARNINGS = "quality_gate", "column_drift", "warnings"
ENRICHMENT, RECONCILIATION, ON_TIME = "enrichment_complete", "reconciliation", "on_time"
SCHEMA, LINEAGE = "dagster/column_schema", "dagster/column_lineage"
DATA_VERSION = "dagster/data_version"


def asset_key(pipeline: Pipeline, stage: str) -> dg.AssetKey:
    prefix = pipeline.dagster.key_prefix
    return dg.AssetKey([*(prefix.split("/") if prefix else ()), pipeline.name, stage])


def group_name(pipeline: Pipeline) -> str:
    return pipeline.dagster.group or pipeline.name


def job_name(pipeline: str) -> str:
    return f"{pipeline}_job"


def sensor_interval(pipeline: Pipeline) -> int:
    """In whole seconds, as Dagster takes it."""
    return max(1, int(pipeline.sensor.interval.total_seconds()))


def reader_key(pipeline: str) -> str:
    return f"stages_of_{pipeline}"


def op_name(pipeline: str) -> str:
    """The name of the pipeline's op. Dagster keeps Python's keywords, and a few more words, for itself."""
    reserved = (
        "context conf config meta arg_dict dict input_arg_dict output_arg_dict int str float bool input output type"
    )
    return f"{pipeline}_" if keyword.iskeyword(pipeline) or pipeline in reserved.split() else pipeline


def asset_specs(pipeline: Pipeline, partitions: dg.PartitionsDefinition) -> list[dg.AssetSpec]:
    before = {stage: [earlier] for earlier, stage in pairwise(STAGES)} | {"error_report": ["validate", "enrich"]}
    descriptions, kinds = _descriptions(pipeline), _kinds(pipeline)
    return [
        dg.AssetSpec(
            asset_key(pipeline, stage),
            deps=[asset_key(pipeline, earlier) for earlier in before.get(stage, ())],
            description=descriptions[stage],
            group_name=group_name(pipeline),
            owners=pipeline.dagster.owners,
            tags=pipeline.dagster.tags,
            kinds=kinds.get(stage, {"polars"}),
            metadata=_columns(pipeline, stage),
            partitions_def=partitions,
            skippable=True,
        ).with_io_manager_key(reader_key(pipeline.name))
        for stage in STAGES
    ]


def check_specs(pipeline: Pipeline, partitions: dg.PartitionsDefinition) -> list[dg.AssetCheckSpec]:
    gate = pipeline.validation.gate
    checks = {
        QUALITY_GATE: (
            "validate",
            f"Under {gate.max_error_rate:%} of the records are rejected, and nothing else holds the batch, "
            "such as one of `totals` or a repeat in a table.",
        ),
        COLUMN_DRIFT: ("extract", "The file has the declared columns and no others."),
        WARNINGS: (
            "validate",
            "The batch has no warning of any kind, such as one of `warnings`, or that it is unusual.",
        ),
        ENRICHMENT: ("enrich", "Every remote call was answered."),
        RECONCILIATION: (
            "load",
            "read + added = loaded + rejected + filtered + held, by the destinations' own counts.",
        ),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)
        specs = [
            dg.AssetCheckSpec(
                name,
                asset=asset_key(pipeline, stage),
                description=description,
                blocking=name == QUALITY_GATE,
                partitions_def=partitions,
            )
            for name, (stage, description) in checks.items()
        ]
    if pipeline.expectation:
        description = f"Something arrives {pipeline.expectation}."
        specs.append(dg.AssetCheckSpec(ON_TIME, asset=asset_key(pipeline, "extract"), description=description))
    return specs


def _descriptions(pipeline: Pipeline) -> dict[str, str]:
    def steps(stage: str) -> str:
        return ", ".join(step.name for step in pipeline.plan.steps(stage)) or "none"

    validation = pipeline.validation
    destinations = ", ".join(destination_label(pipeline, load) for load in pipeline.load)
    return {
        "extract": f"{pipeline.description} The records of `{redact(pipeline.extract.source)}`, as text.".strip(),
        "validate": f"The records that fit {len(validation.columns)} columns and {len(validation.rules)} rules.",
        "transform": f"Steps: {steps('transform')}.",
        "enrich": f"Steps: {steps('enrich')}.",
        "load": f"The rows published to {destinations}.",
        "error_report": "Every rejected record with its line and problems, and a report for the sender.",
    }


def destination_label(pipeline: Pipeline, load: Load) -> str:
    return f"`{load.target.label(pipeline.root, 'BATCH')}`".replace(f"{pipeline.root}/", "")


def _kinds(pipeline: Pipeline) -> dict[str, set[str]]:
    destinations = list(dict.fromkeys(load.target.kind for load in pipeline.load))
    scheme, found, _ = pipeline.extract.source.partition("://")
    return {"extract": {scheme.lower() if found else "file"}, "load": set(destinations[:3]), "error_report": {"csv"}}


def _columns(pipeline: Pipeline, stage: str) -> dict[str, object]:
    """The schema and lineage of a stage, as far as the declaration tells. A materialization shows the real columns."""
    if stage == "error_report":
        return {}
    at = ROW_STAGES.index(stage)
    schema = pipeline.plan.schema(stage)
    metadata: dict[str, object] = {SCHEMA: described_schema(pipeline, schema, steps_through(pipeline, stage))}
    if at:
        own = pipeline.plan.steps(stage) if stage != "load" else ()
        metadata[LINEAGE] = dg.TableColumnLineage(column_lineage(pipeline, ROW_STAGES[at - 1], own, schema))
    return metadata


def steps_through(pipeline: Pipeline, stage: str) -> list[Step]:
    stages = ROW_STAGES[: ROW_STAGES.index(stage) + 1]
    return [step for each in stages if each != "load" for step in pipeline.plan.steps(each)]


def column_lineage(
    pipeline: Pipeline, earlier: str, steps: Iterable[Step], names: Iterable[str]
) -> dict[str, list[dg.TableColumnDep]]:
    """For each of the columns that `steps` leave, those of the stage `earlier` that it is made of."""
    made_of = {name: {name} for name in pipeline.plan.schema(earlier)}
    for step in steps:
        made_of |= {
            name: {source for column in columns for source in made_of.get(column, ())}
            for name, columns in {**step.creates, **step.changes}.items()
        }
    key = asset_key(pipeline, earlier)
    return {name: [dg.TableColumnDep(key, source) for source in sorted(made_of.get(name, ()))] for name in names}


def described_schema(pipeline: Pipeline, schema: pl.Schema, steps: Iterable[Step]) -> dg.TableSchema:
    types = {name: type_name(dtype) for name, dtype in schema.items()}
    return table_schema(types, pipeline.plan.descriptions(steps))


def table_schema(types: dict[str, str], descriptions: Mapping[str, str] = {}) -> dg.TableSchema:
    return dg.TableSchema(
        [
            dg.TableColumn(name, "unknown" if kind == "null" else kind, descriptions.get(name) or None)
            for name, kind in types.items()
        ]
    )
