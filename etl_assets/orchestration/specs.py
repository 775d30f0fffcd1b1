"""The six assets and their checks, written out by name."""

import keyword
import warnings
from itertools import pairwise

import dagster as dg

from etl_assets.core.dtypes import type_name
from etl_assets.core.secrets import redact
from etl_assets.pipeline.declaration import STAGES, Pipeline

QUALITY_GATE, COLUMN_DRIFT = "quality_gate", "column_drift"
ENRICHMENT, RECONCILIATION, ON_TIME = "enrichment_complete", "reconciliation", "on_time"


def asset_key(pipeline: str, stage: str) -> dg.AssetKey:
    return dg.AssetKey([pipeline, stage])


def reader_key(pipeline: str) -> str:
    return f"stages_of_{pipeline}"


def op_name(pipeline: str) -> str:
    """Dagster keeps Python's keywords, and a few more words, for itself."""
    reserved = (
        "context conf config meta arg_dict dict input_arg_dict output_arg_dict int str float bool input output type"
    )
    return f"{pipeline}_" if keyword.iskeyword(pipeline) or pipeline in reserved.split() else pipeline


def asset_specs(pipeline: Pipeline, partitions: dg.PartitionsDefinition) -> list[dg.AssetSpec]:
    before = {stage: [earlier] for earlier, stage in pairwise(STAGES)} | {"error_report": ["validate", "enrich"]}
    descriptions, kinds = _descriptions(pipeline), _kinds(pipeline)
    return [
        dg.AssetSpec(
            asset_key(pipeline.name, stage),
            deps=[asset_key(pipeline.name, earlier) for earlier in before.get(stage, ())],
            description=descriptions[stage],
            group_name=pipeline.name,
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
            f"Under {gate.max_error_rate:%} of the records are rejected, and nothing else holds the batch.",
        ),
        COLUMN_DRIFT: ("extract", "The file has the declared columns and no others."),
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
                asset=asset_key(pipeline.name, stage),
                description=description,
                blocking=name == QUALITY_GATE,
                partitions_def=partitions,
            )
            for name, (stage, description) in checks.items()
        ]
    if pipeline.expect_every:
        description = f"Something arrives at least every {pipeline.expect_every}."
        specs.append(dg.AssetCheckSpec(ON_TIME, asset=asset_key(pipeline.name, "extract"), description=description))
    return specs


def _descriptions(pipeline: Pipeline) -> dict[str, str]:
    def steps(stage: str) -> str:
        return ", ".join(step.name for step in pipeline.plan.steps(stage)) or "none"

    validation = pipeline.validation
    destinations = ", ".join(f"`{load.target.label(pipeline.root, 'BATCH')}`" for load in pipeline.load)
    destinations = destinations.replace(f"{pipeline.root}/", "")
    return {
        "extract": f"{pipeline.description} The records of `{redact(pipeline.extract.source)}`, as text.".strip(),
        "validate": f"The records that fit {len(validation.columns)} columns and {len(validation.rules)} rules.",
        "transform": f"Steps: {steps('transform')}.",
        "enrich": f"Steps: {steps('enrich')}.",
        "load": f"The rows published to {destinations}.",
        "error_report": "Every rejected record with its line and problems, and a report for the sender.",
    }


def _kinds(pipeline: Pipeline) -> dict[str, set[str]]:
    destinations = list(dict.fromkeys(load.target.kind for load in pipeline.load))
    scheme, found, _ = pipeline.extract.source.partition("://")
    return {"extract": {scheme.lower() if found else "file"}, "load": set(destinations[:3]), "error_report": {"csv"}}


def _columns(pipeline: Pipeline, stage: str) -> dict[str, object]:
    """As far as the declaration tells. A materialization shows the columns that there were."""
    if stage == "error_report":
        return {}
    shape = pipeline.plan.shape(stage)
    types = {name: type_name(dtype) for name, dtype in pipeline.plan.schema(stage).items()}
    metadata: dict[str, object] = {"dagster/column_schema": table_schema(types)}
    if stage != "extract":
        earlier = STAGES[STAGES.index(stage) - 1]
        upstream = pipeline.plan.schema(earlier)
        lineage = {
            name: [
                dg.TableColumnDep(asset_key(pipeline.name, earlier), source)
                for source in upstream
                if source == name or (name not in upstream and source in shape.sources([name]))
            ]
            for name in types
        }
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(lineage)
    return metadata


def table_schema(types: dict[str, str]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, "unknown" if kind == "null" else kind) for name, kind in types.items()])
