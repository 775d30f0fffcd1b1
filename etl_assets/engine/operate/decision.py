"""Carries out what an operator has decided about a batch."""

import getpass
from collections.abc import Callable

from etl_assets.engine.operate.etag import refuse_if_changed
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch


def carry_out(
    session: Session, word: str, decide: Callable[[Batch], None], run_id: str, etag: str | None
) -> BatchResult:
    """Enter a decision in the ledger, and run the batch. After a crash between the two, the next run finishes it."""
    name = Selection(session).received(word)
    with Batch.locked(session.store, name) as batch:
        refuse_if_changed(session, batch.manifest, etag)
        decide(batch)
        batch.save()
    (result,) = run_batches(session, [Target(name)], Request(run_id=run_id))
    return result


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
