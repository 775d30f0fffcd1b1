"""A feed as an orchestrator runs it: its ticks, its runs, and the record of what it has shown."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace

from etl_assets.core.errors import EtlError
from etl_assets.engine import alerts, missing, needs, record
from etl_assets.engine.needs import Look, Memory, from_ledger, is_held, only_tried, quiet_files, version_of
from etl_assets.engine.result import BatchResult
from etl_assets.engine.run import run_batches
from etl_assets.engine.selection import Selection, Target
from etl_assets.engine.session import Request, Session
from etl_assets.store.batch import Batch
from etl_assets.store.home import Store


def _left_lost(session: Session, target: Target, ready: Container[str]) -> BatchResult | None:
    """The result of a batch that a table has lost and that has no new file. It takes a person to load it again."""
    if target.batch is None or any(version_of(offer) in ready for offer in target.offers):
        return None
    batch = Batch.to_read(session.store, target.batch)
    return record.lost(session, batch) if missing.is_lost(session, batch.manifest) else None


@dataclass(frozen=True)
class Watcher:
    """A feed as an orchestrator runs it. `viewer` names the place where that shows results."""

    open_session: Callable[..., Session]
    store: Store
    viewer: str

    def look(self, memory: Memory, now: float) -> Look:
        """Compare the source with the ledger, and drop from `memory` what no longer applies."""
        with self.open_session() as session, alerts.if_stopped(session, "sensor", EtlError):
            return needs.look(session, memory, self.viewer, now)

    def run(self, batches: Iterable[str], request: Request, ready: Container[str] | None) -> Iterator[BatchResult]:
        """Run the batches of these names. With `ready`, the run is unattended and takes only those file versions."""
        with self.open_session(dry_run=request.dry_run) as session:
            selection = Selection(session)
            for name in batches:
                target = selection.batch(name)
                if ready is not None and target and (lost := _left_lost(session, target, ready)):
                    yield lost
                elif ready is not None:  # A file that has gone since the tick is no failure.
                    yield from self._unattended(session, selection, [target] if target else [], request, ready)
                elif target:
                    yield from run_batches(session, [target], replace(request, stale=True))
                else:
                    yield BatchResult(session.pipeline.name, name, "failed", selection.not_found(name))
            missing.look(session, only_again=ready is None)

    def sweep(self, request: Request, ready: Container[str] | None) -> Iterator[BatchResult]:
        """Take whatever is new, needs a run, or has yet to be shown."""
        with self.open_session(dry_run=request.dry_run) as session:
            selection = Selection(session)
            ready = quiet_files(session, selection) if ready is None else ready
            targets = selection.everything(Request())
            listed = {target.batch for target in targets}
            rest = (one for one in session.store.summaries() if one.batch not in listed)
            targets += [Target(one.batch) for one in rest if from_ledger(session, one, self.viewer)]
            yield from self._unattended(session, selection, targets, request, ready)
            missing.look(session)

    def _unattended(
        self, session: Session, selection: Selection, targets: list[Target], request: Request, ready: Container[str]
    ) -> Iterator[BatchResult]:
        """Run the batches that need it. Files that are not `ready` are left out, since they may be half written."""

        def is_needed(target: Target) -> bool:
            if target.offers or target.batch is None:
                return bool(target.offers)
            manifest = session.store.read(target.batch)
            if only_tried(session, manifest):
                return False
            return bool(from_ledger(session, manifest, self.viewer)) or selection.needs_a_run(manifest)

        trimmed = (
            replace(one, offers=tuple(each for each in one.offers if version_of(each) in ready)) for one in targets
        )
        return run_batches(session, filter(is_needed, trimmed), replace(request, unattended=True))

    def recorded(self, batches: Iterable[str]) -> Iterator[BatchResult]:
        """The last result of each batch that has a current delivery, from the ledger. Nothing is run."""
        with self.open_session() as session:
            for batch in (Batch.to_read(session.store, name) for name in batches):
                if missing.is_lost(session, batch.manifest):
                    yield record.lost(session, batch)
                elif (current := batch.manifest.current) and current.outcome.status == "loaded":
                    yield record.unchanged(session, batch, current, stale=session.is_stale(current))
                elif current:
                    yield record.result_of(session, batch, current)

    def is_in_trouble(self, batch: str) -> bool:
        """Whether it is held, has failed, was left unfinished, or is missing from a table."""
        manifest = self.store.read(batch)
        return manifest.unfinished or manifest.lost or is_held(manifest)

    def has_only_releases(self) -> bool:
        """Whether some batch was released, and none is held now."""
        summaries = list(self.store.summaries())
        return any(one.current and one.current.releases for one in summaries) and not any(map(is_held, summaries))

    def last_shown(self, batch: str) -> int:
        """The batch's revision that the viewer last showed, or 0 if it has shown none."""
        return self.store.read(batch).shown.get(self.viewer, 0)

    def mark_shown(self, result: BatchResult) -> None:
        with Batch.locked(self.store, result.batch) as batch:
            if batch.manifest.shown.get(self.viewer, 0) < result.revision:
                batch.manifest.was_shown(self.viewer, result.revision)
                batch.save(durable=False)
