"""A batch's result as materializations and check results. Users' text goes in text and table metadata only."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import dagster as dg

from etl_assets.core.counts import Counts
from etl_assets.engine.links import desk_url
from etl_assets.engine.result import BatchResult
from etl_assets.orchestration import specs
from etl_assets.pipeline.declaration import ROW_STAGES, STAGES, Pipeline
from etl_assets.store.records import Decision, Release

ROWS, CODE_VERSION = "dagster/partition_row_count", "dagster/code_version"
Metadata = dict[str, Any]
Materialized = dg.MaterializeResult[Any]
Event = Materialized | dg.AssetObservation | dg.AssetCheckResult


def for_batch(pipeline: Pipeline, result: BatchResult) -> list[Event]:
    """All that Dagster shows of a batch. An asset comes after those that it depends on, and before its checks."""
    if result.state == "undone" or (result.state == "loaded" and not result.hash):
        return list(_without_delivery(pipeline, result))
    return [
        *_finished_stages(pipeline, result),
        *_unpublished(pipeline, result),
        *_report(pipeline, result),
        *_checks(pipeline, result),
    ]


def _without_delivery(pipeline: Pipeline, result: BatchResult) -> Iterator[Materialized]:
    """The batch is undone, or has only rows that another state folder loaded."""
    rows = result.counts.loaded
    otherwise = "These rows were loaded with another state folder." if rows else "The batch has no rows."
    metadata = {"status": result.state, "message": result.message or otherwise, **_decisions(result)}
    for stage in STAGES:
        counted = {ROWS: rows} if stage == "load" or not rows else {}
        yield _materialized(pipeline, result, stage, str(rows or "none"), counted | metadata)


def _finished_stages(pipeline: Pipeline, result: BatchResult) -> Iterator[Materialized]:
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
            specs.SCHEMA: specs.table_schema(
                record.schema, pipeline.plan.descriptions(specs.steps_through(pipeline, stage))
            ),
            **_table("preview", result.previews.get(stage, [])),
            **_particulars(result, stage),
        }
        version = f"{record.version}-{record.now:%y%m%d%H%M%S%f}"
        yield _materialized(pipeline, result, stage, version, metadata, {CODE_VERSION: record.version})


def _unpublished(pipeline: Pipeline, result: BatchResult) -> Iterator[dg.AssetObservation]:
    """Puts the cause and the counts among load's events and in its plots by time, and starts nothing downstream."""
    if not (result.ok or result.published):
        yield dg.AssetObservation(specs.asset_key(pipeline, "load"), metadata=_verdict(result) | asdict(result.counts))


def _report(pipeline: Pipeline, result: BatchResult) -> Iterator[Materialized]:
    if result.report:
        problems = sum(record.problems for record in result.stages.values())
        paths = {"report": result.report, "rejects": result.rejects}
        metadata = {ROWS: problems, **_verdict(result), **asdict(result.counts), **paths}
        yield _materialized(pipeline, result, "error_report", str(result.revision), metadata, {CODE_VERSION: "none"})


def _materialized(
    pipeline: Pipeline,
    result: BatchResult,
    stage: str,
    version: str,
    metadata: Metadata,
    tags: dict[str, str] | None = None,
) -> Materialized:
    amended = "".join(f"+{one.overlay[:12]}" for one in result.amendments[-1:])
    data_version = dg.DataVersion(f"{result.hash[:12]}{amended}-{version}")
    return dg.MaterializeResult(
        asset_key=specs.asset_key(pipeline, stage),
        metadata=metadata | _desk(result),
        data_version=data_version,
        tags=tags,
    )


def _particulars(result: BatchResult, stage: str) -> Metadata:
    if stage == "extract":
        parts = ", ".join(result.stages[stage].parts)[:2_000]
        more = {"parts": parts, "amendments": "\n".join(map(str, result.amendments))}
        return {"file": result.file, "sha256": result.hash} | {name: one for name, one in more.items() if one}
    if stage == "load":
        outputs = [
            {"destination": one.destination, "rows": one.rows, "removed": one.removed, "outranked": one.outranked}
            for one in result.outputs
        ]
        return {"status": result.state, **_decisions(result), **_table("destinations", outputs)}
    return {}


def _table(name: str, rows: list[Metadata]) -> Metadata:
    if not rows:
        return {}
    schema = specs.table_schema({key: "int" if isinstance(value, int) else "string" for key, value in rows[0].items()})
    return {name: dg.MetadataValue.table([dg.TableRecord(row) for row in rows], schema)}


def _decisions(result: BatchResult) -> Metadata:
    def told(one: Release | Decision) -> str:
        return f"By {one.by} on {one.at:%Y-%m-%d %H:%M} UTC{one.reason and ': '}{one.reason}"

    made = {"released": "\n".join(map(told, result.releases)), "undone": result.undo and told(result.undo)}
    return {name: text for name, text in made.items() if text}


def _desk(result: BatchResult) -> Metadata:
    url = desk_url(result.pipeline, result.batch)
    return {"desk": dg.MetadataValue.url(url)} if url else {}


def _verdict(result: BatchResult) -> Metadata:
    problems = [
        {"column": kind.column or "(record)", "rule": kind.rule, "stage": kind.stage, "count": kind.count}
        for kind in result.problems
    ]
    return {
        "verdict": f"{result.state}. {result.message}".strip(),
        **_decisions(result),
        "read": result.counts.read,
        "rejected": result.counts.rejected,
        "error_rate": result.counts.rejected / max(result.counts.read + result.counts.added, 1),
        **_table("main problems", problems),
        **_desk(result),
    }


def _checks(pipeline: Pipeline, result: BatchResult) -> Iterator[dg.AssetCheckResult]:
    """The results of the checks that the batch reached."""

    def check(name: str, stage: str, passed: bool, metadata: Metadata, *, warns: bool = False) -> dg.AssetCheckResult:
        severity = dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR
        key = specs.asset_key(pipeline, stage)
        return dg.AssetCheckResult(passed=passed, asset_key=key, check_name=name, metadata=metadata, severity=severity)

    held = result.status == "held"
    if "extract" in result.stages:
        found = " ".join(result.drift.values())
        yield check(specs.COLUMN_DRIFT, "extract", not found, {"drift": found or "none"}, warns=True)
    if "validate" in result.stages or held:
        released = bool(result.releases) and not held
        metadata = _verdict(result) | ({"report": result.report} if result.report else {})
        yield check(specs.QUALITY_GATE, "validate", not (held or released), metadata, warns=released)
    if "validate" in result.stages:
        found = "\n".join(result.warnings)
        yield check(specs.WARNINGS, "validate", not found, {"warnings": found or "none"}, warns=True)
    if "enrich" in result.stages:
        missing = sum(record.incomplete for record in result.stages.values())
        yield check(specs.ENRICHMENT, "enrich", not missing, {"rows without an answer": missing})
    if result.published:
        counted = {f"counted by destination {number}": one.rows for number, one in enumerate(result.outputs, 1)}
        whole = [one for load, one in zip(pipeline.load, result.outputs, strict=False) if load.takes_all]
        agreed = result.status == "unchanged" or all(one.rows == result.counts.loaded for one in whole)
        yield check(specs.RECONCILIATION, "load", result.counts.balanced and agreed, asdict(result.counts) | counted)
    elif result.status == "failed":
        yield check(specs.RECONCILIATION, "load", False, _verdict(result) | asdict(result.counts))
