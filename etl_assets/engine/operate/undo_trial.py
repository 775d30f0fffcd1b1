"""Tries an undo in a dry run, to refuse one that would bring back a repeat in a column with `unique: table`."""

from collections.abc import Callable
from functools import partial

from etl_assets.core.errors import PipelineError
from etl_assets.engine.attempt import attempt
from etl_assets.engine.gate import UNIQUE, Closed
from etl_assets.engine.holdings import Holdings
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.engine.withdrawal import stage_withdrawal
from etl_assets.pipeline.declaration import ROW_STAGES
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest


def refuse_repeats(session: Session, word: str, undo: Callable[[Manifest], None]) -> None:
    if not any(session.pipeline.plan.unique_in_tables):
        return
    name = Selection(session).received(word)
    with Session(session.pipeline, session.store, dry_run=True) as trial, Batch.locked(trial.store, name) as batch:
        was_interrupted = batch.manifest.owes_undo
        undo(batch.manifest)
        if batch.manifest.owes_undo and not was_interrupted:
            (_go_back if batch.manifest.last_good else _withdraw)(trial, batch, Holdings(trial, batch.manifest))


def _go_back(trial: Session, batch: Batch, holdings: Holdings) -> None:
    earlier = batch.manifest.last_good
    assert earlier is not None
    for release in earlier.releases:  # It answered the repeats of its own day, and these may be others.
        release.causes = [cause for cause in release.causes if cause != UNIQUE]
    holdings.ask()
    error = attempt(trial, batch, earlier, ROW_STAGES, holdings).error
    if isinstance(error, Closed) and UNIQUE in error.causes:
        raise _refusal(batch, str(error))


def _withdraw(trial: Session, batch: Batch, holdings: Holdings) -> None:
    trial.publisher.begin(trial.destinations, batch.scratch)
    holdings.ask()
    for destination, columns in zip(trial.destinations, trial.pipeline.plan.unique_in_tables, strict=True):
        if columns and destination.identity:
            stage_withdrawal(trial, destination, holdings.receipt_for(None), partial(_refusal, batch))
    trial.publisher.discard()


def _refusal(batch: Batch, repeats: str) -> PipelineError:
    return PipelineError(
        f"Undoing {batch.name} would bring a repeat back, so nothing was changed. {repeats} "
        "Correct or undo the other batch first."
    )
