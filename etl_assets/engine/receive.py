"""Turns what a source offers into deliveries. A file has arrived when it holds other bytes than when last seen."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Receipt
from etl_assets.engine.holdings import file_mark
from etl_assets.engine.session import Session
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch, hash_of
from etl_assets.store.manifest import Manifest, Sighting, Summary

FETCH_FAILED = "fetch failed"
"""The note that says when. A failed fetch makes no batch that could."""


def deliveries_among(session: Session, offers: Iterable[Offer]) -> list[Offer]:
    """In the order in which files that are first seen together arrive. A marker file is no delivery."""
    marker = session.pipeline.sensor.marker
    files = (offer for offer in offers if not (marker and offer.name.endswith(marker)))
    return sorted(files, key=lambda offer: natural_key(offer.name))


def batch_name(session: Session, offer: Offer) -> str:
    """A file that `batch` does not match is a batch of its own name, and is held."""
    return session.pipeline.extract.batch_of(offer.name) or offer.name


def looks_seen(manifest: Manifest | Summary, offer: Offer) -> bool:
    """Without reading the file."""
    sighting = manifest.files.get(offer.origin)
    return sighting is not None and offer.signature is not None and sighting.signature == offer.signature


def into(session: Session, batch: Batch, offer: Offer, *, resend: bool) -> None:
    """Receive a file whose name tells its batch."""
    if resend or not looks_seen(batch.manifest, offer):
        with _copied(session, offer, batch.scratch / "incoming") as copy:
            _take(batch, offer, *copy, resend=resend)


def as_a_batch(session: Session, offer: Offer, *, resend: bool) -> str:
    """Receive an arrival, and name its batch: a new one by the time, unless it has the bytes of the one before."""
    store = session.store
    with store.lock("origin", offer.origin):
        earlier = map(store.read, reversed(store.claimants("origin", offer.origin)))
        last = next((manifest for manifest in earlier if manifest.deliveries), None)
        if last and not resend and looks_seen(last, offer):
            return last.batch
        with _copied(session, offer, store.incoming(offer.origin)) as (path, file, digest):
            if last:
                known = last.batch if last.files[offer.origin].hash == digest else None
            else:
                known = _known_to_destinations(session, offer.origin, digest)
            name = known or datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%fZ")
            store.claim("origin", offer.origin, name)
            with Batch.locked(store, name) as batch:
                _take(batch, offer, path, file, digest, resend=resend)
        return name


def _known_to_destinations(session: Session, origin: str, digest: str) -> str | None:
    """The batch that another state folder made of this arrival. A receipt of format 1 does not tell its origin."""
    receipts, mark = _receipts(session), file_mark(origin, digest)
    candidates = [receipt for receipt in receipts if receipt.origin == origin][-1:]
    if not candidates and not any(destination.takes_repeats for destination in session.destinations):
        candidates = [receipt for receipt in receipts if not receipt.origin]
    return next((one.batch for one in reversed(candidates) if one.hash == digest or mark in one.past), None)


def arrival_before(session: Session, origin: str, batch: str) -> str | None:
    """The last batch before this one that came under the same name, and is loaded."""
    names = [name for name in session.store.claimants("origin", origin) if name < batch]
    loaded = next((name for name in reversed(names) if session.store.read(name).live), None)
    remembered = (one.batch for one in _receipts(session) if one.hash and one.origin == origin and one.batch < batch)
    return loaded or max(remembered, default=None)


def _receipts(session: Session) -> list[Receipt]:
    return sorted((one for _, found in session.receipts for one in found.values()), key=lambda one: one.batch)


@contextmanager
def _copied(session: Session, offer: Offer, path: Path) -> Iterator[tuple[Path, str, str]]:
    """The copy's path, the file's name as sent, and its hash."""
    fetching = not session.pipeline.extract.location.listable and not offer.outside
    failed = ""
    try:
        try:
            file = offer.save(path)
        except (Failed, OSError):
            failed = str(time.time())
            raise
        finally:
            if fetching:
                session.store.set_note(FETCH_FAILED, failed)
        yield path, file if fetching else offer.name, hash_of(path)
    finally:
        path.unlink(missing_ok=True)


def _take(batch: Batch, offer: Offer, path: Path, file: str, digest: str, *, resend: bool) -> None:
    sighting = Sighting(hash=digest, signature=offer.signature)
    batch.manifest.received(offer.origin, sighting, file, path.stat().st_size, resend=resend)
    current = batch.manifest.current
    if current and current.hash == digest and not batch.is_intact(current):
        batch.keep(path, current)
    batch.save(durable=False)
