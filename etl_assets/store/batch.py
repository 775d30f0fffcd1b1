"""The files of one batch."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from etl_assets.core.spool import Spool
from etl_assets.store.home import Store
from etl_assets.store.manifest import Delivery, Manifest, Outcome, StageRecord


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Batch:
    """Changed only under its lock, which `locked` takes."""

    store: Store
    manifest: Manifest

    @classmethod
    @contextmanager
    def locked(cls, store: Store, name: str) -> Iterator["Batch"]:
        with store.lock("batch", name):
            batch = cls(store, store.read(name))
            shutil.rmtree(batch.scratch, ignore_errors=True)
            store.discard_partial(name)
            try:
                yield batch
            finally:
                shutil.rmtree(batch.scratch, ignore_errors=True)

    @property
    def name(self) -> str:
        return self.manifest.batch

    @property
    def folder(self) -> Path:
        return self.store.batch_folder(self.name)

    @property
    def scratch(self) -> Path:
        """Made by whoever needs it, and removed with the lock."""
        return self.folder / "scratch"

    def folder_of(self, delivery: Delivery | None) -> Path:
        """Without a delivery, where the report goes that says why there is none."""
        return self.folder / (str(delivery.number) if delivery else "none")

    def copy_of(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "delivery"

    def has_copy(self, delivery: Delivery) -> bool:
        """A copy is not synced to disk, so a power cut can leave it short."""
        copy = self.copy_of(delivery)
        return copy.exists() and copy.stat().st_size == delivery.size

    def save(self, *, durable: bool = True) -> None:
        self.store.write(self.manifest, durable=durable)

    def add(self, incoming: Path, file: str, digest: str) -> Delivery:
        """Take over the bytes at `incoming` as the newest delivery. The caller saves the manifest."""
        delivery = Delivery(
            number=len(self.manifest.deliveries) + 1,
            file=file,
            hash=digest,
            size=incoming.stat().st_size,
            arrived=datetime.now(UTC),
            outcome=Outcome(),
        )
        self.folder_of(delivery).mkdir(parents=True, exist_ok=True)
        incoming.replace(self.copy_of(delivery))
        self.manifest.deliveries.append(delivery)
        return delivery

    def results(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "stages"

    def previews(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "previews.json"

    def memo(self, delivery: Delivery) -> Path:
        """Remote answers, kept until the delivery is completely loaded."""
        return self.folder_of(delivery) / "memo"

    def problems(self, delivery: Delivery, record: StageRecord) -> Spool:
        return Spool.kept(self.results(delivery) / record.folder / "problems") if record.problems else Spool()

    def rows(self, delivery: Delivery, record: StageRecord) -> Spool:
        return Spool.kept(self.results(delivery) / record.folder / "rows")

    def sweep(self, delivery: Delivery) -> None:
        """Remove the stage results that the manifest does not name, and any report of there being no delivery."""
        shutil.rmtree(self.folder_of(None), ignore_errors=True)
        named = {record.folder for record in delivery.records if not record.pruned}
        for folder in self.results(delivery).glob("*"):
            if folder.name not in named:
                shutil.rmtree(folder, ignore_errors=True)
