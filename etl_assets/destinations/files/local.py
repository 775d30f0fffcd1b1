"""Files on this machine. A stamp is an extended attribute, which a rename carries along with the content."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from etl_assets.core.errors import Failed
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.files.paths import Template
from etl_assets.destinations.files.storage import Stamp, Storage
from etl_assets.destinations.publisher import Change

_ATTRIBUTE = "user.etl_assets.receipt"
_TEMPORARY = re.compile(r"\.etl-\w{16}\.tmp")


class Disk(Storage):
    def __init__(self, template: Template, root: Path) -> None:
        super().__init__(template)
        self._root = root

    def label(self, path: str) -> str:
        return os.path.normpath(self._root / path)

    def identity(self, path: str) -> str:
        return str((self._root / path).resolve())

    def paths(self) -> Iterator[str]:
        """A batch's name can have folders in it, but no hidden one."""
        template, top = self.template, self._root / self.template.folder
        ending = template.ending
        for folder, folders, names in os.walk(top):
            folders[:] = [name for name in folders if not name.startswith(".") or f"/{name}/" in template.text]
            start = template.folder + f"{folder}/".removeprefix(str(top)).lstrip("/")
            yield from (start + name for name in names if name.endswith(ending) or _TEMPORARY.fullmatch(name))

    def stamp(self, path: str) -> Stamp | None:
        if not (file := self._root / path).is_file():
            return None
        stored = b""
        if sys.platform == "linux":
            with suppress(OSError):
                stored = os.getxattr(file, _ATTRIBUTE)
        return Stamp.from_json(stored)

    def replacing(self, path: str, staged: Path, stamp: Stamp) -> Change:
        return Swap(self.label(path), self._root / path, staged, stamp)

    def removing(self, path: str, *, keep_file: bool = False) -> Change:
        target = self._root / path
        return Removal(self.label(path), target, None if keep_file else _inode(target), self.template.folders_by_value)


def _beside(target: Path) -> Path:
    """The same name in every run, so each clears what a killed one left."""
    return target.with_name(f".etl-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.tmp")


def _inode(file: Path) -> int | None:
    return file.lstat().st_ino if os.path.lexists(file) else None


def _check(target: Path) -> None:
    if target.is_dir():
        raise Failed("a folder has that name")
    check_folder(target)


@dataclass
class Swap:
    """Puts a file in place by one rename."""

    label: str
    target: Path
    staged: Path
    stamp: Stamp
    _new_folders: list[Path] | None = None

    @property
    def changed(self) -> list[str]:
        return [self.label]

    def prepare(self, *, dry_run: bool) -> None:
        """Do all that is likely to fail, and leave only the rename."""
        _check(self.target)
        if dry_run:
            return
        self._new_folders = [folder for folder in self.target.parents if not folder.exists()]
        self.target.parent.mkdir(parents=True, exist_ok=True)
        beside = _beside(self.target)
        beside.unlink(missing_ok=True)  # One that a killed run left has that run's stamp.
        beside.touch()
        if sys.platform == "linux":  # First, so that half a copy can be traced to its batch.
            with suppress(OSError):  # Where the file system has no room for a stamp, the file carries none.
                os.setxattr(beside, _ATTRIBUTE, self.stamp.as_json())
        # A copy crosses file systems and takes the folder's group and access list. A move does neither.
        shutil.copyfile(self.staged, beside)
        with beside.open("rb+") as copy:
            os.fsync(copy)

    def commit(self) -> None:
        _beside(self.target).replace(self.target)

    def discard(self) -> None:
        if self._new_folders is not None:
            with suppress(OSError):
                _beside(self.target).unlink(missing_ok=True)
                for folder in self._new_folders:
                    folder.rmdir()


@dataclass
class Removal:
    label: str
    target: Path
    inode: int | None
    """That of the file to remove. Where letter case does not count, the batch's new file may take its name."""
    folders: int
    """How many of the folders above it go too, if that leaves them empty."""

    @property
    def changed(self) -> list[str]:
        return [] if self.inode is None else [self.label]

    def prepare(self, *, dry_run: bool) -> None:
        if self.inode is not None:
            _check(self.target)

    def commit(self) -> None:
        _beside(self.target).unlink(missing_ok=True)
        if _inode(self.target) == self.inode:
            self.target.unlink(missing_ok=True)
        with suppress(OSError):
            for folder in self.target.parents[: self.folders]:
                folder.rmdir()

    def discard(self) -> None:
        pass
