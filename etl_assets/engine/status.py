"""The state of every batch, from the ledger."""

from dataclasses import dataclass
from datetime import datetime

from etl_assets.core.counts import Counts
from etl_assets.core.names import natural_key
from etl_assets.engine.intake import looks_seen
from etl_assets.engine.job import Job
from etl_assets.engine.selection import Selection
from etl_assets.store.manifest import Manifest


@dataclass(frozen=True)
class BatchStatus:
    batch: str
    state: str
    """A run's status, or: new (a file that has not been run), pending, stale or undone."""
    counts: Counts = Counts()  # noqa: RUF009  It is frozen.
    deliveries: int = 0
    arrived: datetime | None = None
    message: str = ""


def status(job: Job) -> list[BatchStatus]:
    manifests = list(job.store.manifests())
    states = {manifest.batch: _state(job, manifest) for manifest in manifests}
    if job.pipeline.extract.place == "local":
        seen = {origin: manifest for manifest in sorted(manifests, key=lambda m: m.batch) for origin in manifest.files}
        for target in Selection(job).offered:
            for offer in target.offers:
                if offer.origin not in seen or (target.batch is None and not looks_seen(seen[offer.origin], offer)):
                    states.setdefault(target.batch or offer.name, BatchStatus(target.batch or offer.name, "new"))
    return sorted(states.values(), key=lambda state: natural_key(state.batch))


def _state(job: Job, manifest: Manifest) -> BatchStatus:
    current, live = manifest.current, manifest.live
    if current is None:
        return BatchStatus(
            manifest.batch, "pending" if manifest.unfinished else "undone", deliveries=len(manifest.deliveries)
        )
    last = current.outcome
    state: str = last.status
    if manifest.publishing or (last.status == "loaded" and live is not current):
        state = "failed" if manifest.publishing else "pending"
    elif last.status == "loaded" and last.version != job.version:
        state = "stale"
    remarks = [last.message, *(f"Released by {release.by}: {release.reason}" for release in current.releases)]
    message = " ".join(filter(None, remarks))
    return BatchStatus(manifest.batch, state, last.counts, len(manifest.deliveries), current.arrived, message)
