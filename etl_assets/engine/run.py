"""What a run does, for the command line, Python and Dagster alike.

It receives a batch's new files, asks each destination what it holds of the batch, and does the difference.
"""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from etl_assets.core.errors import Conflict, Failed, PipelineError
from etl_assets.engine import alerts, output_files, receive, record, stored
from etl_assets.engine.attempt import attempt
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Target
from etl_assets.engine.session import Request, Session
from etl_assets.engine.withdrawal import stage_withdrawal
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery

_TRIES = 12


def run_batches(session: Session, targets: Iterable[Target], request: Request) -> Iterator[BatchResult]:
    """Run each batch, and yield its result. One bad batch never stops the others; a wrong pipeline does."""
    session.tidy_up()
    done: dict[str, BatchResult] = {}
    for target in targets:
        with alerts.if_stopped(session, "runs", PipelineError):
            result = _run_batch(session, target, request, done)
        if done.get(result.batch) is not result:  # An arrival may turn out to be a batch that has been run already.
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
        if not (result := _if_unchanged(session, name, offers, request)):
            with Batch.locked(session.store, name) as batch:
                for offer in offers:
                    receive.into(session, batch, offer, resend=request.resend)
                if request.resend and not target.offers:
                    receive.from_kept_copy(batch)
                run = _bring_in_line if "load" in request.stages else _run_subset
                result = run(session, batch, request)
    except PipelineError:
        raise
    except stored.NotReady as error:
        return BatchResult(session.pipeline.name, name or "", "failed", str(error))
    except Exception as error:
        result = record.of_error(session, name or offers[0].name, error)
    alerts.announce(session, result, None if target.batch else target.offers[0].name)
    return result


def _if_unchanged(session: Session, name: str, offers: Iterable[Offer], request: Request) -> BatchResult | None:
    """The result of a loaded batch that needs no work, or else None. Most of an inbox is such, so it takes no lock."""
    batch = Batch.to_read(session.store, name)
    if not (request.only_if_needed and (live := batch.manifest.settled)):
        return None
    # A scratch folder is that of a run under way, or of one that was killed.
    if batch.scratch.exists() or not all(receive.looks_seen(batch.manifest, offer) for offer in offers):
        return None
    holdings = _ask_destinations(session, batch)
    if not holdings.are_up_to_date(live):
        return None
    return record.unchanged(session, batch, live, stale=holdings.are_stale(live))


def _bring_in_line(session: Session, batch: Batch, request: Request) -> BatchResult:
    """Make the destinations hold what the ledger says they should, under the batch's lock."""
    manifest, holdings = batch.manifest, _ask_destinations(session, batch)
    remarks = _catch_up(session, batch, request, holdings)
    removed = _remove_leftovers(session, batch, holdings)
    remarks += [f"Removed the earlier file {label}." for label in sorted(removed)]
    current = manifest.current
    result = _run_current(session, batch, current, request, holdings) if current else None
    # After a failure, what was under way is left for the next run to finish.
    stuck = result and result.status == "failed" and (manifest.owes_undo or manifest.publishing or not holdings.states)
    if not (result and result.published) and not stuck:
        remarks += _put_back_last_good(session, batch, request, holdings)
        if manifest.owes_undo or holdings.have_undone_rows():
            remarks += _withdraw(session, batch, holdings, removed)
            remarks += ["The undone rows were taken out all the same."] if result else []
            result = result or record.without_delivery(session, batch, "undone")
    _update_receipts(session, batch, holdings)
    if holdings.states and manifest.found(holdings.rows()):
        batch.save()
    if not result and holdings.amended_elsewhere():
        message = "The loaded rows were amended with another state folder, and --resend would discard that."
        result = replace(record.without_delivery(session, batch, "unchanged"), message=message)
    return record.with_remarks(batch, result or record.without_delivery(session, batch, "unchanged"), remarks)


def _ask_destinations(session: Session, batch: Batch) -> Holdings:
    holdings, current = Holdings(session, batch.manifest), batch.manifest.current
    try:
        holdings.ask()
    except Failed:
        # A delivery that has yet to be published is read and checked also while a destination is down.
        if current is None or current.outcome.status == "loaded":
            raise
    return holdings


def _catch_up(session: Session, batch: Batch, request: Request, holdings: Holdings) -> list[str]:
    """Run the deliveries that arrived together with the current one, and undo those that can no longer be loaded."""
    manifest, remarks = batch.manifest, []
    if past := holdings.superseded_elsewhere():
        manifest.undone(past)
        batch.save()
    overtaken = manifest.overtaken
    there = max((one.number for one in manifest.active if holdings.have(one)), default=0)
    for delivery in [one for one in overtaken if one.number > there]:
        result = _attempt(session, batch, delivery, request, holdings)
        remarks += (
            [] if result.ok else [f"{delivery.file}, which came with it, is {result.status}: see {result.report}."]
        )
    abandoned = [
        one for one in manifest.in_destinations if not one.was_published and one not in (manifest.current, *overtaken)
    ]
    if abandoned:  # It reached some destinations and not others, and has been replaced since.
        manifest.undone(abandoned)
    return remarks


