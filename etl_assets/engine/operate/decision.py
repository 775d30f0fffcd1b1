"""Carries out what an operator has decided about a batch."""

import getpass
from collections.abc import Callable

from etl_assets.core.errors import PipelineError
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch


def carry_out(
    session: Session, word: str, decide: Callable[[Batch], None], run_id: str, revision: int | None
) -> BatchResult:
    """The decision is saved first, so that after a crash the next run of the batch carries it out."""
    name = Selection(session).received(word)
    with Batch.locked(session.store, name) as batch:
        refuse_if_changed(batch, revision)
        decide(batch)
        batch.save()
    (result,) = run_batches(session, [Target(name)], Request(run_id=run_id))
    return result


def refuse_if_changed(batch: Batch, revision: int | None) -> None:
    """`revision` is that of the batch when the person who decides looked at it, if they have said."""
    if revision not in (None, batch.manifest.revision):
        raise PipelineError(
            f"Another delivery of {batch.name} has arrived since you looked at it, or it was changed meanwhile. "
            "Nothing was done. Look at it again."
        )


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
