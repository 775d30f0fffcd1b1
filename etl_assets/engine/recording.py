"""Writes down what came of an attempt: the stages' results, the report and the manifest."""

import json
import shutil
import uuid
from dataclasses import replace
from datetime import UTC, datetime

from etl_assets.destinations.contract import Written
from etl_assets.engine import error_report, outcome
from etl_assets.engine.flow import Flow
from etl_assets.engine.job import Job, Request
from etl_assets.engine.rejects import all_problems
from etl_assets.engine.result import BatchResult
from etl_assets.engine.stage_run import Preview
from etl_assets.store.batch import Batch
from etl_assets.store.home import replace_file
from etl_assets.store.manifest import Delivery, Run, StageRecord

_RUNS_KEPT = 20


def record(flow: Flow, written: list[Written] | None, error: Exception | None, request: Request) -> BatchResult:
    job, batch, delivery = flow.job, flow.batch, flow.delivery
    fresh = {stage: _keep(flow, stage) for stage in outcome.finished(flow, error)}
    stages = {**flow.kept, **fresh}
    result = _conclude(flow, stages, written, error) if written or error else _note_progress(flow, stages)
    run = Run(at=datetime.now(UTC), status=result.status, version=job.version, id=request.run_id)
    delivery.runs = [*delivery.runs[1 - _RUNS_KEPT :], run]
    _keep_previews(flow, fresh)
    batch.save()
    batch.sweep(delivery)
    if result.status == "loaded":
        shutil.rmtree(batch.memo(delivery), ignore_errors=True)
    return result


def _keep(flow: Flow, stage: str) -> StageRecord:
    folder = flow.batch.results(flow.delivery) / f"{stage}-{uuid.uuid4().hex[:8]}"
    kept = flow.runs[stage].record(flow.job.versions[stage], folder)
    kept.fetched = flow.job.inputs.fetched(flow.job.pipeline.plan.inputs_of(stage))
    return kept


def _conclude(
    flow: Flow, stages: dict[str, StageRecord], written: list[Written] | None, error: Exception | None
) -> BatchResult:
    delivery, manifest, previous = flow.delivery, flow.batch.manifest, flow.delivery.outcome
    delivery.stages, delivery.partial = stages, {}
    delivery.outcome = outcome.describe(flow, stages, written, error)
    repeated = (previous.status, previous.terms) == (delivery.outcome.status, delivery.outcome.terms)
    delivery.outcome.tries = previous.tries + 1 if repeated else 1
    if written:
        manifest.published, manifest.publishing, delivery.was_published = delivery.number, None, True
    manifest.revision += 1
    return report(flow.job, flow.batch, delivery)


def _note_progress(flow: Flow, stages: dict[str, StageRecord]) -> BatchResult:
    """A subset without load passed. That overturns neither what was loaded nor a hold under these same terms."""
    job, delivery = flow.job, flow.delivery
    earlier, only_extract = delivery.partial or delivery.stages, list(stages) == ["extract"]
    if only_extract and "extract" in earlier and earlier["extract"].version == stages["extract"].version:
        stages = earlier | stages  # The same bytes were read in the same way, so what followed still stands.
    still_held = job.is_held(delivery)
    if not still_held and delivery.outcome.status not in ("loaded", "incomplete"):
        return _conclude(flow, stages, None, None)
    delivery.partial = stages
    result = replace(result_of(job, flow.batch, delivery), stages=stages)
    return result if still_held and not only_extract else replace(result, status="pending", message="")


def _keep_previews(flow: Flow, fresh: dict[str, StageRecord]) -> None:
    path, named = flow.batch.previews(flow.delivery), {kept.folder for kept in flow.delivery.records}
    earlier = json.loads(path.read_bytes()) if len(fresh) < len(named) and path.exists() else {}
    shown = earlier | {kept.folder: flow.runs[stage].preview() for stage, kept in fresh.items()}
    replace_file(path, json.dumps({folder: rows for folder, rows in shown.items() if folder in named}).encode())


def previews(job: Job, result: BatchResult) -> dict[str, Preview]:
    """The first rows of each stage. None of an earlier pipeline, to which a column was perhaps not sensitive."""
    batch = Batch(job.store, job.store.read(result.batch))
    current = batch.manifest.current
    stored = json.loads(path.read_bytes()) if current and (path := batch.previews(current)).exists() else {}
    if not result.stages or result.stages["extract"].version != job.versions["extract"]:
        return {}
    return {
        stage: stored.get(kept.folder, [])
        for stage, kept in result.stages.items()
        if kept.version == job.versions[stage]
    }


def report(job: Job, batch: Batch, delivery: Delivery) -> BatchResult:
    """Write the error report from the stored results."""
    folder = batch.folder_of(delivery)
    spools = [batch.problems(delivery, kept) for kept in delivery.stages.values()]
    file = None if job.pipeline.plan.sensitive else job.kept(batch, delivery, batch.scratch)
    groups = error_report.write_rejects(folder, all_problems(spools, file))
    outcome.add_problems(delivery.outcome, groups)
    result = result_of(job, batch, delivery)
    error_report.write_pages(folder, result, groups)
    return result


def bare_report(batch: Batch, result: BatchResult) -> BatchResult:
    """For a result that no delivery is behind."""
    folder = batch.folder_of(None)
    error_report.write_pages(folder, result, error_report.write_rejects(folder, []))
    return replace(result, report=folder / error_report.HTML, rejects=folder / error_report.REJECTS)


def result_of(job: Job, batch: Batch, delivery: Delivery) -> BatchResult:
    last, folder = delivery.outcome, batch.folder_of(delivery)
    return BatchResult(
        job.pipeline.name,
        batch.name,
        last.status,
        last.message,
        last.counts,
        folder / error_report.HTML,
        folder / error_report.REJECTS,
        last.outputs,
        last.problems,
        last.causes,
        delivery.stages,
        delivery.file,
        delivery.hash,
        batch.manifest.revision,
    )
