"""One pipeline's part of the state folder. It is plain files, so workers can share it."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
from filelock import FileLock

from etl_assets.core.errors import Failed, PipelineError
from etl_assets.store.manifest import Manifest, Summary

FORMAT = 2
"""Format 1 has no amendments, parts or lists of files. Its reader would drop those from each manifest that it wrote."""
M = TypeVar("M", Manifest, Summary)


def home_for(root: Path) -> Path:
    return Path(os.environ.get("ETL_HOME") or root / ".etl").expanduser().resolve()


def slug(name: str) -> str:
    """A file name that is safe on any file system and stands for `name` alone."""
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


@lru_cache(1024)
def _path_in(folder: Path, kind: str, key: str, suffix: str) -> Path:
    return folder.joinpath(kind, slug(key) + suffix)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A reader sees the old content or the new. The caller holds the lock that makes it the only writer.

    Until it is whole, the new content is beside `path`, or in `scratch`, which the run after a kill empties.
    """
    partial = _partial(scratch / path.name if scratch else path)
    try:
        with partial.open("wb") as file:
            yield file
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    partial.replace(path)


def replace_file(path: Path, content: bytes, *, durable: bool = False) -> None:
    with replacing(path) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def create_home(home: Path) -> None:
    """Private to its owner. A folder that already holds other things keeps its permissions, but our parts do not."""
    home.mkdir(parents=True, exist_ok=True)
    if not any(home.iterdir()):
        with suppress(PermissionError):
            home.chmod(0o700)
        (home / ".gitignore").write_text("*\n")
    (home / "pipelines").mkdir(0o700, exist_ok=True)
    with FileLock(home / "pipelines" / ".lock"):
        if not (home / "format").exists():
            _mark_format(home)


def _mark_format(home: Path) -> None:
    replace_file(home / "format", f"{FORMAT}\n".encode(), durable=True)


def _is_of_earlier_format(home: Path) -> bool:
    """Raises PipelineError for a later one."""
    try:
        found = (home / "format").read_text().strip()
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not found.isdecimal() or int(found) > FORMAT:
        raise PipelineError(
            f"{home} is in format {found}, written by a newer etl_assets. This one reads format {FORMAT}. "
            "Upgrade, or point ETL_HOME at another folder."
        )
    return int(found) < FORMAT


class Store:
    """Nothing is written before the first lock is taken."""

    def __init__(self, home: Path, pipeline: str) -> None:
        self.home = home
        self.folder = home / "pipelines" / pipeline
        self._created = False
        self._outdated = _is_of_earlier_format(home)

    def _path(self, kind: str, key: str, suffix: str = "") -> Path:
        return _path_in(self.folder, kind, key, suffix)

    def _to_read(self, kind: str, key: str, suffix: str = "") -> Path:
        return self._path(kind, key, suffix)

    @contextmanager
    def lock(self, kind: str, key: str, *, shared: bool = False) -> Iterator[None]:
        """Wait for a turn, among all pipelines if `shared`. The system frees the lock of a process that dies."""
        if not self._created:
            create_home(self.home)
            for name in ("ledger", "locks", "claims", "notes"):
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            self._created = True
        path = self._path("locks", f"{kind} {key}")
        with FileLock(self.folder.with_name(".locks") / path.name if shared else path):
            yield

    @contextmanager
    def alive(self, run: str) -> Iterator[None]:
        """While this lasts, `died` can tell whether the run's process still does."""
        with self.lock("run", run):
            (mark := self._path("locks", run, ".running")).touch()
            try:
                yield
            finally:
                mark.unlink()
                self._path("locks", f"run {run}").unlink(missing_ok=True)

    def has_begun(self, run: str) -> bool:
        return self._path("locks", run, ".running").exists()

    def died(self, run: str) -> bool:
        """True once, for a run that was killed within `alive`."""
        mark = self._path("locks", run, ".running")
        with suppress(TimeoutError, FileNotFoundError):
            if mark.exists():
                with FileLock(self._path("locks", f"run {run}"), timeout=0):
                    mark.unlink()
                    return True
        return False

    def batch_folder(self, batch: str) -> Path:
        return self._path("batches", batch)

    def incoming(self, origin: str) -> Path:
        """Where bytes wait until it is known which batch they are. The caller holds the origin's lock."""
        return self._path("claims", origin, ".incoming")

    def read(self, batch: str) -> Manifest:
        """An empty manifest for a batch that is not known."""
        try:
            return _read(self._to_read("ledger", batch, ".json"), Manifest)
        except (FileNotFoundError, NotADirectoryError):
            return Manifest(batch=batch)

    def stamp(self, batch: str) -> object:
        """Changes with the batch's manifest, and is quicker to get."""
        with suppress(FileNotFoundError):
            found = self._to_read("ledger", batch, ".json").stat()
            return found.st_ino, found.st_size, found.st_mtime_ns
        return None

    def sensitive_figures(self, batch: str, delivery: int) -> Path:
        """They are not in the ledger, but beside the kept copy, which has the values themselves."""
        return self._to_read("batches", batch) / str(delivery) / "sensitive-figures.json"

    def write(self, manifest: Manifest, *, durable: bool = True) -> None:
        """The first manifest that is written moves an earlier state folder to this format."""
        if self._outdated:
            with FileLock(self.home / "pipelines" / ".lock"):
                _mark_format(self.home)
            self._outdated = False
        replace_file(self._path("ledger", manifest.batch, ".json"), msgspec.json.encode(manifest), durable=durable)

    def discard_partial(self, batch: str) -> None:
        """What a run left that was killed while it wrote the manifest or a report."""
        for path in (_partial(self._path("ledger", batch, ".json")), *self.batch_folder(batch).glob("*/.*.partial")):
            path.unlink(missing_ok=True)

    def summaries(self) -> Iterator[Summary]:
        """Of every batch."""
        with suppress(FileNotFoundError), os.scandir(self.folder / "ledger") as entries:
            yield from (_read(entry.path, Summary) for entry in entries if entry.name.endswith(".json"))

    def neighbours(self) -> list["Store"]:
        """The other pipelines in the same state folder."""
        folders = (path for path in self.home.glob("pipelines/[!.]*") if path.name != self.folder.name)
        return [Store(self.home, path.name) for path in folders]

    def claim(self, kind: str, key: str, batch: str, scratch: Path | None = None) -> None:
        """Index `batch` under a key whose lock the caller holds. Only the batch's manifest says if a claim stands."""
        if batch not in (claimants := self.claimants(kind, key)):
            with replacing(self._path("claims", f"{kind} {key}"), scratch) as file:
                file.write(json.dumps([*claimants[-99:], batch]).encode())

    def claimants(self, kind: str, key: str) -> list[str]:
        """The last hundred, oldest first."""
        try:
            return list(json.loads(self._to_read("claims", f"{kind} {key}").read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return []

    def note(self, topic: str) -> str:
        """A small text that can be lost without harm, such as the last alert that was sent."""
        try:
            return self._to_read("notes", topic).read_text(encoding="utf-8")
        except FileNotFoundError:
            return ""

    def set_note(self, topic: str, text: str) -> None:
        with self.lock("note", topic):
            replace_file(self._path("notes", topic), text.encode())


def _read(path: str | Path, kind: type[M]) -> M:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  A sensor's tick reads every manifest.
        try:
            return msgspec.json.decode(file.read(), type=kind)
        except msgspec.DecodeError as error:
            raise Failed(
                f"The ledger entry {path} is damaged ({error}). Restore it, or delete it to start anew."
            ) from None
