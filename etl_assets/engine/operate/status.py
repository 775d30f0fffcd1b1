"""The state of every batch, from the ledger."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from etl_assets.core.counts import Counts
from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.engine import missing
from etl_assets.engine.receive import looks_seen
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.store.home import Store
from etl_assets.store.manifest import Manifest, Summary

_FOREIGN = "These rows were loaded with another state folder."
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


def status(session: Session, *, ask_tables: bool) -> list[BatchStatus]:
    states = batch_states(session, list(session.store.summaries()), ask_tables=ask_tables)
    return sorted(states, key=lambda state: natural_key(state.batch))


def batch_states(session: Session, manifests: Sequence[Summary], *, ask_tables: bool = False) -> Iterator[BatchStatus]:
    """Those of the ledger, and then the new files, so that a source that cannot be listed hides only those."""
    gone = _missing(session, manifests) if ask_tables else missing.noted(session, manifests)
    for state in (state_of(session, manifest) for manifest in manifests):
        is_gone = state.state == "loaded" and state.batch in gone
        yield replace(state, state="failed", message=missing.MISSING) if is_gone else state
    names = {manifest.batch for manifest in manifests}
    if not session.pipeline.extract.location.remote:
        seen = {origin: manifest for manifest in sorted(manifests, key=lambda m: m.batch) for origin in manifest.files}
        for target in Selection(session).offered:
            for offer in target.offers:
                new = offer.origin not in seen or (target.batch is None and not looks_seen(seen[offer.origin], offer))
                if new and (name := target.batch or offer.name) not in names:
                    names.add(name)
                    yield BatchStatus(name, "new")


def _missing(session: Session, manifests: Sequence[Summary]) -> set[str]:
    try:
        return missing.ask_tables(session, manifests)
    except Failed as error:
        logging.getLogger("etl_assets").warning("A table could not be asked, so this is the ledger's word. %s", error)
        return missing.noted(session, manifests)


def published_version(store: Store) -> str:
    """Changes when a load or an undo changes the destinations, and for no held batch. Empty before the first load."""
    changed = (one for one in store.summaries() if one.publications or one.live)
    states = sorted(f"{one.batch} {one.publications} {one.live and one.live.hash}" for one in changed)
    return fingerprint(states) if states else ""


def state_of(session: Session, manifest: Summary | Manifest) -> BatchStatus:
    current, live = manifest.current, manifest.live
    sent = sum(not delivery.amends for delivery in manifest.deliveries)
    if current is None:
        foreign = manifest.loaded > 0 and not manifest.owes_undo
        state: str = "pending" if manifest.unfinished else "loaded" if foreign else "undone"
        message = _FOREIGN if foreign else _UNDOING if manifest.owes_undo else ""
        return BatchStatus(manifest.batch, state, Counts(loaded=manifest.loaded), sent, None, message)
    last = current.outcome
    state = last.status
    if manifest.publishing or (last.status == "loaded" and live is not current):
        state = "failed" if manifest.publishing else "pending"
    elif last.status == "loaded" and session.is_stale(current):
        state = "stale"
    counts, remarks = last.counts, [last.message]
    if manifest.loaded and (live is not current or last.status not in ("loaded", "incomplete")):
        counts = replace(counts, loaded=manifest.loaded)
        remarks.insert(0, _UNDOING if manifest.owes_undo else "The loaded rows are from an earlier run.")
    remarks += [f"Released by {release.by}: {release.reason}" for release in current.releases]
    remarks += map(str, current.amendments)
    message = " ".join(one if one[-1] in ".!?" or one is remarks[-1] else f"{one}." for one in remarks if one)
    return BatchStatus(manifest.batch, state, counts, sent, current.arrived, message, current.unusual)
