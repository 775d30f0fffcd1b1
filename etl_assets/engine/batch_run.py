"""The one function that runs a batch, for the command line, Python and Dagster alike."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from etl_assets.core.errors import PipelineError
from etl_assets.engine import alerts, intake, outcome, recording
from etl_assets.engine.dry_run import dry_run
from etl_assets.engine.job import Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Target
from etl_assets.engine.settle import settle
from etl_assets.engine.stored import NotReady
from etl_assets.store.batch import Batch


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
            result = settle(job, batch, request)
    except PipelineError as error:
        if not request.dry_run:
            alerts.stopped(job, "runs", error)
        raise
    except NotReady as error:
        return BatchResult(job.pipeline.name, name or "", "failed", str(error))
    except Exception as error:
        result = _outside_any_stage(job, name or offers[0].name, error, request)
    if not request.dry_run:
        if target.batch is None and job.pipeline.extract.place == "http":
            job.store.set_note(
                intake.FETCH_FAILED, str(time.time()) if name is None and result.status == "failed" else ""
            )
        alerts.stopped(job, "runs", None)
        alerts.announce(job, result, None if target.batch else target.offers[0].name)
    return result


def _outside_any_stage(job: Job, name: str, error: Exception, request: Request) -> BatchResult:
    """A fetch failed, say, or the state folder is full. The ledger stays as it was."""
    result = BatchResult(job.pipeline.name, name, *outcome.in_words(error, job.pipeline))
    if not request.dry_run:
        with suppress(Exception), Batch.locked(job.store, name) as batch:
            return recording.bare_report(batch, result)
    return result
