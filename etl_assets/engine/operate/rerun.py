"""Runs one batch at a person's request."""

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import refuse_if_changed, user_name
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch


def target_named(session: Session, name: str) -> Target | None:
    """A batch or, where each arrival is one, a file that has yet to become one."""
    selection = Selection(session)
    if (target := selection.batch(name)) or not session.pipeline.extract.by_arrival:
        return target
    return next((one for one in selection.offered if one.offers[0].name == name), None)


def run_batch(session: Session, name: str, reason: str, by: str | None, revision: int | None) -> BatchResult:
    def record(batch: Batch) -> bool:
        if known := bool(batch.manifest.deliveries):
            batch.manifest.decided("run", by or user_name(), reason, [])
            batch.save()
        return known

    if (target := target_named(session, name)) is None:
        raise PipelineError(Selection(session).not_found(name))
    with Batch.locked(session.store, name) as batch:
        refuse_if_changed(batch, revision)
        recorded = record(batch)
    (result,) = run_batches(session, [target], Request(stale=True))
    if not recorded:  # Before its first delivery, a batch has no entry in the ledger.
        with Batch.locked(session.store, result.batch) as batch:
            record(batch)
    return result
