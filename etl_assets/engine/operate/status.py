"""The state of every batch, from the ledger."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.core.notices import UNEXPLAINED
from etl_assets.engine import missing
from etl_assets.engine.receive import looks_seen
from etl_assets.engine.rejected_records import may_show_sensitive
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store.home import Store
from etl_assets.store.manifest import Manifest, Summary
from etl_assets.store.records import DeliverySummary

_FOREIGN = "These rows were loaded with another state folder."
_WITHHELD = "The details may show what has been made sensitive since. Run the batch again to see them."
_UNDOING = "An undo is not finished, so its rows are still loaded. Run the batch again."


@dataclass(frozen=True)
class BatchStatus:
    batch: str
    state: str
    """A run's status, or: new (a file that has not been run), pending, stale or undone."""
    counts: Counts = Counts()  # noqa: RUF009  It is frozen.
    """Of the current delivery. If that is not published, `loaded` counts the earlier rows, which stay."""
    deliveries: int = 0
    """From the sender. Amendments do not count."""
    arrived: datetime | None = None
    message: str = ""
    unusual: str = ""
    """The warning that the current delivery is far from the batches before it, unless a release has answered that."""
    reason: str = ""
    """Why it is not loaded, in the plain words of the sender's report, if that has any. `message` is for engineers."""


def status(session: Session, *, ask_tables: bool) -> list[BatchStatus]:
    states = batch_states(session, list(session.store.summaries()), ask_tables=ask_tables)
    return sorted(states, key=lambda state: natural_key(state.batch))


def batch_states(session: Session, manifests: Sequence[Summary], *, ask_tables: bool = False) -> Iterator[BatchStatus]:
    """The state of each batch in the ledger, and then of each new file. A source that is down hides only those."""
    gone = _missing(session, manifests) if ask_tables else missing.noted(session, manifests)
    yield from (unless_missing(state_of(session, manifest), gone) for manifest in manifests)
    names = {manifest.batch for manifest in manifests}
    if not session.pipeline.extract.location.remote:
        seen = {origin: manifest for manifest in sorted(manifests, key=lambda m: m.batch) for origin in manifest.files}
        for target in Selection(session).offered:
            for offer in target.offers:
                new = offer.origin not in seen or (target.batch is None and not looks_seen(seen[offer.origin], offer))
                if new and (name := target.batch or offer.name) not in names:
                    names.add(name)
                    yield BatchStatus(name, "new")


def unless_missing(state: BatchStatus, gone: set[str]) -> BatchStatus:
    """The state, or `failed` if the batch is among those that are `gone` from a table."""
    is_gone = state.state == "loaded" and state.batch in gone
    return replace(state, state="failed", message=missing.MISSING) if is_gone else state


def _missing(session: Session, manifests: Sequence[Summary]) -> set[str]:
    try:
        return missing.ask_tables(session, manifests)
    except Failed as error:
        logging.getLogger("etl_assets").warning("A table could not be asked, so this is the ledger's word. %s", error)
        return missing.noted(session, manifests)


def published_version(store: Store) -> str:
    """A text that changes whenever a load or an undo changes the destinations. It is empty before the first load."""
    changed = (one for one in store.summaries() if one.publications or one.live)
    states = sorted(f"{one.batch} {one.publications} {one.live and one.live.hash}" for one in changed)
    return fingerprint(states) if states else ""


def withholds(session: Session, delivery: DeliverySummary) -> bool:
    """Whether its message, which quotes figures, may have them from a column that has been made sensitive since."""
    outcome = delivery.outcome
    return bool(outcome.warnings or "totals" in outcome.causes) and may_show_sensitive(session, delivery)


def state_of(session: Session, manifest: Summary | Manifest) -> BatchStatus:
    current, live = manifest.current, manifest.live
    sent = sum(not delivery.amends for delivery in manifest.deliveries)
    if current is None:
        foreign = manifest.loaded > 0 and not manifest.owes_undo
        state: str = "failed" if manifest.unfinished else "loaded" if foreign else "undone"
        message = _FOREIGN if foreign else _UNDOING if manifest.owes_undo else ""
        return BatchStatus(manifest.batch, state, Counts(loaded=manifest.loaded), sent, None, message)
    last = current.outcome
    state = last.status
    if manifest.publishing or manifest.owes_undo:
        state = "failed"
    elif last.status == "loaded" and live is not current:
        state = "pending"
    elif last.status == "loaded" and session.is_stale(current):
        state = "stale"
    counts, remarks, unusual = last.counts, [last.message], current.unusual
    notices = last.notices if state == last.status and state in ("held", "failed") else []
    if withholds(session, current):
        remarks, unusual, notices = [_WITHHELD], unusual and _WITHHELD, []
    elif last.brief and may_show_sensitive(session, current):
        remarks = [last.brief]
    if manifest.loaded and (live is not current or not last.published):
        counts = replace(counts, loaded=manifest.loaded)
        remarks.insert(0, _UNDOING if manifest.owes_undo else "The loaded rows are from an earlier run.")
    remarks += [f"Released by {release.by}: {release.reason}" for release in current.releases]
    remarks += map(str, current.amendments)
    message = " ".join(one if one[-1] in ".!?" or one is remarks[-1] else f"{one}." for one in remarks if one)
    reason = " ".join(dict.fromkeys(str(notice) for notice in notices if notice != UNEXPLAINED))
    return BatchStatus(manifest.batch, state, counts, sent, current.arrived, message, unusual, reason)
