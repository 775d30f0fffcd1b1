"""A batch's result as materializations and check results. Users' text goes in text and table metadata only."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import dagster as dg

from etl_assets.core.counts import Counts
from etl_assets.engine.result import BatchResult
from etl_assets.orchestration import specs
from etl_assets.pipeline.declaration import ROW_STAGES, STAGES, Pipeline

ROWS = "dagster/partition_row_count"
Metadata = dict[str, Any]
Event = dg.MaterializeResult[Any] | dg.AssetCheckResult


def materializations(pipeline: Pipeline, result: BatchResult) -> Iterator[dg.MaterializeResult[Any]]:
    """Of the stages that finished. A batch with no delivery left has zero rows in all of them."""
    if result.ok and not result.hash:
        for stage in STAGES:
            yield _materialized(
                pipeline, result, stage, "none", {ROWS: 0, "status": result.status, "message": result.message}
            )
        return
    so_far = Counts()
    for stage in [stage for stage in ROW_STAGES if stage in result.stages]:
        record = result.stages[stage]
        so_far += record.counts
        if stage == "load" and not result.published:
            break
        counts = result.counts if stage == "load" else so_far
        metadata = {
            ROWS: record.rows,
            **{
                name: count
                for name, count in asdict(counts).items()
                if stage == "load" or name not in ("loaded", "held")
            },
            **record.notes,
            "seconds": record.seconds,
            "dagster/column_schema": specs.table_schema(record.schema),
            **_table("preview", result.previews.get(stage, [])),
            **_particulars(result, stage),
        }
        yield _materialized(pipeline, result, stage, f"{record.version}-{record.now:%y%m%d%H%M%S%f}", metadata)
    if result.report:
        problems = sum(record.problems for record in result.stages.values())
        paths = {"report": result.report, "rejects": result.rejects}
        yield _materialized(
            pipeline, result, "error_report", str(result.revision), {ROWS: problems, **_verdict(result), **paths}
        )


def _materialized(
    pipeline: Pipeline, result: BatchResult, stage: str, version: str, metadata: Metadata
) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        asset_key=specs.asset_key(pipeline, stage),
        metadata=metadata,
        data_version=dg.DataVersion(f"{result.hash[:12]}-{version}"),
    )


def _particulars(result: BatchResult, stage: str) -> Metadata:
    if stage == "extract":
        return {"file": result.file, "sha256": result.hash}
    if stage == "load":
        outputs = [
            {"destination": one.destination, "rows": one.rows, "removed": one.removed, "outranked": one.outranked}
            for one in result.outputs
        ]
        return {"status": result.status, **_table("destinations", outputs)}
    return {}


def _table(name: str, rows: list[Metadata]) -> Metadata:
    if not rows:
        return {}
    schema = specs.table_schema({key: "int" if isinstance(value, int) else "string" for key, value in rows[0].items()})
    return {name: dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)}


def _verdict(result: BatchResult) -> Metadata:
    problems = [
        {"column": kind.column or "(record)", "rule": kind.rule, "stage": kind.stage, "count": kind.count}
        for kind in result.problems
    ]
    return {
        "verdict": f"{result.status}. {result.message}".strip(),
        "read": result.counts.read,
        "rejected": result.counts.rejected,
        "error_rate": result.counts.rejected / max(result.counts.read, 1),
        **_table("main problems", problems),
    }


def checks(pipeline: Pipeline, result: BatchResult) -> Iterator[dg.AssetCheckResult]:
    def check(name: str, stage: str, passed: bool, metadata: Metadata) -> dg.AssetCheckResult:
        severity = dg.AssetCheckSeverity.WARN if name == specs.COLUMN_DRIFT else dg.AssetCheckSeverity.ERROR
        key = specs.asset_key(pipeline, stage)
        return dg.AssetCheckResult(passed=passed, asset_key=key, check_name=name, metadata=metadata, severity=severity)

    if "extract" in result.stages:
        found = " ".join(result.drift)
        yield check(specs.COLUMN_DRIFT, "extract", not found, {"drift": found or "none"})
    if "validate" in result.stages or result.status not in ("failed", "pending"):
        report = {"report": result.report} if result.report else {}
        yield check(specs.QUALITY_GATE, "validate", result.status != "held", _verdict(result) | report)
    if "enrich" in result.stages:
        missing = sum(record.incomplete for record in result.stages.values())
        yield check(specs.ENRICHMENT, "enrich", not missing, {"rows without an answer": missing})
    if result.stages and result.status != "pending":
        counted = {f"counted by destination {number}": one.rows for number, one in enumerate(result.outputs, 1)}
        whole = [one for load, one in zip(pipeline.load, result.outputs, strict=False) if load.takes_all]
        agreed = result.status == "unchanged" or all(one.rows == result.counts.loaded for one in whole)
        yield check(specs.RECONCILIATION, "load", result.counts.balanced and agreed, asdict(result.counts) | counted)


def for_partition(event: Event, key: str) -> Any:
    """In a run of several partitions, a result would stand for all of them. These events name their own."""
    assert event.asset_key
    if isinstance(event, dg.MaterializeResult):
        tags = {"dagster/data_version": event.data_version.value} if event.data_version else {}
        return dg.AssetMaterialization(event.asset_key, metadata=event.metadata, partition=key, tags=tags)
    return dg.AssetCheckEvaluation(
        event.asset_key,
        str(event.check_name),
        event.passed,
        event.metadata,
        severity=event.severity,
        blocking=event.check_name == specs.QUALITY_GATE,
        partition=key,
    )
