"""What an unattended pipeline should run next. It reads the ledger and the source's listing, and no file's content."""

import time
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from msgspec import Struct

from etl_assets.core.names import natural_key, stem
from etl_assets.engine import alerts
from etl_assets.engine.intake import FETCH_FAILED, batch_name, deliveries_among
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
    found = {need.batch: need for manifest in manifests.values() if (need := _from_ledger(job, manifest, viewer))}
    if job.pipeline.extract.place != "http":
        ready = _quiet(job, _unseen(job, job.source.offers(), manifests.values()), memory, now)
        found |= {need.batch: need for need in _from_files(job, ready, manifests)}
    elif failed := job.store.note(FETCH_FAILED):
        found[None] = Need(None, FETCH_FAILED, True, list(map(version_of, job.source.offers())), (1, float(failed)))
    standing = {need.key for need in found.values()}
    memory.tries = {key: tries for key, tries in memory.tries.items() if key in standing}
    return sorted(found.values(), key=lambda need: natural_key(need.batch or ""))


def _from_files(job: Job, ready: Iterable[Offer], known: Container[str]) -> Iterator[Need]:
    batches: dict[str | None, list[str]] = {}
    for offer in ready:
        batch = None if job.pipeline.extract.by_arrival else batch_name(job, offer)
        batches.setdefault(batch, []).append(version_of(offer))
    for batch, files in batches.items():
        yield Need(batch, " ".join(files), alone=batch is None or batch in known, files=files)


def _from_ledger(job: Job, manifest: Manifest, viewer: str) -> Need | None:
    current = manifest.current
    if manifest.unfinished:
        need = Need(manifest.batch, f"unfinished {current and current.number} {job.version}", alone=True)
        if current and (last := current.outcome).at and last.status in ("failed", "incomplete"):
            need.tried = (last.tries, last.at.timestamp()) if last.terms == job.terms else need.tried
        return need
    if current and current.outcome.status == "held" and not job.is_held(current):
        return Need(manifest.batch, f"held {job.terms}", alone=True)
    if manifest.shown.get(viewer, 0) < manifest.revision:
        return Need(manifest.batch, f"not shown {manifest.revision}", alone=False)
    return None


def _unseen(job: Job, offers: Iterable[Offer], manifests: Iterable[Manifest]) -> list[Offer]:
    """Without those that wait for their marker."""
    seen = {(name, sighting.signature) for manifest in manifests for name, sighting in manifest.files.items()}
    unseen = deliveries_among(job, (offer for offer in offers if (offer.origin, offer.signature) not in seen))
    if not job.pipeline.sensor.marker:
        return unseen
    known = {name for name, _ in seen}
    return [offer for offer in unseen if _is_marked(job, offer, offer.origin in known)]


def _is_marked(job: Job, offer: Offer, is_correction: bool) -> bool:
    """The marker of an earlier version does not vouch for a correction."""
    markers = (job.source.written(f"{name}{job.pipeline.sensor.marker}") for name in (offer.name, stem(offer.name)))
    since = job.source.written(offer.name) if is_correction else None
    return any(written is not None and written >= (since or 0) for written in markers)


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
    """For a sweep, which has no earlier look to go by: the new file versions that last for the quiet period."""
    offers = [offer for target in selection.offered for offer in target.offers]
    if job.pipeline.extract.place == "http":
        return set(map(version_of, offers))
    if waiting := set(map(version_of, _unseen(job, offers, job.store.manifests()))):
        time.sleep(job.pipeline.sensor.quiet.total_seconds())
        waiting &= set(map(version_of, job.source.offers()))
    return waiting


def restricted(job: Job, targets: Iterable[Target], ready: Container[str], viewer: str) -> Iterator[Target]:
    """Those that need a run, without the files that are not `ready`, since they may be half written."""
    for target in targets:
        offers = tuple(offer for offer in target.offers if version_of(offer) in ready)
        if offers or (target.batch and _from_ledger(job, job.store.read(target.batch), viewer)):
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
