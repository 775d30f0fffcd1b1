"""What an unattended pipeline should run next. It reads the ledger and the source's listing, and no file's content."""

import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msgspec import Struct

from etl_assets.core.names import natural_key, stem
from etl_assets.engine import missing
from etl_assets.engine.receive import FETCH_FAILED, batch_name, deliveries_among
from etl_assets.engine.selection import Selection
from etl_assets.engine.session import Session
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.sources.contract import Offer
from etl_assets.store.manifest import Manifest, Summary

MOST_PER_TICK = 1_000


class Memory(Struct):
    """What the watcher keeps between ticks. Losing it costs a second look and no more."""

    since: dict[str, float] = {}
    """When each waiting file version was first seen."""
    tries: dict[str, tuple[int, float]] = {}
    """For each need that still stands, how often and when last a run was asked for."""
    looked: float = 0.0
    """When the last tick began."""


@dataclass
class Need:
    """A reason to run a batch. `batch` is None for new files whose arrivals will each become a batch."""

    batch: str | None
    reason: str
    alone: bool
    """It is a correction or a retry, which gets a run of its own."""
    files: list[str] = field(default_factory=list)
    """The versions of its files that are complete."""
    tried: tuple[int, float] = (0, 0.0)
    """How often, and when last, the ledger says it was tried."""
    only_shows: bool = False
    """The work is done, but the viewer has yet to show it."""
    waits_for: str | None = None
    """In words, unless it is time to ask for a run."""

    @property
    def key(self) -> str:
        return fingerprint((self.batch, self.reason))


@dataclass
class Look:
    """What one tick found."""

    needs: list[Need]
    """In the natural order of their batches."""
    batches: list[str]
    """All that the ledger has."""
    waiting: Counter[str]
    """How many files or batches have no need of a run yet, by what they wait for."""
    versions: Mapping[str, str]
    """The version that each stage's result would have now."""


def version_of(offer: Offer) -> str:
    """A text that changes when the file does."""
    return fingerprint((offer.name, offer.signature))


def look(session: Session, memory: Memory, viewer: str, now: float) -> Look:
    """Find what needs a run, and drop from `memory` what no longer applies."""
    versions = session.versions.stages  # A missing input fails the tick, also while nothing is new.
    manifests = {manifest.batch: manifest for manifest in session.store.summaries()}
    found = {need.batch: need for manifest in manifests.values() if (need := from_ledger(session, manifest, viewer))}
    waiting: Counter[str] = Counter()
    if session.pipeline.extract.location.listable:
        marked, waiting["a marker file"] = _unseen(session, session.source.offers(), manifests.values())
        ready = _quiet(session, marked, memory, now)
        waiting["the quiet period to end"] = len(marked) - len(ready)
        found |= {need.batch: need for need in _from_files(session, ready, manifests)}
    elif failed := session.store.note(FETCH_FAILED):
        found[None] = Need(None, FETCH_FAILED, True, list(map(version_of, session.source.offers())), (1, float(failed)))
    standing = {need.key for need in found.values()}
    memory.tries = {key: tries for key, tries in memory.tries.items() if key in standing}
    waiting["a correction or a release"] = sum(is_held(one) for one in manifests.values() if one.batch not in found)
    waiting["a run by hand, as a table has lost rows"] = len(missing.noted(session, manifests.values()))
    needs = [replace(need, waits_for=_wait_of(session, need, memory, now)) for need in found.values()]
    return Look(sorted(needs, key=lambda need: natural_key(need.batch or "")), list(manifests), waiting, versions)


def is_held(manifest: Manifest | Summary) -> bool:
    return manifest.current is not None and manifest.current.outcome.status == "held"


def only_tried(session: Session, manifest: Manifest | Summary) -> str | None:
    """The file of a batch that somebody ran without load. It may be half written, so it waits like any new file."""
    current = manifest.current
    if not current or not session.pipeline.extract.location.listable or manifest.publishing or manifest.owes_undo:
        return None
    return current.origin if current.outcome.status == "pending" and current.outcome.at else None


