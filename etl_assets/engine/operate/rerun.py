"""Runs one batch at a person's request."""

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import user_name
from etl_assets.engine.operate.etag import refuse_if_changed, target_named
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch


def run_batch(
    session: Session, name: str, reason: str, by: str | None, etag: str | None, *, resend: bool
) -> BatchResult:
    """Run a batch, and record who asked and why. With `resend`, its files count as new arrivals, though undone."""

    def record(batch: Batch) -> bool:
        if known := bool(batch.manifest.deliveries):
            batch.manifest.decided("resend" if resend else "run", by or user_name(), reason, [])
            batch.save()
        return known

    if (target := target_named(session, name)) is None:
        raise PipelineError(Selection(session).not_found(name))
    if resend and not target.offers:
        raise PipelineError(f"The file of {name} is no longer in the source. Put it back, and try again.")
    with Batch.locked(session.store, name) as batch:
        refuse_if_changed(session, batch.manifest, etag)
        recorded = record(batch)
    (result,) = run_batches(session, [target], Request(stale=True, resend=resend))
    if not recorded:  # Before its first delivery, a batch has no entry in the ledger.
        with Batch.locked(session.store, result.batch) as batch:
            record(batch)
    return result
