"""Runs some or all stages on one delivery, and writes down what came of it."""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations.contract import Written
from etl_assets.engine import error_report, load, outcome
from etl_assets.engine.flow import Flow, drain
from etl_assets.engine.guards import guards
from etl_assets.engine.job import ROW_STAGES, Job, Request
from etl_assets.engine.rejects import all_problems
from etl_assets.engine.result import BatchResult
from etl_assets.store.batch import Batch
from etl_assets.store.home import replace_file
from etl_assets.store.manifest import Delivery, Run, StageRecord

PREVIEWS = "previews.json"
_RUNS_KEPT = 20


class NotReady(Failed):
    """A stage was asked for without the stored result that it starts from."""


def attempt(job: Job, batch: Batch, delivery: Delivery, request: Request) -> BatchResult:
    wanted = _last_group(request)
    job.try_inputs()
    batch.scratch.mkdir(parents=True, exist_ok=True)
    kept = standing(job, batch, delivery, ROW_STAGES[: ROW_STAGES.index(wanted[0])])
    flow = Flow(job, batch, delivery, batch.scratch, kept, guards=guards if "load" in wanted else lambda _: [])
    written, error = None, None
    try:
        check_name(job, delivery)
        if "validate" in kept:
            flow.pass_gate(list(kept)[-1])
        if "load" in wanted:
            written = _publish(flow)
        else:
            _run_to(flow, wanted[-1])
    except Exception as raised:
        error = flow.earliest(raised)
    finally:
        job.publisher.abort()
    try:
        return _record(flow, written, error, request)
    except OSError as raised:
        already = f" Already written: {', '.join(one.destination for one in written)}." if written else ""
        raise Failed(outcome.in_words(raised, job.pipeline)[1] + already) from None


def _last_group(request: Request) -> list[str]:
    """The last consecutive stages that were asked for. A gap needs a stored result, so all before it stand too."""
    group: list[str] = []
    for before, stage in zip((None, *ROW_STAGES), ROW_STAGES, strict=False):
        if stage in request.stages:
            group = [*group, stage] if before in group else [stage]
    return group


def standing(job: Job, batch: Batch, delivery: Delivery, stages: tuple[str, ...]) -> dict[str, StageRecord]:
    """The stored results of these stages. Raises NotReady unless each is there and up to date."""
    for stage in stages:
        record = delivery.stages.get(stage)
        if (
            record
            and record.version == job.versions[stage]
            and not (record.pruned and (record.stored or record.problems))
        ):
            continue
        state = "out of date" if record and not record.pruned else "missing"
        held = delivery.outcome.status == "held" and delivery.outcome.version == job.version
        why = f" The batch is held: {delivery.outcome.message}" if held else ""
        how = " with force" if record and record.pruned else ""
        raise NotReady(
            f"The result of {stage} for {batch.name} is {state}. Run {stage} and the stages after it{how}.{why}"
        )
    return {stage: delivery.stages[stage] for stage in stages}


def check_name(job: Job, delivery: Delivery) -> None:
    if job.pipeline.extract.batch_of(delivery.file) is None:
        raise Held(
            f'The name {delivery.file} does not match "batch" under extract. Rename the file, or widen the pattern.'
        )


def _run_to(flow: Flow, stage: str) -> None:
    drain(flow.rows(stage))
    if stage != "extract":
        flow.pass_gate(stage)


def _publish(flow: Flow) -> list[Written]:
    batch, delivery = flow.batch, flow.delivery
    with load.claims(flow.job, batch, delivery):
        written = load.stage_destinations(flow)
        batch.manifest.publishing = delivery.number
        batch.save()
        flow.job.publisher.commit()
    return written


def _record(flow: Flow, written: list[Written] | None, error: Exception | None, request: Request) -> BatchResult:
    job, batch, delivery, manifest = flow.job, flow.batch, flow.delivery, flow.batch.manifest
    fresh = {
        stage: flow.runs[stage].record(job.versions[stage], batch.results(delivery) / f"{stage}-{uuid.uuid4().hex[:8]}")
        for stage in outcome.finished(flow, error)
    }
    previous = delivery.outcome
    delivery.stages = {**flow.kept, **fresh, **({} if written or error else _still_standing(job, delivery, fresh))}
    if written or error or previous.status not in ("loaded", "incomplete"):
        delivery.outcome = outcome.describe(flow, delivery.stages, written, error)
        repeated = (previous.status, previous.version) == (delivery.outcome.status, job.version)
        delivery.outcome.tries = previous.tries + 1 if repeated else 1
    if written:
        manifest.published, manifest.publishing, delivery.was_published = delivery.number, None, True
    run = Run(at=datetime.now(UTC), status=delivery.outcome.status, version=job.version, id=request.run_id)
    delivery.runs = [*delivery.runs[1 - _RUNS_KEPT :], run]
    manifest.revision += 1
    _keep_previews(flow, fresh)
    result = report(job, batch, delivery)
    batch.save()
    batch.sweep(delivery)
    if result.status == "loaded":
        shutil.rmtree(batch.memo(delivery), ignore_errors=True)
    return result if written or error else replace(result, status="pending", message="")


def _still_standing(job: Job, delivery: Delivery, fresh: Mapping[str, StageRecord]) -> dict[str, StageRecord]:
    """Later results outlast a stage that was run again only if it cannot have given other rows."""
    before = delivery.stages
    if all(stage == "extract" and stage in before and before[stage].version == job.versions[stage] for stage in fresh):
        return {stage: record for stage, record in before.items() if stage not in fresh}
    return {}


def _keep_previews(flow: Flow, fresh: Mapping[str, StageRecord]) -> None:
    path = flow.batch.folder_of(flow.delivery) / PREVIEWS
    earlier = json.loads(path.read_bytes()) if len(fresh) < len(flow.delivery.stages) and path.exists() else {}
    replace_file(path, json.dumps(earlier | {stage: flow.runs[stage].preview() for stage in fresh}).encode())


def report(job: Job, batch: Batch, delivery: Delivery) -> BatchResult:
    """Write the error report from the stored results."""
    folder = batch.folder_of(delivery)
    spools = [batch.problems(delivery, record) for record in delivery.stages.values()]
    file = None if job.pipeline.plan.sensitive else job.kept(batch, delivery, batch.scratch)
    groups = error_report.write_rejects(folder, all_problems(spools, file))
    outcome.add_problems(delivery.outcome, groups)
    result = result_of(job, batch, delivery)
    error_report.write_pages(folder, result, groups)
    return result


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
