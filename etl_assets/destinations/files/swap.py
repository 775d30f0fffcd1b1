"""Replaces or removes one file in a single step."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import failing


@dataclass
class Swap:
    label: str
    target: Path
    staged: Path | None
    """The new content, or None to remove the file."""
    _new_folders: list[Path] = field(default_factory=list)

    @property
    def _beside(self) -> Path:
        """The same name in every run, so each clears what a killed one left."""
        return self.target.with_name(f".etl-{hashlib.sha256(os.fsencode(self.target.name)).hexdigest()[:16]}.tmp")

    def prepare(self) -> None:
        """Do all that is likely to fail, and leave only a rename."""
        with failing(self.label):
            if self.target.is_dir():
                raise Failed(f"Cannot write to {self.label}: a folder has that name.")
            if self.staged:
                self._new_folders = [folder for folder in self.target.parents if not folder.exists()]
                self.target.parent.mkdir(parents=True, exist_ok=True)
                # A copy crosses file systems and takes the folder's group and access list. A move does neither.
                shutil.copyfile(self.staged, self._beside)
                with self._beside.open("rb+") as copy:
                    os.fsync(copy)
            elif self.target.exists():
                self._beside.touch()  # Proves that the folder can be changed.

    def commit(self) -> None:
        with failing(self.label):
            if self.staged:
                self._beside.replace(self.target)
            else:
                self._beside.unlink(missing_ok=True)
                self.target.unlink(missing_ok=True)

    def discard(self) -> None:
        with suppress(OSError):
            self._beside.unlink(missing_ok=True)
            for folder in self._new_folders:
                folder.rmdir()
