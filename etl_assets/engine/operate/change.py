"""What an action would change, found by trying it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from etl_assets.core.errors import PipelineError
from etl_assets.destinations.contract import Moved
from etl_assets.engine.operate.amend import amend_batch
from etl_assets.engine.operate.etag import etag_of, files_of, refuse_if_changed, waiting_among
from etl_assets.engine.operate.release import release_batch
from etl_assets.engine.operate.rerun import run_batch
from etl_assets.engine.operate.status import state_of
from etl_assets.engine.operate.undo import undo_batch
from etl_assets.engine.result import DRY_RUN, BatchResult
from etl_assets.engine.session import Session
from etl_assets.store.manifest import Manifest

_REASON = "a preview"


@dataclass(frozen=True)
class Change:
    result: BatchResult
    """How the batch would end."""
    message: str
    """The cause of that, in plain words if there are any."""
    moved: dict[str, Moved]
    """For each destination that would change, the rows that would leave and enter it, whatever batch they are of."""
    undone: list[int]
    """The numbers of the deliveries that would be withdrawn."""
    waiting: list[str]
    """The batch's files that have arrived and that no run has received. Only `run` takes them in."""
    etag: str
    """Given to the action, it has that refused unless all this still holds."""


def change_by(session: Session, action: str, name: str, sheet: BinaryIO | None, etag: str | None) -> Change:
    """Try an action in a dry run's session, and tell what it would change."""
    before, files = session.store.read(name), files_of(session, name)
    refuse_if_changed(session, before, etag)
    as_it_stands = etag_of(session, before, files, previewed=True)
    result = _try(session, action, name, sheet)
    after = session.store.read(result.batch)
    return Change(
        result,
        state_of(session, after).reason or result.message.removeprefix(DRY_RUN).strip(),
        {label: moved for label, moved in _moved(session, before, after) if any(moved)},
        [one.number for one in before.active if result.batch == name and after.deliveries[one.number - 1].undone],
        [offer.name for offer in waiting_among(files, before)],
        as_it_stands,
    )


def _try(session: Session, action: str, name: str, sheet: BinaryIO | None) -> BatchResult:
    if action == "release":
        return release_batch(session, name, _REASON, None, "", None)
    if action == "undo":
        return undo_batch(session, name, _REASON, None, "", None, everything=False)
    if action in ("run", "resend"):
        return run_batch(session, name, _REASON, None, None, resend=action == "resend")
    if action == "amend" and sheet:
        return amend_batch(session, name, sheet, _REASON, None, "", None)
    raise PipelineError("The actions are release, undo, run, resend and, with a sheet, amend.")


def _moved(session: Session, before: Manifest, after: Manifest) -> Iterator[tuple[str, Moved]]:
    """The rows that would leave and enter each destination. A table counts them, and a file is replaced whole."""
    if after.publications == before.publications:
        return
    yield from (counted := session.publisher.moved).items()
    old, new = (
        {output.destination: output.rows for output in manifest.live.outcome.outputs} if manifest.live else {}
        for manifest in (before, after)
    )
    for label in dict.fromkeys([*old, *new]):
        if label not in counted:
            yield label, Moved(old.get(label, 0 if old else before.loaded), new.get(label, 0))
