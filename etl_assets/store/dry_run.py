"""The state folder as a dry run sees it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from etl_assets.store.home import Store
from etl_assets.store.manifest import Summary


class DryRunStore(Store):
    """Writes to a folder of its own, and reads from the real store whatever it has not written."""

    def __init__(self, home: Path, real: Store) -> None:
        super().__init__(home, real.folder.name)
        self._real = real

    def _to_read(self, kind: str, key: str, suffix: str = "") -> Path:
        own = self._path(kind, key, suffix)
        return own if own.exists() else self._real._to_read(kind, key, suffix)

    def summaries(self) -> Iterator[Summary]:
        latest = {summary.batch: summary for summary in (*self._real.summaries(), *super().summaries())}
        return iter(latest.values())

    def neighbours(self) -> list[Store]:
        return self._real.neighbours()

    def batch_folder(self, batch: str) -> Path:
        """A folder of links to the real batch's files. Files are only replaced or removed, so the real ones stay."""
        own, real = super().batch_folder(batch), self._real.batch_folder(batch)
        if real.exists() and not own.exists():
            shutil.copytree(real, own, copy_function=os.symlink, ignore=shutil.ignore_patterns(".*", "scratch", "memo"))
        return own
