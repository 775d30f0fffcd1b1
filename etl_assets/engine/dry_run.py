"""Runs a batch up to the point of loading, in a folder that is then removed."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from etl_assets.engine import intake, load, outcome
from etl_assets.engine.attempt import check_name
from etl_assets.engine.flow import Flow, drain
from etl_assets.engine.guards import guards
from etl_assets.engine.job import Job
from etl_assets.engine.recording import result_of
from etl_assets.engine.rejects import Groups, all_problems
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Target
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store


def dry_run(job: Job, target: Target) -> BatchResult:
    job.try_inputs()
    name = target.batch or target.offers[0].name
    ledger = Batch(job.store, job.store.read(name))
    with tempfile.TemporaryDirectory(prefix="etl-dry-run-") as folder:
        batch = ledger
        if target.offers:
            with Batch.locked(Store(Path(folder), job.pipeline.name), name) as batch:
                intake.receive(job, batch, target.offers[-1])
        if (delivery := batch.manifest.current) is None:
            return BatchResult(job.pipeline.name, name, "unchanged", "Every delivery of this batch was undone.")
        last = None if target.batch else intake.last_arrival(job, target.offers[0])
        if last and last.deliveries[-1].hash == delivery.hash:
            ledger = Batch(job.store, last)
        if (known := ledger.manifest.current) and known.hash == delivery.hash:
            delivery.releases = known.releases
        return _try(Flow(job, batch, delivery, Path(folder), {}, guards=partial(guards, ledger=ledger), dry_run=True))


def _try(flow: Flow) -> BatchResult:
    job, delivery, error = flow.job, flow.delivery, None
    try:
        check_name(job, delivery)
        drain(load.screened(flow)[0])
        flow.pass_gate("load")
    except Exception as raised:
        error = flow.earliest(raised)
    runs = [flow.runs[stage] for stage in outcome.finished(flow, error)]
    delivery.stages = {run.stage: run.record(job.versions[run.stage], None) for run in runs}
    delivery.outcome = outcome.describe(flow, delivery.stages, None if error else [], error)
    groups = Groups()
    for frame in all_problems([run.problems for run in runs], None):
        groups.add(frame)
    outcome.add_problems(delivery.outcome, groups.most_frequent())
    result = result_of(job, flow.batch, delivery)
    message = f"Dry run: nothing was written. {result.message}".strip()
    return replace(result, message=message, report=None, rejects=None, sample=runs[-1].preview() if runs else [])
