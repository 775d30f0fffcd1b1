"""An inbox on S3 or on an SFTP server."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from etl_assets.core.errors import Failed, Held, PipelineError, first_line
from etl_assets.core.secrets import redact
from etl_assets.sources.contract import LEADS_OUT, Offer, Source
from etl_assets.sources.pattern import Pattern
from etl_assets.sources.remote_host import DirEntry, Host

_URL = re.compile(r"\w+://([^/*?]+)(/.*)?", re.DOTALL)
"""Not urlsplit, to which a glob's ? starts a query."""


def host_and_glob(url: str) -> tuple[str, str]:
    if not (found := _URL.fullmatch(url)):
        raise PipelineError("write the source as s3://bucket/folder/*.csv or sftp://user@host/folder/*.csv.")
    return found[1], found[2] or "/"


class RemoteSource(Source):
    def __init__(self, host: Host, glob: str) -> None:
        self._host, self.pattern = host, Pattern(glob)
        self._listed: dict[str, dict[str, DirEntry]] = {}
        """The folders that the last `offers` went through, each with all that it held."""

    def offers(self) -> list[Offer]:
        self._listed = {}
        if self.pattern.single:
            return [offer] if (offer := self.offer(self.pattern.glob)) else []
        with self._translating():
            return list(self._walk("", self.pattern.depth))

    def offer(self, name: str) -> Offer | None:
        entry = self._entry(name) if self.pattern.matches(name) else None
        if entry and entry.is_folder and self.pattern.single:
            raise Failed(f'The source "{name}" is a folder. End it with / or with a glob such as /*.csv.')
        return self._offer(name, entry) if entry and not entry.is_folder else None

    def written(self, name: str) -> float | None:
        folder, slash, file = name.rpartition("/")
        listed = self._listed.get(folder + slash)
        entry = self._entry(name) if listed is None else listed.get(file)
        return (entry.modified or 0) if entry else None

    def _walk(self, prefix: str, depth: int) -> Iterator[Offer]:
        entries = list(self._host.entries(self.pattern.folder + prefix))
        self._listed[prefix] = dict(sorted(entries, key=lambda named: not named[1].is_folder))  # The file wins a name.
        for name, entry in entries:
            if not entry.is_folder and self.pattern.matches(prefix + name):
                yield self._offer(prefix + name, entry)
            elif entry.is_folder and depth > 1 and name and not name.startswith("."):
                yield from self._walk(f"{prefix}{name}/", depth - 1)

    def _entry(self, name: str) -> DirEntry | None:
        with self._translating():
            return self._host.entry(self.pattern.folder + name)

    def _offer(self, name: str, entry: DirEntry) -> Offer:
        return Offer(name, self._host.signature(entry), partial(self._save, name, entry))

    def _save(self, name: str, offered: DirEntry, target: Path) -> str:
        path = self.pattern.folder + name
        with self._translating(name):
            if not self.pattern.single and self._host.leads_out(path, self.pattern.folder):
                raise Held(LEADS_OUT)
            self._host.download(path, offered, target)
        return name.rpartition("/")[2]

    @contextmanager
    def _translating(self, name: str = "") -> Iterator[None]:
        errors = self._host.errors()
        try:
            yield
        except errors as error:
            reason = self._host.explain(error) or first_line(error) or type(error).__name__
            raise Failed(redact(f"Cannot read {self._host.label}{self.pattern.folder}{name}: {reason}")) from None
