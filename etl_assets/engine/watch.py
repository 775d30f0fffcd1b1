"""What an unattended pipeline should run next. It reads the ledger and the source's listing, and no file's content."""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

from msgspec import Struct

from etl_assets.core.errors import EtlError
from etl_assets.core.names import natural_key, stem
from etl_assets.engine import alerts
from etl_assets.engine.receive import FETCH_FAILED, batch_name, deliveries_among
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.sources.contract import Offer
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store
from etl_assets.store.manifest import Manifest, Summary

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


def _needs(session: Session, memory: Memory, viewer: str, now: float) -> list[Need]:
    """All that stand, in the natural order of their batches. Updates `memory` to hold nothing else."""
    manifests = {manifest.batch: manifest for manifest in session.store.summaries()}
    found = {need.batch: need for manifest in manifests.values() if (need := _from_ledger(session, manifest, viewer))}
    if session.pipeline.extract.location.listable:
        ready = _quiet(session, _unseen(session, session.source.offers(), manifests.values()), memory, now)
        found |= {need.batch: need for need in _from_files(session, ready, manifests)}
    elif failed := session.store.note(FETCH_FAILED):
        found[None] = Need(None, FETCH_FAILED, True, list(map(version_of, session.source.offers())), (1, float(failed)))
    standing = {need.key for need in found.values()}
    memory.tries = {key: tries for key, tries in memory.tries.items() if key in standing}
    return sorted(found.values(), key=lambda need: natural_key(need.batch or ""))


def _from_files(session: Session, ready: Iterable[Offer], known: Container[str]) -> Iterator[Need]:
    batches: dict[str | None, list[str]] = {}
    for offer in ready:
        batch = None if session.pipeline.extract.by_arrival else batch_name(session, offer)
        batches.setdefault(batch, []).append(version_of(offer))
    for batch, files in batches.items():
        yield Need(batch, " ".join(files), alone=batch is None or batch in known, files=files)


def _from_ledger(session: Session, manifest: Manifest | Summary, viewer: str) -> Need | None:
    current = manifest.current
    if manifest.unfinished:
        need = Need(manifest.batch, f"unfinished {current and current.number} {session.versions.load}", alone=True)
        if current and (last := current.outcome).at and last.status in ("failed", "incomplete"):
            need.tried = (last.tries, last.at.timestamp()) if last.gate_version == session.versions.gate else need.tried
        return need
    if current and current.outcome.status == "held" and not session.is_held(current):
        return Need(manifest.batch, f"held {session.versions.gate}", alone=True)
    if manifest.shown.get(viewer, 0) < manifest.revision:
        return Need(manifest.batch, f"not shown {manifest.revision}", alone=False)
    return None


def _unseen(session: Session, offers: Iterable[Offer], manifests: Iterable[Summary]) -> list[Offer]:
    """Without those that wait for their marker. A file whose source cannot tell if it has changed is among them."""
    seen = {(name, sighting.signature) for manifest in manifests for name, sighting in manifest.files.items()}
    unseen = deliveries_among(
        session, (offer for offer in offers if not offer.signature or (offer.origin, offer.signature) not in seen)
    )
    if not session.pipeline.sensor.marker:
        return unseen
    known = {name for name, _ in seen}
    return [offer for offer in unseen if _is_marked(session, offer, offer.origin in known)]


def _is_marked(session: Session, offer: Offer, is_correction: bool) -> bool:
    """The marker of an earlier version does not vouch for a correction."""
    markers = (
        session.source.written(f"{name}{session.pipeline.sensor.marker}") for name in (offer.name, stem(offer.name))
    )
    since = session.source.written(offer.name) if is_correction else None
    return any(written is not None and written >= (since or 0) for written in markers)


def _quiet(session: Session, offers: list[Offer], memory: Memory, now: float) -> list[Offer]:
    """By our own clock and sightings, since a file's times are the sender's."""
    versions = {version_of(offer): offer for offer in offers[: 5 * MOST_PER_TICK]}
    memory.since = {version: memory.since.get(version, now) for version in versions}
    quiet = session.pipeline.sensor.quiet.total_seconds()
    return [offer for version, offer in versions.items() if now - memory.since[version] >= quiet]


def _is_due(session: Session, need: Need, memory: Memory, now: float) -> bool:
    """A need that outlasts its run is tried again after a wait that doubles, a bounded number of times."""
    sensor = session.pipeline.sensor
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


def _quiet_files(session: Session, selection: Selection) -> set[str]:
    """For a sweep, which has no earlier look to go by: the new file versions that last for the quiet period."""
    offers = [offer for target in selection.offered for offer in target.offers]
    if not session.pipeline.extract.location.listable:
        return set(map(version_of, offers))
    if waiting := set(map(version_of, _unseen(session, offers, session.store.summaries()))):
        time.sleep(session.pipeline.sensor.quiet.total_seconds())
        waiting &= set(map(version_of, session.source.offers()))
    return waiting


@dataclass(frozen=True)
class Watcher:
    """A feed as an orchestrator runs it. `viewer` names the place where that shows results."""

    open_session: Callable[..., Session]
    store: Store
    viewer: str

    def due(self, memory: Memory, now: float) -> list[Need]:
        """The needs that it is time to ask a run for. Updates `memory` to hold nothing that has passed."""
        with self.open_session() as session, alerts.if_stopped(session, "sensor", EtlError):
            return [need for need in _needs(session, memory, self.viewer, now) if _is_due(session, need, memory, now)]

    def run(self, batches: Iterable[str], request: Request, ready: Container[str] | None) -> Iterator[BatchResult]:
        """By names that never lead outside the source. With `ready`, nobody asked, and only those files are taken."""
        with self.open_session(dry_run=request.dry_run) as session:
            selection = Selection(session)
            for name in batches:
                if (target := selection.batch(name)) is None:
                    yield BatchResult(session.pipeline.name, name, "failed", selection.not_found(name))
                elif ready is None:
                    yield from run_batches(session, [target], replace(request, stale=True))
                else:
                    yield from self._unattended(session, selection, [target], request, ready)

    def sweep(self, request: Request, ready: Container[str] | None) -> Iterator[BatchResult]:
        """Take whatever is new, or needs a run."""
        with self.open_session(dry_run=request.dry_run) as session:
            selection = Selection(session)
            ready = _quiet_files(session, selection) if ready is None else ready
            yield from self._unattended(session, selection, selection.everything(Request()), request, ready)

    def _unattended(
        self, session: Session, selection: Selection, targets: list[Target], request: Request, ready: Container[str]
    ) -> Iterator[BatchResult]:
        """Files that are not `ready` are left out, since they may be half written."""

        def is_needed(target: Target) -> bool:
            if target.offers or target.batch is None:
                return bool(target.offers)
            manifest = session.store.read(target.batch)
            return bool(_from_ledger(session, manifest, self.viewer)) or selection.needs_a_run(manifest)

        trimmed = (
            replace(one, offers=tuple(each for each in one.offers if version_of(each) in ready)) for one in targets
        )
        return run_batches(session, filter(is_needed, trimmed), replace(request, unattended=True))

    def has_shown(self, result: BatchResult) -> bool:
        return self.store.read(result.batch).shown.get(self.viewer, 0) >= result.revision

    def mark_shown(self, result: BatchResult) -> None:
        with Batch.locked(self.store, result.batch) as batch:
            if batch.manifest.shown.get(self.viewer, 0) < result.revision:
                batch.manifest.was_shown(self.viewer, result.revision)
                batch.save(durable=False)
