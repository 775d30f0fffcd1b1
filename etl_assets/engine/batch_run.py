"""The one function that runs a batch, for the command line, Python and Dagster alike."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from etl_assets.core.errors import PipelineError
from etl_assets.engine import alerts, error_report, intake, load, outcome
from etl_assets.engine.attempt import NotReady, attempt, report, result_of, standing
from etl_assets.engine.dry_run import dry_run
from etl_assets.engine.job import ROW_STAGES, Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Target
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def run_batches(job: Job, targets: Iterable[Target], request: Request) -> Iterator[BatchResult]:
    """One bad batch never stops the others. A wrong pipeline does."""
    done: dict[str, BatchResult] = {}
    for target in targets:
        result = run_batch(job, target, request, done)
        if done.get(result.batch) is not result:
            done[result.batch] = result
            yield result


def run_batch(job: Job, target: Target, request: Request, done: Mapping[str, BatchResult] = {}) -> BatchResult:
    """An arrival that turns out to be a batch that is `done` already has that result."""
    name, offers = target.batch, target.offers
    try:
        if request.dry_run:
            return dry_run(job, target)
        if name is None:
            name, offers = intake.receive_by_arrival(job, offers[0], resend=request.resend), ()
        if name in done and not offers:
            return done[name]
        with Batch.locked(job.store, name) as batch:
            for offer in offers:
                intake.receive(job, batch, offer, resend=request.resend)
            result = _settle(job, batch, request)
    except PipelineError:
        raise
    except NotReady as error:
        return BatchResult(job.pipeline.name, name or "", "failed", str(error))
    except Exception as error:
        result = _outside_any_stage(job, name or offers[0].name, error, request)
    if not request.dry_run:
        alerts.announce(job, result, None if target.batch else target.offers[0].name)
    return result


def _settle(job: Job, batch: Batch, request: Request) -> BatchResult:
    """Bring the destinations in line with the batch's current delivery. The caller holds the batch's lock."""
    manifest = batch.manifest
    current, interrupted = manifest.current, manifest.delivery(manifest.publishing)
    whole = "load" in request.stages
    if whole and interrupted and interrupted is not current and not interrupted.undone:
        attempt(job, batch, interrupted, Request(run_id=request.run_id))
    result = _run_current(job, batch, current, request) if current else None
    live = manifest.live
    held_back = result and result.status == "held" and live is not current
    if whole and result and held_back and live and not live.undone and not _is_in_place(job, batch, live):
        attempt(job, batch, live, Request(run_id=request.run_id))
        return replace(result, revision=manifest.revision)
    if whole and manifest.owes_undo and (result is None or result.status == "held"):
        _withdraw(job, batch)
        return replace(result, revision=manifest.revision) if result else _nothing(job, batch, "undone")
    return result or _nothing(job, batch, "unchanged")


def _run_current(job: Job, batch: Batch, delivery: Delivery, request: Request) -> BatchResult:
    if not request.force and _is_settled(job, batch, delivery, request):
        stale = delivery.outcome.version != job.version
        message = "The pipeline has changed since. Run this batch by name, or use --stale." if stale else ""
        message = " ".join(filter(None, [message, _ignored(batch)]))
        return replace(result_of(job, batch, delivery), status="unchanged", message=message)
    if request.stages.isdisjoint(ROW_STAGES):
        standing(job, batch, delivery, tuple(delivery.stages) or (() if delivery.outcome.at else ("extract",)))
        return replace(report(job, batch, delivery), status="pending")
    return attempt(job, batch, delivery, request)


def _is_settled(job: Job, batch: Batch, delivery: Delivery, request: Request) -> bool:
    last, manifest = delivery.outcome, batch.manifest
    if last.status != "loaded" or manifest.published != delivery.number or manifest.publishing:
        return False
    stale = last.version != job.version
    if request.stale and (stale or "load" not in delivery.stages or _inputs_changed(job, delivery)):
        return False
    return "load" not in request.stages or _is_in_place(job, batch, delivery)


def _is_in_place(job: Job, batch: Batch, delivery: Delivery) -> bool:
    """Whether nobody has deleted its output. A destination that was added since is not looked for."""
    last, parcel = delivery.outcome, load.parcel_of(job, batch, delivery)
    written = {output.destination for output in last.outputs}
    return all(
        entry.target.holds(parcel, job.publisher)
        for entry in job.pipeline.load
        if last.version == job.version or entry.target.label(parcel.root, batch.name) in written
    )


def _inputs_changed(job: Job, delivery: Delivery) -> bool:
    return any(job.inputs.hash(name) != digest for name, digest in delivery.outcome.fetched.items())


def _ignored(batch: Batch) -> str:
    last = batch.manifest.deliveries[-1]
    return (
        f"A delivery of {last.file} was undone. To load it after all, run that file with --resend."
        if last.undone
        else ""
    )


def _withdraw(job: Job, batch: Batch) -> None:
    manifest = batch.manifest
    delivery = manifest.out[-1]
    batch.scratch.mkdir(parents=True, exist_ok=True)
    try:
        for entry in job.pipeline.load:
            entry.target.withdraw(load.parcel_of(job, batch, delivery), job.publisher)
        job.publisher.commit()
    finally:
        job.publisher.abort()
    manifest.published = manifest.publishing = None
    manifest.revision += 1
    batch.save()


def _nothing(job: Job, batch: Batch, status: str) -> BatchResult:
    result = BatchResult(job.pipeline.name, batch.name, "undone", _ignored(batch), revision=batch.manifest.revision)
    return replace(_with_bare_report(batch, result), status=status)  # type: ignore[arg-type]


def _outside_any_stage(job: Job, name: str, error: Exception, request: Request) -> BatchResult:
    """A fetch failed, say, or the state folder is full. The ledger stays as it was."""
    result = BatchResult(job.pipeline.name, name, *outcome.in_words(error, job.pipeline))
    if not request.dry_run:
        with suppress(Exception), Batch.locked(job.store, name) as batch:
            return _with_bare_report(batch, result)
    return result


def _with_bare_report(batch: Batch, result: BatchResult) -> BatchResult:
    folder = batch.folder_of(None)
    error_report.write_pages(folder, result, error_report.write_rejects(folder, []))
    return replace(result, report=folder / error_report.HTML, rejects=folder / error_report.REJECTS)
