"""Undo: withdraw a batch's last amendment, or else its current delivery, to go back to the one loaded before it."""

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import carry_out, user_name
from etl_assets.engine.operate.undo_trial import refuse_repeats
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest


def undo_batch(
    session: Session, batch: str, reason: str, by: str | None, run_id: str, etag: str | None, *, everything: bool
) -> BatchResult:
    undo = _undo_all if everything else _undo_last

    def withdraw(locked: Batch) -> None:
        manifest, before = locked.manifest, locked.manifest.active
        undo(manifest)
        if (undone := [one for one in before if one.undone]) or everything:
            manifest.decided("undo", by or user_name(), reason, undone)

    refuse_repeats(session, batch, undo)
    return carry_out(session, batch, withdraw, run_id, etag)


def _undo_all(manifest: Manifest) -> None:
    manifest.undone(manifest.active, everything=True)


def _undo_last(manifest: Manifest) -> None:
    if manifest.owes_undo:
        return  # An undo was interrupted. Repeating the command completes it, and goes no further back.
    if not (active := manifest.active):
        if manifest.loaded or not manifest.deliveries:
            raise PipelineError(f"{manifest.batch} was loaded with another state folder. To unload it, use --all.")
        raise PipelineError(f"Every delivery of {manifest.batch} is undone already.")
    back_to = next((one for one in reversed(active[:-1]) if one.was_published), None)
    if back_to and back_to.pruned:
        raise PipelineError("The previous delivery was pruned. Send it again, or unload the batch with --all.")
    since = [one for one in active if not back_to or one.number > back_to.number]
    manifest.undone(since[-1:] if since[-1].amends else since)
