"""Release: lift the holds that have been reported for a batch's current delivery."""

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import carry_out, user_name
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch


def release_batch(
    session: Session, batch: str, reason: str, by: str | None, run_id: str, etag: str | None
) -> BatchResult:
    def lift(locked: Batch) -> None:
        manifest, delivery = locked.manifest, locked.manifest.current
        if not reason.strip():
            raise PipelineError("A release needs a reason, which is kept in the ledger.")
        if delivery is None or delivery.outcome.status != "held":
            raise PipelineError(f'{manifest.batch} is not held, so there is nothing to release. See "etl status".')
        if not delivery.outcome.causes:
            raise PipelineError(f"{manifest.batch} cannot be released, only corrected. {delivery.outcome.message}")
        manifest.released(delivery, by or user_name(), reason)

    return carry_out(session, batch, lift, run_id, etag)
