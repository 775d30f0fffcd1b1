"""What an action would change, found by trying it."""

from dataclasses import dataclass
from typing import BinaryIO

from etl_assets.core.errors import PipelineError
from etl_assets.engine.operate.amend import amend_batch
from etl_assets.engine.operate.release import release_batch
from etl_assets.engine.operate.rerun import run_batch
from etl_assets.engine.operate.undo import undo_batch
from etl_assets.engine.result import DRY_RUN, BatchResult
from etl_assets.engine.session import Session

_REASON = "a preview"


@dataclass(frozen=True)
class Change:
    result: BatchResult
    """How the batch would end."""
    message: str
    taken_out: int
    """How many of the batch's rows would leave the destinations."""
    put_in: int
    destinations: list[str]


def change_by(session: Session, action: str, name: str, sheet: BinaryIO | None, revision: int | None) -> Change:
    """`session` is a dry run's."""
    before = session.store.read(name)
    if action == "release":
        result = release_batch(session, name, _REASON, None, "", revision)
    elif action == "undo":
        result = undo_batch(session, name, _REASON, None, "", revision, everything=False)
    elif action == "run":
        result = run_batch(session, name, _REASON, None, revision)
    elif action == "amend" and sheet:
        result = amend_batch(session, name, sheet, _REASON, None, "", revision)
    else:
        raise PipelineError("The actions are release, undo, run and, with a sheet, amend.")
    after = session.store.read(result.batch)
    rows = (before.loaded, after.loaded) if after.publications != before.publications else (0, 0)
    written = after.live or before.live
    destinations = [output.destination for output in written.outcome.outputs] if written else []
    return Change(result, result.message.removeprefix(DRY_RUN).strip(), *rows, destinations)
