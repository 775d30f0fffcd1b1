"""What a run does, for the command line, Python and Dagster alike.

It receives a batch's new files, asks each destination what it holds of the batch, and does the difference.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from etl_assets.core.errors import Failed, PipelineError
from etl_assets.engine import alerts, receive, record, stored
from etl_assets.engine.attempt import attempt
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Target
from etl_assets.engine.session import Request, Session
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery


def run_batches(session: Session, targets: Iterable[Target], request: Request) -> Iterator[BatchResult]:
    """One result for each batch. One bad batch never stops the others; a wrong pipeline does."""
    done: dict[str, BatchResult] = {}
    for target in targets:
        with alerts.if_stopped(session, "runs", PipelineError):
            result = _run_batch(session, target, request, done)
        if done.get(result.batch) is not result:
            done[result.batch] = result
            yield record.as_dry_run(result) if session.dry_run else result


def _run_batch(session: Session, target: Target, request: Request, done: Mapping[str, BatchResult]) -> BatchResult:
    """Receive a batch's new files, and bring every destination in line with its current delivery."""
    name, offers = target.batch, target.offers
    try:
        if name is None:
            name, offers = receive.as_a_batch(session, offers[0], resend=request.resend), ()
        if name in done and not offers:
            return done[name]
        with Batch.locked(session.store, name) as batch:
            for offer in offers:
                receive.into(session, batch, offer, resend=request.resend)
            whole = "load" in request.stages
            result = _bring_in_line(session, batch, request) if whole else _run_subset(session, batch, request)
    except PipelineError:
        raise
    except stored.NotReady as error:
        return BatchResult(session.pipeline.name, name or "", "failed", str(error))
    except Exception as error:
        result = record.outside_any_stage(session, name or offers[0].name, error)
    alerts.announce(session, result, None if target.batch else target.offers[0].name)
    return result


def _bring_in_line(session: Session, batch: Batch, request: Request) -> BatchResult:
    manifest, whole = batch.manifest, Request(run_id=request.run_id)
    holdings = _ask_destinations(session, batch)
    if undone := holdings.undone_elsewhere():
        manifest.undone(undone)
        batch.save()
    for delivery in holdings.forerunners():
        _attempt(session, batch, delivery, whole, holdings)
    current = manifest.current
    result = _run_current(session, batch, current, request, holdings) if current else None
    if result and result.status != "held":
        return result
    # Nothing new can be published, so the destinations should hold the last delivery that was, if one is left.
    good = manifest.last_good
    if good and good is not current and not _is_in_place(session, batch, good, request, holdings):
        _attempt(session, batch, good, whole, holdings)
    if manifest.owes_undo or holdings.hold_undone_rows():
        left_over = _withdraw(session, batch, holdings)
        result = result or record.without_delivery(session, batch, "undone", left_over)
    return replace(result or record.without_delivery(session, batch, "unchanged"), revision=manifest.revision)


def _ask_destinations(session: Session, batch: Batch) -> Holdings:
    """A delivery that has yet to be published is read and checked also while a destination is down."""
    holdings, current = Holdings(session, batch.manifest), batch.manifest.current
    with suppress(*([Failed] if current and current.outcome.status != "loaded" else [])):
        holdings.ask()
    return holdings


def _run_subset(session: Session, batch: Batch, request: Request) -> BatchResult:
    """Stages before load, or only the report. No destination is asked or changed."""
    if (current := batch.manifest.current) is None:
        return record.without_delivery(session, batch, "unchanged")
    return _run_current(session, batch, current, request, Holdings(session, batch.manifest))


def _run_current(
    session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings
) -> BatchResult:
    loaded = delivery.outcome.status == "loaded"
    if loaded and not request.force and _is_in_place(session, batch, delivery, request, holdings):
        stale = session.is_stale(delivery) or holdings.are_stale(delivery)
        if not (request.stale and (stale or stored.inputs_changed(session, delivery))):
            return record.unchanged(session, batch, delivery, stale=stale)
    if request.unattended and session.is_held(delivery) and not batch.manifest.unfinished:
        return record.result_of(session, batch, delivery)
    if request.stages.isdisjoint(ROW_STAGES):
        return record.report_again(session, batch, delivery)
    return _attempt(session, batch, delivery, request, holdings)


def _is_in_place(session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings) -> bool:
    """Whether the delivery was the last to be published, and every destination that should have it does."""
    if batch.manifest.live is not delivery or batch.manifest.publishing:
        return False
    lacking = holdings.lacking(delivery)
    if not lacking or any(place.holding for place in lacking) or not stored.rows_differ(session, delivery):
        return not lacking
    # The rows would now come out differently. A destination that was only just added is no reason to rewrite the rest.
    written = {output.destination for output in delivery.outcome.outputs}
    added = len(lacking) < len(session.destinations) and written.isdisjoint(place.label for place in lacking)
    return added or request.unattended


def _attempt(session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings) -> BatchResult:
    made = attempt(session, batch, delivery, request.stages, holdings)
    if made.written is not None:
        holdings.published(delivery)
    return record.attempted(session, batch, delivery, made, request.run_id)


def _withdraw(session: Session, batch: Batch, holdings: Holdings) -> list[str]:
    """Take the undone rows out. Returns the outputs that the pipeline no longer names, and so cannot reach."""
    manifest, publisher = batch.manifest, session.publisher
    outputs = [output.destination for delivery in manifest.out for output in delivery.outcome.outputs]
    try:
        publisher.begin(session.destinations, batch.scratch)
        holdings.ask()
        for place in holdings.to_empty():
            place.destination.withdraw(holdings.receipt_for(None), publisher)
        publisher.commit()
    finally:
        publisher.discard()
    manifest.withdrawn()
    batch.save()
    reached = {place.label for place in holdings.places}
    return [output for output in outputs if output not in reached]
