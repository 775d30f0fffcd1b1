"""What a remote inbox asks of its host, be that S3 or an SFTP server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class DirEntry(NamedTuple):
    """A file or a folder. What the host does not tell is None."""

    is_folder: bool
    size: int | None = None
    modified: int | None = None
    tag: str = ""


class Host(ABC):
    """The files of a remote server.

    Paths start with a slash, and a folder's ends with one. Every call asks the host anew.
    """

    label: str

    @abstractmethod
    def entries(self, folder: str) -> Iterator[tuple[str, DirEntry]]:
        """What a folder holds, by name. On S3, a file and a folder can share one."""

    @abstractmethod
    def entry(self, path: str) -> DirEntry | None: ...

    @abstractmethod
    def download(self, path: str, offered: DirEntry, target: Path) -> None:
        """Write the file to `target`, or raise Failed if it is no longer the version that was offered."""

    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]:
        """What its library raises when the host, the network or the login is at fault."""

    @abstractmethod
    def explain(self, error: Exception) -> str | None:
        """Better words than the library's own, if there are any."""

    def signature(self, entry: DirEntry) -> str | None:
        """Text that changes whenever the file does, or None if the host does not tell when that was."""
        return None if entry.modified is None else f"{entry.size}-{entry.modified}-{entry.tag}"

    def leads_out(self, path: str, folder: str) -> bool:
        """Whether the path is a link to something outside the folder."""
        return False
