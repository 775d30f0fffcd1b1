"""Turns what a source offers into deliveries. A file has arrived when it holds other bytes than when last seen."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from etl_assets.core.names import natural_key
from etl_assets.engine.job import Job
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch, hash_of
from etl_assets.store.manifest import Manifest, Sighting

FETCH_FAILED = "fetch failed"
"""The note that says when. A failed fetch makes no batch that could."""


def deliveries_among(job: Job, offers: Iterable[Offer]) -> list[Offer]:
    """In the order in which files that are first seen together arrive. A marker file is no delivery."""
    marker = job.pipeline.sensor.marker
    files = (offer for offer in offers if not (marker and offer.name.endswith(marker)))
    return sorted(files, key=lambda offer: natural_key(offer.name))


def batch_name(job: Job, offer: Offer) -> str:
    """A file that `batch` does not match is a batch of its own name, and is held."""
    return job.pipeline.extract.batch_of(offer.name) or offer.name


def looks_seen(manifest: Manifest, offer: Offer) -> bool:
    """Without reading the file."""
    sighting = manifest.files.get(offer.origin)
    return sighting is not None and offer.signature is not None and sighting.signature == offer.signature


def receive(job: Job, batch: Batch, offer: Offer, *, resend: bool = False) -> None:
    if resend or not looks_seen(batch.manifest, offer):
        batch.scratch.mkdir(parents=True, exist_ok=True)
        with _copied(job, offer, batch.scratch / "incoming") as (path, file, digest):
            _take(batch, offer, path, file, digest, resend=resend)


@contextmanager
def _copied(job: Job, offer: Offer, path: Path) -> Iterator[tuple[Path, str, str]]:
    fetching = job.pipeline.extract.place == "http" and not offer.outside
    try:
        file = offer.save(path)
        yield path, file if fetching else offer.name, hash_of(path)
    finally:
        path.unlink(missing_ok=True)


def _take(batch: Batch, offer: Offer, path: Path, file: str, digest: str, *, resend: bool) -> None:
    manifest = batch.manifest
    seen, current = manifest.files.get(offer.origin), manifest.current
    arrived = (resend or seen is None or seen.hash != digest) and (current is None or current.hash != digest)
    if arrived and (live := manifest.live) and live.hash == digest and not live.undone:
        for unloaded in manifest.deliveries[live.number :]:  # The sender has gone back to what is loaded.
            unloaded.undone = True
    elif arrived:
        batch.add(path, file, digest)
    elif current and current.hash == digest and not batch.has_copy(current):
        batch.folder_of(current).mkdir(parents=True, exist_ok=True)
        path.replace(batch.copy_of(current))
    manifest.revision += arrived
    manifest.files[offer.origin] = Sighting(hash=digest, signature=offer.signature)
    batch.save(durable=False)


def receive_by_arrival(job: Job, offer: Offer, *, resend: bool = False) -> str:
    """The batch of the offer's bytes: a new one named by the time, unless they are those of the arrival before."""
    store = job.store
    with store.lock("origin", offer.origin):
        last = last_arrival(job, offer)
        if last and not resend and looks_seen(last, offer):
            return last.batch
        with _copied(job, offer, store.incoming(offer.origin)) as (path, file, digest):
            name = last.batch if last and last.files[offer.origin].hash == digest else arrival_name()
            store.claim("origin", offer.origin, name)
            with Batch.locked(store, name) as batch:
                _take(batch, offer, path, file, digest, resend=resend)
        return name


def last_arrival(job: Job, offer: Offer) -> Manifest | None:
    earlier = map(job.store.read, reversed(job.store.claimants("origin", offer.origin)))
    return next((manifest for manifest in earlier if manifest.deliveries), None)


def arrival_name() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H%M%S.%fZ")
