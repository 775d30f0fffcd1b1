"""Prune: bound the state folder. The ledger keeps its entries, and a current delivery always stays."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from etl_assets.store.batch import Batch
from etl_assets.store.home import Store
from etl_assets.store.records import Delivery


@dataclass
class Pruned:
    deliveries: int = 0
    results: int = 0
    bytes: int = 0


def prune(store: Store, age: timedelta) -> Pruned:
    """Drop superseded deliveries and stage results that are older than `age`."""
    pruned, before = Pruned(), datetime.now(UTC) - age
    for name in [summary.batch for summary in store.summaries()]:
        with Batch.locked(store, name) as batch:
            doomed = [path for delivery in batch.manifest.deliveries for path in _mark(batch, delivery, before, pruned)]
            if doomed:
                batch.save()
            for path in doomed:
                pruned.bytes += sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    return pruned


def _mark(batch: Batch, delivery: Delivery, before: datetime, pruned: Pruned) -> list[Path]:
    manifest, folder = batch.manifest, batch.folder_of(delivery)
    in_use = {one.sent_number for one in (manifest.current, *manifest.in_destinations) if one}
    if delivery in manifest.in_destinations or (delivery.sent_number in in_use and not delivery.undone):
        if manifest.unfinished or (delivery.outcome.at or delivery.arrived) > before:
            return []
        pruned.results += sum(not record.pruned for record in delivery.records)
        manifest.pruned(delivery, whole=False)
        return [path for path in (batch.results(delivery), batch.previews(delivery)) if path.exists()]
    # A delivery and its amendments share one kept copy, so they stay and go together.
    later = [one for one in manifest.deliveries[delivery.number :] if one.sent_number != delivery.sent_number]
    successor = next((one for one in later if one.was_published and not one.undone), later[-1] if later else delivery)
    if (successor.amendments[-1].at if successor.amendments else successor.arrived) > before or not folder.exists():
        return []
    pruned.deliveries += 1
    manifest.pruned(delivery, whole=True)
    return [folder]
