"""Runs one batch at a person's request."""

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import user_name
from etl_assets.engine.operate.etag import refuse_if_changed, target_named
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch


def run_batch(
    session: Session, name: str, reason: str, by: str | None, etag: str | None, *, resend: bool
) -> BatchResult:
    """Run a batch, and record who asked and why. With `resend`, load its undone file again from the kept copy."""

    def record(batch: Batch) -> bool:
        if known := bool(batch.manifest.deliveries):
            batch.manifest.decided("resend" if resend else "run", by or user_name(), reason, [])
            batch.save()
        return known

    if (target := target_named(session, name)) is None:
        raise PipelineError(Selection(session).not_found(name))
    with Batch.locked(session.store, name) as batch:
        refuse_if_changed(session, batch.manifest, etag)
        if resend and not batch.manifest.restorable:
            raise PipelineError(f"{name} has no undone file to load again, or its kept copy was pruned.")
        recorded = record(batch)
    (result,) = run_batches(session, [Target(name) if resend else target], Request(stale=True, resend=resend))
    if not recorded:  # Before its first delivery, a batch has no entry in the ledger.
        with Batch.locked(session.store, result.batch) as batch:
            record(batch)
    return result
