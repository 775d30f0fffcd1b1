"""Undo: withdraw a batch's last amendment, or else its current delivery, to go back to the one loaded before it."""

from dataclasses import replace

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.decision import carry_out, user_name
from etl_assets.engine.operate.undo_trial import refuse_repeats
from etl_assets.engine.result import BatchResult
from etl_assets.engine.session import Session
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import Delivery


def undo_batch(
    session: Session, batch: str, reason: str, by: str | None, run_id: str, etag: str | None, *, everything: bool
) -> BatchResult:
    """The status is that of the run which follows, and the message starts with what was withdrawn."""
    undo, withdrawn = _undo_all if everything else _undo_last, ""

    def withdraw(locked: Batch) -> None:
        nonlocal withdrawn
        manifest, before = locked.manifest, locked.manifest.active
        undo(manifest)
        if (undone := [one for one in before if one.undone]) or everything:
            manifest.decided("undo", by or user_name(), reason, undone)
        withdrawn = _withdrawn(manifest, undone)

    refuse_repeats(session, batch, undo)
    result = carry_out(session, batch, withdraw, run_id, etag)
    if session.dry_run or result.status == "failed":
        return result
    return replace(result, message=" ".join(filter(None, [withdrawn, _effect(result), result.message])))


def _withdrawn(manifest: Manifest, undone: list[Delivery]) -> str:
    if not undone:
        return "Took up an undo that had not finished." if manifest.owes_undo else "No delivery was left to withdraw."
    sent = [one for one in undone if not one.amends]
    what = f"{len(sent):,} deliveries" if sent[1:] else f"the last delivery of {sent[0].file}" if sent else ""
    never = "" if manifest.owes_undo or any(one.was_published for one in undone) else ", which never loaded"
    return f"Withdrew {what or 'the last amendment'}{never}."


def _effect(result: BatchResult) -> str:
    """What became of the rows, where the run's own message does not say so."""
    if result.status == "unchanged":
        return "The rows that were loaded before stay." if result.state != "undone" else "The batch has no rows."
    return "The earlier version of the batch is loaded again." if result.published else ""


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
