"""The files of one batch."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from etl_assets.core.spool import Spool
from etl_assets.store.home import Store
from etl_assets.store.manifest import Manifest
from etl_assets.store.records import Delivery, StageRecord


def hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Batch:
    """A batch's manifest and folder. Change them only under the lock that `locked` takes."""

    store: Store
    manifest: Manifest
    is_locked: bool = False
    _intact: set[int] = field(default_factory=set)

    @classmethod
    @contextmanager
    def locked(cls, store: Store, name: str) -> Iterator["Batch"]:
        with store.lock("batch", name):
            batch = cls(store, store.read(name), is_locked=True)
            store.discard_partial(name)
            shutil.rmtree(batch.scratch, ignore_errors=True)
            batch.scratch.mkdir(parents=True)
            try:
                yield batch
            finally:
                shutil.rmtree(batch.scratch, ignore_errors=True)

    @classmethod
    def to_read(cls, store: Store, name: str) -> "Batch":
        """The batch as the ledger has it now. It takes no lock, so it neither waits for a run nor keeps one waiting."""
        return cls(store, store.read(name))

    @property
    def name(self) -> str:
        return self.manifest.batch

    @property
    def folder(self) -> Path:
        return self.store.batch_folder(self.name)

    @property
    def scratch(self) -> Path:
        """A folder for whoever holds the lock."""
        return self.folder / "scratch"

    def folder_of(self, delivery: Delivery | None) -> Path:
        """The delivery's folder. For None, it is that of the report which says why there is no delivery."""
        return self.folder / (str(delivery.number) if delivery else "none")

    def copy_of(self, delivery: Delivery) -> Path:
        return self.folder / str(delivery.sent_number) / "delivery"

    def is_intact(self, delivery: Delivery) -> bool:
        """Whether the kept copy still has the bytes that arrived. One just received is not read again."""
        copy = self.copy_of(delivery)
        if delivery.number not in self._intact and copy.exists() and hash_of(copy) == delivery.sent_hash:
            self._intact.add(delivery.number)
        return delivery.number in self._intact

    def keep(self, incoming: Path, delivery: Delivery) -> None:
        """Take over the bytes at `incoming`, whose hash is the delivery's, as its kept copy."""
        self.copy_of(delivery).parent.mkdir(parents=True, exist_ok=True)
        incoming.replace(self.copy_of(delivery))
        self._intact.add(delivery.number)

    def sync(self, delivery: Delivery) -> None:
        """Make the kept copy outlast a power cut."""
        for path in (self.copy_of(delivery), self.folder_of(delivery)):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def save(self, *, durable: bool = True) -> None:
        self.store.write(self.manifest, durable=durable)

    def results(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "stages"

    def previews(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "previews.json"

    def examples(self, delivery: Delivery) -> Path:
        return self.folder_of(delivery) / "examples.json"

    def memo(self, delivery: Delivery) -> Path:
        """Remote answers, kept until the delivery is completely loaded."""
        return self.folder_of(delivery) / "memo"

    def problems(self, delivery: Delivery, record: StageRecord) -> Spool:
        folder = self.results(delivery) / record.folder / "problems"
        return Spool.kept(folder, record.problems) if record.problems else Spool()

    def rows(self, delivery: Delivery, record: StageRecord) -> Spool:
        return Spool.kept(self.results(delivery) / record.folder / "rows", record.rows)

    def sweep(self, delivery: Delivery) -> None:
        """Remove the stage results that the manifest does not name, and any report of there being no delivery."""
        shutil.rmtree(self.folder_of(None), ignore_errors=True)
        named = {record.folder for record in delivery.records if not record.pruned}
        for folder in self.results(delivery).glob("*"):
            if folder.name not in named:
                shutil.rmtree(folder, ignore_errors=True)