def _put_back_last_good(session: Session, batch: Batch, request: Request, holdings: Holdings) -> list[str]:
    """Load the last good delivery again where it is missing, since the current one cannot be published."""
    good = batch.manifest.last_good
    if not good or good is batch.manifest.current or not _needs_writing(session, batch, good, request, holdings):
        return []
    result = _attempt(session, batch, good, request, holdings)
    return [] if result.published else [f"The delivery before it could not be put back: {result.message}"]


def _run_subset(session: Session, batch: Batch, request: Request) -> BatchResult:
    """Run only stages before load, or only the report. No destination is asked or changed."""
    if (current := batch.manifest.current) is None:
        return record.without_delivery(session, batch, "unchanged")
    return _run_current(session, batch, current, request, Holdings(session, batch.manifest))


def _run_current(
    session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings
) -> BatchResult:
    """Attempt the current delivery, unless its last result still applies."""
    loaded = delivery.outcome.status == "loaded"
    if loaded and not request.force and not _needs_writing(session, batch, delivery, request, holdings):
        stale = holdings.are_stale(delivery)
        if not (request.stale and (stale or stored.inputs_changed(session, batch, delivery))):
            return record.unchanged(session, batch, delivery, stale=stale)
    if request.unattended and session.is_held(delivery) and not batch.manifest.unfinished:
        return record.result_of(session, batch, delivery)
    if request.stages.isdisjoint(ROW_STAGES):
        return record.report_again(session, batch, delivery)
    return _attempt(session, batch, delivery, request, holdings)


def _needs_writing(session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings) -> bool:
    """Whether a delivery that has been published before must be published again."""
    if batch.manifest.live is not delivery or batch.manifest.publishing:
        return True
    lacking = holdings.lacking(delivery)
    if any(state.holding for state in lacking) or not stored.rows_differ(session, delivery):
        return bool(lacking)
    # The pipeline would now make other rows, so it takes somebody's word, or an output that has gone missing.
    written = {output.destination for output in delivery.outcome.outputs}
    listed = {entry.destination for entry in batch.manifest.output_files}
    gone = any(state.label in written or state.destination.destination in listed for state in lacking)
    gone = gone or len(lacking) == len(session.destinations)
    return gone and not request.unattended


def _attempt(session: Session, batch: Batch, delivery: Delivery, request: Request, holdings: Holdings) -> BatchResult:
    for _ in _tries():
        made = attempt(session, batch, delivery, request.stages, holdings)
        if not isinstance(made.error, Conflict):
            break
    if made.written is not None:
        holdings.written(holdings.states, delivery)
    return record.attempted(session, batch, delivery, made, request.run_id)


def _tries() -> Iterator[bool]:
    """Pace the retries of a commit that another machine's got ahead of. Yields whether each try is the last."""
    for number in range(1, _TRIES + 1):
        yield number == _TRIES
        time.sleep(random.uniform(0, 0.1 * number) if number < _TRIES else 0)


def _remove_leftovers(session: Session, batch: Batch, holdings: Holdings) -> set[str]:
    """Remove replaced and undone output files, and return their paths.

    This comes first, while the ledger still shows the undo that a kill would leave to finish.
    """
    if not holdings.leftovers():
        return set()
    with _turn(session, batch, holdings):
        for file in (leftovers := holdings.leftovers()):
            file.remove(session.publisher)
    return {file.label for file in leftovers}


def _withdraw(session: Session, batch: Batch, holdings: Holdings, removed: set[str]) -> list[str]:
    """Take the undone rows out. Returns a remark on outputs that the pipeline no longer names, and cannot reach."""
    outputs = [output.destination for delivery in batch.manifest.in_destinations for output in delivery.outcome.outputs]
    reached = removed | output_files.labels(session, batch.manifest)
    for is_last in _tries():
        with suppress(*() if is_last else [Conflict]):
            with _turn(session, batch, holdings):
                for state in (emptied := holdings.to_empty()):
                    stage_withdrawal(session, state.destination, holdings.receipt_for(None))
            break
    batch.manifest.files_replaced({state.destination.destination for state in emptied})
    batch.manifest.withdrawn()
    batch.save()
    holdings.written(emptied, None)
    left = ", ".join(output for output in outputs if output not in reached | {state.label for state in holdings.states})
    return [f"The pipeline no longer writes {left}, so remove the rows there yourself."] if left else []


def _update_receipts(session: Session, batch: Batch, holdings: Holdings) -> None:
    """Bring outdated receipts up to date. No row depends on that, so a failure is ignored."""
    if not batch.manifest.unfinished and holdings.outdated_receipts():
        with suppress(Failed), _turn(session, batch, holdings):
            for destination, receipt in holdings.outdated_receipts():
                destination.restate(receipt, session.publisher)


@contextmanager
def _turn(session: Session, batch: Batch, holdings: Holdings) -> Iterator[None]:
    """Lock the destinations, ask them again now that no other run can change them, and commit what the block stages."""
    try:
        session.publisher.begin(session.destinations, batch.scratch)
        holdings.ask()
        yield
        session.publisher.commit()
    finally:
        session.publisher.discard()
