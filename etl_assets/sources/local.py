"""An inbox on this machine."""

import os
import shutil
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from etl_assets.core.errors import Failed, Held
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import CHANGED, LEADS_OUT, Location, Offer, Source
from etl_assets.sources.pattern import Pattern


class LocalSource(Source):
    def __init__(self, glob: str, root: Path) -> None:
        glob = os.path.expanduser(glob)  # noqa: PTH111  Path would drop a closing slash.
        self.pattern = Pattern(f"{glob}/".replace("//", "/") if (root / glob).is_dir() else glob)
        self.folder = (root / self.pattern.folder).resolve()

    def offers(self) -> list[Offer]:
        try:
            found = list(self._walk(str(self.folder), "", self.pattern.depth))
        except OSError as error:
            raise Failed(f"Cannot list {self.folder}: {error.strerror}. Check extract.source.") from None
        return [offer for name in found if (offer := self._offer(name))]

    def offer(self, name: str) -> Offer | None:
        if "\\x" in name:
            return next((offer for offer in self.offers() if offer.name == name), None)
        return self._offer(name) if self.pattern.matches(name) else None

    def written(self, name: str) -> float | None:
        return (self.folder / name).stat().st_ctime if (self.folder / name).exists() else None

    def offer_at(self, word: str) -> Offer | None:
        """The file that a name or a path means. A path may lead to any file below the folder, matching or not."""
        path = Path(word).absolute()
        name = self.name_at(path.parent.resolve() / path.name)
        return self.offer(word) or (self._offer(name) if name else None)

    def name_at(self, path: Path) -> str | None:
        return path.relative_to(self.folder).as_posix() if path.is_relative_to(self.folder) else None

    def _walk(self, folder: str, prefix: str, depth: int) -> Iterator[str]:
        with os.scandir(folder) as entries:
            for entry in entries:
                if depth > 1 and entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                    yield from self._walk(entry.path, f"{prefix}{entry.name}/", depth - 1)
                elif self.pattern.matches(prefix + entry.name):
                    yield prefix + entry.name

    def _offer(self, name: str) -> Offer | None:
        signature = _signature(f"{self.folder}/{name}")
        return Offer(_printable(name), signature, partial(self._save, name, signature)) if signature else None

    def _save(self, name: str, signature: str, target: Path) -> str:
        path = self.folder / name
        if not self.pattern.single and not path.resolve().is_relative_to(self.folder):
            raise Held(LEADS_OUT)
        return _copy(path, signature, target)


class LocalFiles(Location):
    """Reads files on this machine, from a `source` that is a path.

    A glob can have `*`, `?`, `[ab]` and `**`, and matches in any letter case. [Hidden and unfinished
    files](pipeline-file.md#extract) are never taken.
    """

    remote = False

    def open(self, root: Path, reading: Reading) -> Source:
        return LocalSource(self.source, root)

    @property
    def file_names(self) -> str:
        return self.source

    def address(self, root: Path) -> str:
        return str(LocalSource(self.source, root).folder)

    def pattern(self, root: Path) -> Pattern:
        return LocalSource(self.source, root).pattern

    def takes(self, file: str, root: Path) -> bool:
        inbox = LocalSource(self.source, root)
        name = inbox.name_at(Path(file).resolve()) if Path(file).is_absolute() else None
        return name is not None and inbox.pattern.matches(name)


def file_offer(path: Path) -> Offer | None:
    """The offer of a file that the user named, and that is in no inbox. It is known by its own name."""
    path = path.parent.resolve() / path.name
    signature = _signature(str(path))
    return (
        Offer(_printable(path.name), signature, partial(_copy, path, signature), _printable(str(path)))
        if signature
        else None
    )


def _signature(path: str) -> str | None:
    """Text that changes whenever the file does, or None if it is no regular file.

    The change time is in it because, unlike the modification time, a sender cannot set it back.
    """
    try:
        status = os.stat(path)  # noqa: PTH116  A sensor's tick does this for every file in the inbox.
    except (OSError, ValueError):
        return None
    regular = stat.S_ISREG(status.st_mode)
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}" if regular else None


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _copy(path: Path, signature: str, target: Path) -> str:
    """Copy the file, or fail if it has changed since it was offered: the new version may be half written."""
    shutil.copyfile(path, target)
    if _signature(str(path)) != signature:
        raise Failed(CHANGED)
    return _printable(path.name)
