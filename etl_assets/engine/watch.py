"""What an unattended pipeline should run next. It reads the ledger and the source's listing, and no file's content."""

import time
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from msgspec import Struct

from etl_assets.core.names import natural_key, stem
from etl_assets.engine import alerts
from etl_assets.engine.intake import batch_name, deliveries_among
from etl_assets.engine.job import Job
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Selection, Target
from etl_assets.pipeline.version import fingerprint
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Manifest

MOST_PER_TICK = 1_000


class Memory(Struct):
    """What the watcher keeps between ticks. Losing it costs a second look and no more."""

    since: dict[str, float] = {}
    """When each waiting file version was first seen."""
    tries: dict[str, tuple[int, float]] = {}
    """For each need that still stands, how often and when last a run was asked for."""


@dataclass
class Need:
    """A reason to run a batch. Without a batch: to take files whose arrivals are batches."""

    batch: str | None
    reason: str
    alone: bool
    """It is a correction or a retry, which gets a run of its own."""
    files: list[str] = field(default_factory=list)
    """The versions of its files that are complete."""
    tried: tuple[int, float] = (0, 0.0)
    """How often, and when last, the ledger says it was tried."""

    @property
    def key(self) -> str:
        return fingerprint((self.batch, self.reason))


def version_of(offer: Offer) -> str:
    return fingerprint((offer.name, offer.signature))


def needs(job: Job, memory: Memory, viewer: str, now: float) -> list[Need]:
    """All that stand, in the natural order of their batches. Updates `memory` to hold nothing else."""
    manifests = {manifest.batch: manifest for manifest in job.store.manifests()}
    offers = [] if job.pipeline.extract.place == "http" else job.source.offers()
    found = {need.batch: need for manifest in manifests.values() if (need := _from_ledger(job, manifest, viewer))}
    arrived: dict[str | None, list[str]] = {}
    for offer in _quiet(job, _unseen(job, offers, _seen(manifests.values())), memory, now):
        arrived.setdefault(None if job.pipeline.extract.by_arrival else batch_name(job, offer), []).append(
            version_of(offer)
        )
    found |= {
        batch: Need(batch, " ".join(files), batch is None or batch in manifests, files)
        for batch, files in arrived.items()
    }
    standing = {need.key for need in found.values()}
    memory.tries = {key: tries for key, tries in memory.tries.items() if key in standing}
    return sorted(found.values(), key=lambda need: natural_key(need.batch or ""))


def _from_ledger(job: Job, manifest: Manifest, viewer: str) -> Need | None:
    current = manifest.current
    if manifest.unfinished:
        need = Need(manifest.batch, f"unfinished {current and current.number} {job.version}", alone=True)
        if current and (last := current.outcome).at and last.status in ("failed", "incomplete"):
            need.tried = (last.tries, last.at.timestamp()) if last.version == job.version else need.tried
        return need
    if current and current.outcome.status == "held" and current.outcome.version != job.version:
        return Need(manifest.batch, f"held {job.version}", alone=True)
    if manifest.shown.get(viewer, 0) < manifest.revision:
        return Need(manifest.batch, f"not shown {manifest.revision}", alone=False)
    return None


def _seen(manifests: Iterable[Manifest]) -> set[tuple[str, str | None]]:
    return {(name, sighting.signature) for manifest in manifests for name, sighting in manifest.files.items()}


def _unseen(job: Job, offers: Iterable[Offer], seen: Container[tuple[str, str | None]]) -> list[Offer]:
    """Without those that wait for their marker."""
    unseen = deliveries_among(job, (offer for offer in offers if (offer.origin, offer.signature) not in seen))
    marker = job.pipeline.sensor.marker
    if not marker:
        return unseen
    return [
        offer for offer in unseen if any(job.source.exists(name + marker) for name in (offer.name, stem(offer.name)))
    ]


def _quiet(job: Job, offers: list[Offer], memory: Memory, now: float) -> list[Offer]:
    """By our own clock and sightings, since a file's times are the sender's."""
    versions = {version_of(offer): offer for offer in offers[: 5 * MOST_PER_TICK]}
    memory.since = {version: memory.since.get(version, now) for version in versions}
    quiet = job.pipeline.sensor.quiet.total_seconds()
    return [offer for version, offer in versions.items() if now - memory.since[version] >= quiet]


def is_due(job: Job, need: Need, memory: Memory, now: float) -> bool:
    """A need that outlasts its run is tried again after a wait that doubles, a bounded number of times."""
    sensor = job.pipeline.sensor
    count, last = _tries(need, memory)
    return not count or (
        count <= sensor.retries and now - last >= sensor.retry_after.total_seconds() * 2 ** (count - 1)
    )


def asked(need: Need, memory: Memory, now: float) -> None:
    memory.tries[need.key] = (_tries(need, memory)[0] + 1, now)


def _tries(need: Need, memory: Memory) -> tuple[int, float]:
    """A run that dies leaves no word in the ledger, and one that the sensor did not start leaves none in its memory."""
    count, last = memory.tries.get(need.key, need.tried)
    return max(count, need.tried[0]), max(last, need.tried[1])


def settled_files(job: Job, selection: Selection) -> set[str]:
    """For a sweep, which has no earlier look to go by: the file versions that are known, or that stay quiet."""
    offers = [offer for target in selection.offered for offer in target.offers]
    if job.pipeline.extract.place == "http":
        return set(map(version_of, offers))
    seen = _seen(job.store.manifests())
    waiting = set(map(version_of, _unseen(job, offers, seen)))
    if waiting:
        time.sleep(job.pipeline.sensor.quiet.total_seconds())
        waiting &= set(map(version_of, job.source.offers()))
    return waiting | {version_of(offer) for offer in offers if (offer.origin, offer.signature) in seen}


def restricted(job: Job, targets: Iterable[Target], ready: Container[str]) -> Iterator[Target]:
    """Without the files that are not `ready`, since they may be half written."""
    for target in targets:
        offers = tuple(offer for offer in target.offers if version_of(offer) in ready)
        if offers or (target.batch and job.store.read(target.batch).deliveries):
            yield replace(target, offers=offers)


def mark_shown(job: Job, result: BatchResult, viewer: str) -> None:
    with Batch.locked(job.store, result.batch) as batch:
        if batch.manifest.shown.get(viewer, 0) < result.revision:
            others = list(batch.manifest.shown.items())[-3:]
            batch.manifest.shown = dict(others) | {viewer: result.revision}
            batch.save(durable=False)


def overdue(job: Job) -> tuple[bool, datetime]:
    """Whether `expect_every` has passed since the last arrival, or since the first look, and that time. Alerts once."""
    now = datetime.now(UTC)
    last = max(
        (manifest.deliveries[-1].arrived for manifest in job.store.manifests() if manifest.deliveries), default=None
    )
    if last is None:
        if not job.store.note("first look"):
            job.store.set_note("first look", now.isoformat())
        last = datetime.fromisoformat(job.store.note("first look"))
    late = job.pipeline.expect_every is not None and now - last > job.pipeline.expect_every
    body = f"Nothing has arrived since {last:%Y-%m-%d %H:%M} UTC, and expect_every is {job.pipeline.expect_every}."
    alerts.alert(job, "late", last.isoformat() if late else "", f"{job.pipeline.name} is late", body)
    return late, last
