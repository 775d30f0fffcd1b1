"""Decides what a batch needs so that its destinations follow its current delivery. The caller holds its lock."""

from dataclasses import replace

from etl_assets.engine import load, recording
from etl_assets.engine.attempt import attempt
from etl_assets.engine.job import ROW_STAGES, Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.stored import standing
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def settle(job: Job, batch: Batch, request: Request) -> BatchResult:
    manifest = batch.manifest
    current, interrupted = manifest.current, manifest.delivery(manifest.publishing)
    whole, plain = "load" in request.stages, Request(run_id=request.run_id)
    if whole and interrupted and interrupted is not current and not interrupted.undone:
        attempt(job, batch, interrupted, plain)
    result = _run_current(job, batch, current, request) if current else None
    if not whole or (result and result.status != "held"):
        return result or _nothing(job, batch, "unchanged")
    # Nothing new can be published, so the destinations should hold the last delivery that was, if one is left.
    last_good = manifest.last_good
    if last_good and last_good is not current and (manifest.owes_undo or _is_missing(job, batch, last_good, request)):
        attempt(job, batch, last_good, plain)
    if manifest.owes_undo:
        left_over = _withdraw(job, batch)
        result = result or _nothing(job, batch, "undone", left_over)
    return replace(result, revision=manifest.revision) if result else _nothing(job, batch, "unchanged")


def _run_current(job: Job, batch: Batch, delivery: Delivery, request: Request) -> BatchResult:
    if not request.force and _is_settled(job, batch, delivery, request):
        stale = delivery.outcome.version != job.version
        message = "The pipeline has changed since. Run this batch by name, or use --stale." if stale else ""
        message = " ".join(filter(None, [message, _ignored(batch)]))
        return replace(recording.result_of(job, batch, delivery), status="unchanged", message=message)
    if request.unattended and job.is_held(delivery) and not batch.manifest.unfinished:
        return recording.result_of(job, batch, delivery)
    if request.stages.isdisjoint(ROW_STAGES):
        standing(job, batch, delivery, tuple(delivery.stages) or (() if delivery.outcome.at else ("extract",)))
        return recording.report(job, batch, delivery)
    return attempt(job, batch, delivery, request)


def _is_settled(job: Job, batch: Batch, delivery: Delivery, request: Request) -> bool:
    last, manifest = delivery.outcome, batch.manifest
    if last.status != "loaded" or manifest.published != delivery.number or manifest.publishing:
        return False
    if request.stale and (last.version != job.version or _inputs_changed(job, delivery)):
        return False
    return "load" not in request.stages or not _is_missing(job, batch, delivery, request)


def _is_missing(job: Job, batch: Batch, delivery: Delivery, request: Request) -> bool:
    """Whether somebody has deleted its output. A destination that was added since is not looked for."""
    last, parcel = delivery.outcome, load.parcel_of(job, batch, delivery)
    stale, written = last.version != job.version, {output.destination for output in last.outputs}
    targets = [entry.target for entry in job.pipeline.load if not (stale and request.unattended)]
    wanted = [target for target in targets if not stale or target.label(parcel.root, batch.name) in written]
    return not all(target.holds(parcel, job.publisher) for target in wanted)


def _inputs_changed(job: Job, delivery: Delivery) -> bool:
    fetched = (item for record in delivery.stages.values() for item in record.fetched.items())
    return any(job.inputs.hash(name) != digest for name, digest in fetched)


def _ignored(batch: Batch) -> str:
    manifest = batch.manifest
    last, seen = manifest.deliveries[-1], {sighting.hash for sighting in manifest.files.values()}
    if not last.undone or last.hash not in seen:
        return ""
    return f"A delivery of {last.file} was undone. To load it after all, run that file with --resend."


def _withdraw(job: Job, batch: Batch) -> list[str]:
    """Returns the outputs that the pipeline no longer names, and so cannot reach."""
    manifest, targets = batch.manifest, [entry.target for entry in job.pipeline.load]
    outputs = [output.destination for delivery in manifest.out for output in delivery.outcome.outputs]
    parcel = load.parcel_of(job, batch, manifest.out[-1])
    batch.scratch.mkdir(parents=True, exist_ok=True)
    try:
        emptied = [target.withdraw(parcel, job.publisher).destination for target in targets]
        job.publisher.commit()
    finally:
        job.publisher.abort()
    manifest.published = manifest.publishing = None
    manifest.revision += 1
    batch.save()
    return [output for output in outputs if output not in emptied]


def _nothing(job: Job, batch: Batch, status: str, left_over: list[str] | None = None) -> BatchResult:
    left = (
        f"The pipeline no longer writes {', '.join(left_over)}, so remove the rows there yourself. "
        if left_over
        else ""
    )
    result = BatchResult(
        job.pipeline.name, batch.name, "undone", left + _ignored(batch), revision=batch.manifest.revision
    )
    result = recording.bare_report(batch, result)
    return result if status == "undone" else replace(result, status="unchanged")
