"""Replaces or removes one file in a single step."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.files.receipts import attach


@dataclass
class Swap:
    label: str
    target: Path
    receipt: Receipt
    staged: Path | None
    """The new content, or None to remove the file."""
    _new_folders: list[Path] = field(default_factory=list)
    _prepared: bool = False

    @property
    def changed(self) -> list[str]:
        return [self.label]

    @property
    def _beside(self) -> Path:
        """The same name in every run, so each clears what a killed one left."""
        return self.target.with_name(f".etl-{hashlib.sha256(os.fsencode(self.target.name)).hexdigest()[:16]}.tmp")

    def prepare(self, *, dry_run: bool) -> None:
        """Do all that is likely to fail, and leave only a rename."""
        if self.target.is_dir():
            raise Failed("a folder has that name")
        if self.staged or self.target.exists():
            check_folder(self.target)
        if self.staged and not dry_run:
            self._prepared = True
            self._new_folders = [folder for folder in self.target.parents if not folder.exists()]
            self.target.parent.mkdir(parents=True, exist_ok=True)
            self._beside.unlink(missing_ok=True)  # One that a killed run left has that run's receipt.
            # A copy crosses file systems and takes the folder's group and access list. A move does neither.
            shutil.copyfile(self.staged, self._beside)
            attach(self.receipt, self._beside)
            with self._beside.open("rb+") as copy:
                os.fsync(copy)

    def commit(self) -> None:
        if self.staged:
            self._beside.replace(self.target)
        else:
            self._beside.unlink(missing_ok=True)
            self.target.unlink(missing_ok=True)

    def discard(self) -> None:
        if self._prepared:
            with suppress(OSError):
                self._beside.unlink(missing_ok=True)
                for folder in self._new_folders:
                    folder.rmdir()
