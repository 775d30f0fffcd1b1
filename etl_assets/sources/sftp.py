"""A folder on an SFTP server. Its library is an extra, imported on first use."""

import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from pydantic import Field

from etl_assets.core.errors import Failed, PipelineError, missing_extra
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import CHANGED, Location, Source
from etl_assets.sources.remote import RemoteSource, host_and_glob
from etl_assets.sources.remote_host import DirEntry, Host
from etl_assets.sources.sftp_login import Login, SftpOptions

_AUTHORITY = re.compile(r"(?:([^:]*)(?::(.*))?@)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_LONGEST_WAIT = 2
"""Seconds that a download waits for the server's clock to move on."""


class SftpFiles(Location):
    """Reads the files on [an SFTP server](remote.md#sftp).

    The path is absolute, and `/~/` stands for the folder that the login starts in. It needs the `sftp` extra.

    Example:
        extract:
          source: sftp://etl@files.example.com/~/outbox/*.csv
          options: {key_filename: ~/.ssh/acme}
    """

    options: SftpOptions = Field(default_factory=SftpOptions, repr=False)
    """The login for the SFTP server, and the host keys to trust."""

    def open(self, root: Path, reading: Reading) -> Source:
        authority, glob = host_and_glob(self.source)
        return RemoteSource(Sftp(authority, self.options, root), glob)


class Sftp(Host):
    def __init__(self, authority: str, options: SftpOptions, root: Path) -> None:
        if not (found := _AUTHORITY.fullmatch(authority)) or int(found[5] or 22) >= 2**16:
            raise PipelineError('write sftp://user@host:port/folder/*.csv. A password is best put under "options".')
        if not find_spec("paramiko"):
            raise missing_extra("sftp")
        user = {key: unquote(value) for key, value in (("username", found[1]), ("password", found[2])) if value}
        self._login = Login(
            found[3] or found[4],
            int(found[5] or 22),
            SftpOptions.model_validate(user | options.model_dump(exclude_unset=True)),
            root,
        )
        self._open: Any = None
        self._first_seen: dict[str, tuple[DirEntry, float]] = {}
        self.label = f"sftp://{authority.rpartition('@')[2]}"

    @property
    def _files(self) -> Any:
        """The SFTP client. One connection serves all files, and is made anew once it has broken."""
        if self._open is None or self._open.get_channel().closed:
            self._open = self._login.open()
        return self._open

    def entries(self, folder: str) -> Iterator[tuple[str, DirEntry]]:
        for listed in self._files.listdir_attr(_on_server(folder)):
            name = listed.filename.rpartition("/")[2]
            if _kind(listed) != stat.S_IFLNK:
                yield name, self._seen(folder + name, listed)
            elif (entry := self.entry(folder + name)) and not entry.is_folder:
                yield name, entry

    def entry(self, path: str) -> DirEntry | None:
        files = self._files
        try:
            return self._seen(path, files.stat(_on_server(path)))
        except FileNotFoundError:
            return None

    def _seen(self, path: str, attributes: Any) -> DirEntry:
        """Make the entry, and note when this version of it was first seen."""
        entry = DirEntry(_kind(attributes) == stat.S_IFDIR, attributes.st_size, attributes.st_mtime or None)
        if path not in self._first_seen or self._first_seen[path][0] != entry:
            self._first_seen[path] = entry, time.monotonic()
        return entry

    def signature(self, entry: DirEntry) -> str | None:
        """Text that changes whenever the file does.

        A file that was just written may change again within the same tick of the server's clock, so it gets a signature
        that never recurs.
        """
        young = entry.modified and abs(time.time() - entry.modified) < max(_tick(entry), _LONGEST_WAIT)
        return super().signature(entry._replace(tag=str(time.time_ns())) if young else entry)

    def leads_out(self, path: str, folder: str) -> bool:
        real = self._files.normalize
        return not PurePosixPath(real(_on_server(path))).is_relative_to(real(_on_server(folder)))

    def download(self, path: str, offered: DirEntry, target: Path) -> None:
        """Write the file to `target`.

        Some servers remove a file once it is collected, so what can refuse it comes before the transfer.
        """
        self._wait_out_tick(path, offered)
        if not (before := self.entry(path)) or not _agree(before, offered):
            raise Failed(CHANGED)
        self._files.get(_on_server(path), str(target), prefetch=bool(before.size))
        after = None
        with suppress(*self.errors()):  # Not every server says "no such file" of one that it has removed.
            after = self.entry(path)
        if not _agree(before, after or DirEntry(False, target.stat().st_size)):
            raise Failed(CHANGED)

    def _wait_out_tick(self, path: str, offered: DirEntry) -> None:
        """Wait until the server's clock has ticked since the file was first seen.

        From then on any rewrite changes its time, however wrong that clock is.
        """
        ready = self._first_seen[path][1] + min(_tick(offered), _LONGEST_WAIT)
        if time.monotonic() < ready:
            with suppress(*self.errors()):  # Seen now, the files beside it need no wait of their own.
                list(self.entries(path[: path.rfind("/") + 1]))
            time.sleep(max(0, ready - time.monotonic()))

    def errors(self) -> tuple[type[Exception], ...]:
        from paramiko import SFTPError, SSHException

        return OSError, EOFError, ValueError, SSHException, SFTPError

    def explain(self, error: Exception) -> str | None:
        """Better words than paramiko's, if there are any. The connection is dropped too, since it may be broken."""
        from paramiko import AuthenticationException

        self._open = None
        if isinstance(error, AuthenticationException):
            return 'the login was refused. Check the user, and "password" or "key_filename" under extract.options.'
        if isinstance(error, UnicodeError):
            return "a file there has a name that is not UTF-8. Rename it."
        return f"no answer within {self._login.options.timeout:g} s." if isinstance(error, TimeoutError) else None


def _kind(attributes: Any) -> int:
    """The file type's bits of the mode. If the server gives none, a listing's `ls -l` line still shows a folder."""
    shown_as_folder = getattr(attributes, "longname", "").startswith("d")
    return stat.S_IFMT(attributes.st_mode or 0) or (stat.S_IFDIR if shown_as_folder else stat.S_IFREG)


def _tick(entry: DirEntry) -> int:
    """The coarsest step of a server's clock, in seconds, that could have given this time."""
    return next(step for step in (60, 2, 1) if entry.modified % step == 0) if entry.modified else 0


def _agree(one: DirEntry, other: DirEntry) -> bool:
    """Whether size and time are equal, as far as both are known."""
    pairs = (one.size, other.size), (one.modified, other.modified)
    return all(a == b or None in (a, b) for a, b in pairs)


def _on_server(path: str) -> str:
    """The path as the server takes it. /~/ stands for the folder that the login starts in."""
    return "." + path[2:] if path.startswith("/~/") else path
