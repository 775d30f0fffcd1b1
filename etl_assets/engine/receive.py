"""Turns what a source offers into deliveries. A file has arrived when it holds other bytes than when last seen."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from etl_assets.core.errors import Failed
from etl_assets.core.names import natural_key
from etl_assets.destinations.contract import Receipt
from etl_assets.engine.holdings import file_mark
from etl_assets.engine.session import Session
from etl_assets.engine.stages.error_report import preload_templates
from etl_assets.formats.reader import content_hash
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch, hash_of
from etl_assets.store.manifest import Manifest, Summary
from etl_assets.store.records import Sighting

FETCH_FAILED = "fetch failed"
"""The note that says when. A failed fetch makes no batch that could."""


class _Copy(NamedTuple):
    path: Path
    file: str
    """The name as sent."""
    hash: str


def deliveries_among(session: Session, offers: Iterable[Offer]) -> list[Offer]:
    """The offered files without markers, in the order in which they count as having arrived."""
    marker = session.pipeline.sensor.marker
    files = (offer for offer in offers if not (marker and offer.name.endswith(marker)))
    return sorted(files, key=lambda offer: natural_key(offer.name))


def batch_name(session: Session, offer: Offer) -> str:
    """The batch that a file belongs to. One that `batch` does not match is a batch of its own name, and is held."""
    return session.pipeline.extract.batch_of(offer.name) or offer.name


def looks_seen(manifest: Manifest | Summary, offer: Offer) -> bool:
    """Whether the file is unchanged since it was last received, as far as can be told without reading it."""
    sighting = manifest.files.get(offer.origin)
    return sighting is not None and offer.signature is not None and sighting.signature == offer.signature


def into(session: Session, batch: Batch, offer: Offer, *, resend: bool) -> None:
    """Receive a file whose name tells its batch."""
    if resend or not looks_seen(batch.manifest, offer):
        with _copied(session, offer, batch.scratch / "incoming") as copy:
            same = None if resend else _same_content(session, batch.manifest, offer, copy, batch.scratch)
            _take(batch, offer, copy, same, resend=resend)


def from_kept_copy(batch: Batch) -> None:
    """Receive the batch's last file once more, if it is undone. The source need not have it any longer."""
    if undone := batch.manifest.restorable:
        if not batch.is_intact(undone):
            raise Failed(f"The kept copy of {undone.file} is damaged or was altered. Have the file sent again.")
        shutil.copyfile(batch.copy_of(undone), incoming := batch.scratch / "incoming")
        batch.manifest.restored(undone)
        batch.keep(incoming, batch.manifest.deliveries[-1])
        batch.save(durable=False)


def as_a_batch(session: Session, offer: Offer, *, resend: bool) -> str:
    """Receive an arrival, and name its batch: a new one by the time, unless it has the bytes of the one before."""
    store = session.store
    with store.lock("origin", offer.origin):
        earlier = map(store.read, reversed(store.claimants("origin", offer.origin)))
        last = next((manifest for manifest in earlier if manifest.deliveries), None)
        if last and not resend and looks_seen(last, offer):
            return last.batch
        with _copied(session, offer, store.incoming(offer.origin)) as copy:
            same = _same_content(session, last, offer, copy, None) if last and not resend else None
            if last:
                known = last.batch if last.files[offer.origin].hash == (same or copy.hash) else None
            else:
                known = _known_to_destinations(session, offer.origin, copy.hash)
            name = known or datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%fZ")
            store.claim("origin", offer.origin, name)
            with Batch.locked(store, name) as batch:
                _take(batch, offer, copy, same if known else None, resend=resend)
        return name


def _same_content(session: Session, manifest: Manifest, offer: Offer, copy: _Copy, scratch: Path | None) -> str | None:
    """The hash of a delivery that this file only packs or encrypts anew: the loaded one, or the one last seen."""
    seen = manifest.files.get(offer.origin)
    earlier = [
        one
        for one in reversed(manifest.deliveries)
        if one.published_content and one.origin == offer.origin
        if one is manifest.live or (seen and seen.hash == one.sent_hash)
    ]
    if earlier and not manifest.knows(copy.hash):
        reading = session.pipeline.extract.reading(copy.file)
        if scratch:  # What is unpacked there is known by its path, and the next file to come has this one too.
            scratch = Path(tempfile.mkdtemp(dir=scratch))
        with suppress(Failed):  # The attempt will tell of it, with the delivery in the ledger.
            content = content_hash(copy.path, copy.file, reading, scratch, session.pipeline.root)
            return next((one.sent_hash for one in earlier if one.content == content), None)
    return None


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
def _copied(session: Session, offer: Offer, path: Path) -> Iterator[_Copy]:
    fetching = not session.pipeline.extract.location.listable and not offer.outside
    failed = ""
    preload_templates()
    try:
        try:
            file = offer.save(path)
        except (Failed, OSError):
            failed = str(time.time())
            raise
        finally:
            if fetching:
                session.store.set_note(FETCH_FAILED, failed)
        yield _Copy(path, file if fetching else offer.name, hash_of(path))
    finally:
        path.unlink(missing_ok=True)


def _take(batch: Batch, offer: Offer, copy: _Copy, same: str | None, *, resend: bool) -> None:
    """Enter a copied file in the manifest. `same` is the hash of an earlier delivery with the same unpacked content."""
    path, file, digest = copy
    sighting = Sighting(hash=same or digest, signature=offer.signature)
    batch.manifest.received(offer.origin, sighting, file, path.stat().st_size, resend=resend)
    current = batch.manifest.current
    if current and current.sent_hash == digest and not batch.is_intact(current):
        batch.keep(path, current)
    batch.save(durable=False)