def _from_files(session: Session, ready: Iterable[Offer], known: Container[str]) -> Iterator[Need]:
    batches: dict[str | None, list[str]] = {}
    for offer in ready:
        batch = None if session.pipeline.extract.by_arrival else batch_name(session, offer)
        batches.setdefault(batch, []).append(version_of(offer))
    for batch, files in batches.items():
        yield Need(batch, " ".join(files), alone=batch is None or batch in known, files=files)


def from_ledger(session: Session, manifest: Manifest | Summary, viewer: str) -> Need | None:
    current = manifest.current
    if only_tried(session, manifest):
        return None
    if manifest.unfinished:
        need = Need(manifest.batch, f"unfinished {current and current.number} {session.versions.load}", alone=True)
        if current and (last := current.outcome).at and last.status in ("failed", "incomplete"):
            need.tried = (last.tries, last.at.timestamp()) if last.gate_version == session.versions.gate else need.tried
        return need
    if current and session.has_outdated_hold(current):
        return Need(manifest.batch, f"held {session.versions.gate}", alone=True)
    if manifest.shown.get(viewer, 0) < manifest.revision:
        return Need(manifest.batch, f"not shown {manifest.revision}", alone=False, only_shows=True)
    return None


def _unseen(session: Session, offers: Iterable[Offer], manifests: Iterable[Summary]) -> tuple[list[Offer], int]:
    """The new and changed files, and how many more wait for their marker. If the source cannot tell, a file is new."""
    seen = {
        (name, None if name == only_tried(session, manifest) else sighting.signature)
        for manifest in manifests
        for name, sighting in manifest.files.items()
    }
    unseen = deliveries_among(
        session, (offer for offer in offers if not offer.signature or (offer.origin, offer.signature) not in seen)
    )
    if not session.pipeline.sensor.marker:
        return unseen, 0
    known = {name for name, _ in seen}
    marked = [offer for offer in unseen if _is_marked(session, offer, offer.origin in known)]
    return marked, len(unseen) - len(marked)


def _is_marked(session: Session, offer: Offer, is_correction: bool) -> bool:
    """Whether the file's marker has come. That of an earlier version does not vouch for a correction."""
    markers = (
        session.source.written(f"{name}{session.pipeline.sensor.marker}") for name in (offer.name, stem(offer.name))
    )
    since = session.source.written(offer.name) if is_correction else None
    return any(written is not None and written >= (since or 0) for written in markers)


def _quiet(session: Session, offers: list[Offer], memory: Memory, now: float) -> list[Offer]:
    """The files that have not changed for the quiet period, by our own clock, since a file's times are the sender's."""
    versions = {version_of(offer): offer for offer in offers[: 5 * MOST_PER_TICK]}
    memory.since = {version: memory.since.get(version, now) for version in versions}
    quiet = session.pipeline.sensor.quiet.total_seconds()
    return [offer for version, offer in versions.items() if now - memory.since[version] >= quiet]


def _wait_of(session: Session, need: Need, memory: Memory, now: float) -> str | None:
    """What a need waits for, unless it is due. One that outlasts its run is retried after a pause that doubles."""
    sensor = session.pipeline.sensor
    count, last = _tries(need, memory)
    if count > sensor.retries:
        return "a run by hand, as no retry is left"
    return "a retry" if count and now - last < sensor.retry_after.total_seconds() * 2 ** (count - 1) else None


def asked(need: Need, memory: Memory, now: float) -> None:
    """Note that a run was requested for this need."""
    memory.tries[need.key] = (_tries(need, memory)[0] + 1, now)


def _tries(need: Need, memory: Memory) -> tuple[int, float]:
    """How often, and when last, the need was tried.

    A run that dies leaves no word in the ledger, and one that the sensor did not start leaves none in its memory.
    """
    count, last = memory.tries.get(need.key, need.tried)
    return max(count, need.tried[0]), max(last, need.tried[1])


def quiet_files(session: Session, selection: Selection) -> set[str]:
    """For a sweep, which has no earlier look to go by: the new file versions that last for the quiet period."""
    offers = [offer for target in selection.offered for offer in target.offers]
    if not session.pipeline.extract.location.listable:
        return set(map(version_of, offers))
    if waiting := set(map(version_of, _unseen(session, offers, session.store.summaries())[0])):
        time.sleep(session.pipeline.sensor.quiet.total_seconds())
        waiting &= set(map(version_of, session.source.offers()))
    return waiting
