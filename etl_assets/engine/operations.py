"""What an operator does to a batch: undo, release and prune."""

import getpass
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.engine.batch_run import run_batch
from etl_assets.engine.job import Job, Request
from etl_assets.engine.result import BatchResult
from etl_assets.engine.selection import Selection, Target
from etl_assets.store.batch import Batch
from etl_assets.store.manifest import Delivery, Manifest, Release


def undo(job: Job, name: str, *, everything: bool = False) -> BatchResult:
    """Go back to the delivery before the current one, passing over any that was held, or to none."""

    def mark(manifest: Manifest) -> None:
        if manifest.owes_undo and not everything:
            return  # An undo was interrupted. Repeating the command completes it, and goes no further back.
        standing = [delivery for delivery in manifest.deliveries if not delivery.undone]
        if not standing and not manifest.owes_undo:
            raise PipelineError(f"Every delivery of {manifest.batch} is undone already.")
        for delivery in reversed(standing):
            if delivery is not standing[-1] and not everything and _can_come_back(delivery):
                if delivery.pruned:
                    raise PipelineError(
                        "The previous delivery was pruned. Send it again, or unload the batch with --all."
                    )
                break
            delivery.undone = True

    return _change_and_run(job, name, mark, Request())


def _can_come_back(delivery: Delivery) -> bool:
    return delivery.was_published or delivery.outcome.status != "held"


def release(job: Job, name: str, reason: str, by: str | None = None, run_id: str = "") -> BatchResult:
    """Lift the holds that have been reported for the current delivery, and run it."""

    def mark(manifest: Manifest) -> None:
        delivery = manifest.current
        if not reason.strip():
            raise PipelineError("A release needs a reason, which is kept in the ledger.")
        if delivery is None or delivery.outcome.status != "held":
            raise PipelineError(f'{manifest.batch} is not held, so there is nothing to release. See "etl status".')
        if not delivery.outcome.causes:
            raise PipelineError(f"{manifest.batch} cannot be released, only corrected. {delivery.outcome.message}")
        rejected = {stage: record.counts.rejected for stage, record in delivery.stages.items()}
        causes, now = delivery.outcome.causes, datetime.now(UTC)
        delivery.releases.append(Release(by=by or _user(), reason=reason, at=now, causes=causes, rejected=rejected))
        delivery.outcome.status = "pending"

    return _change_and_run(job, name, mark, Request(run_id=run_id))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def _change_and_run(job: Job, word: str, change: Callable[[Manifest], None], request: Request) -> BatchResult:
    """The change is saved first, so that after a crash the next run of the batch carries it out."""
    name = _known_batch(job, word)
    with Batch.locked(job.store, name) as batch:
        change(batch.manifest)
        batch.manifest.revision += 1
        batch.save()
    return run_batch(job, Target(name), request)


def _known_batch(job: Job, word: str) -> str:
    """A batch's name, or the name or path of one of its files."""
    base = Path(word).name
    for name in (word, job.pipeline.extract.batch_of(word), base, job.pipeline.extract.batch_of(base)):
        if name and job.store.read(name).deliveries and (name == word or not Selection(job).batch(word)):
            return name
    selection = Selection(job)
    raise PipelineError(
        f'{word} has not been run yet. Use "etl run".' if selection.batch(word) else selection.not_found(word)
    )


@dataclass
class Pruned:
    deliveries: int = 0
    results: int = 0
    bytes: int = 0


def prune(job: Job, age: timedelta) -> Pruned:
    """Drop superseded deliveries and stage results that are older than `age`. The ledger keeps its entries."""
    pruned, before = Pruned(), datetime.now(UTC) - age
    for name in [manifest.batch for manifest in job.store.manifests()]:
        with Batch.locked(job.store, name) as batch:
            doomed = [path for delivery in batch.manifest.deliveries for path in _mark(batch, delivery, before, pruned)]
            if doomed:
                batch.save()
            for path in doomed:
                pruned.bytes += sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    return pruned


def _mark(batch: Batch, delivery: Delivery, before: datetime, pruned: Pruned) -> list[Path]:
    manifest, folder = batch.manifest, batch.folder_of(delivery)
    if delivery is manifest.current or delivery in manifest.out:
        if manifest.unfinished or (delivery.outcome.at or delivery.arrived) > before:
            return []
        pruned.results += sum(not record.pruned for record in delivery.records)
        for record in delivery.records:
            record.pruned = True
        return [path for path in (batch.results(delivery), batch.previews(delivery)) if path.exists()]
    later = manifest.deliveries[delivery.number :]
    successor = next((one for one in later if one.was_published and not one.undone), later[-1] if later else delivery)
    if successor.arrived > before or not folder.exists():
        return []
    pruned.deliveries += 1
    delivery.pruned, delivery.stages, delivery.partial = True, {}, {}
    return [folder]
