"""A bucket on S3, or on a service that speaks it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from etl_assets.core import s3
from etl_assets.core.errors import Failed, PipelineError
from etl_assets.core.s3 import S3Options
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import CHANGED, Location, Source
from etl_assets.sources.pattern import Pattern
from etl_assets.sources.remote import RemoteSource, host_and_glob
from etl_assets.sources.remote_host import DirEntry, Host


class S3Files(Location):
    """Reads the objects of [an S3 bucket](remote.md#s3).

    Globs work as in a local folder. It needs the `s3` extra.

    Example:
        extract: {source: 's3://acme-inbox/orders/*.csv', options: {region: eu-west-1}}
    """

    options: S3Options = Field(default_factory=S3Options, repr=False)
    """The credentials, region and endpoint for S3."""

    def open(self, root: Path, reading: Reading) -> Source:
        bucket, glob = host_and_glob(self.source)
        return RemoteSource(S3(bucket, self.options), glob)

    def takes(self, file: str, root: Path) -> bool:
        pattern = Pattern(self.source.partition("://")[2])
        name = file.removeprefix(f"s3://{pattern.folder}")
        return name != file and pattern.matches(name)


class S3(Host):
    def __init__(self, bucket: str, options: S3Options) -> None:
        if not s3.BUCKET.fullmatch(bucket):
            raise PipelineError('write s3://bucket/folder/*.csv. Credentials go under "options" or in the environment.')
        s3.require_extra()
        self._bucket, self._options, self.label = bucket, options, f"s3://{bucket}"

    @cached_property
    def _files(self) -> Any:
        return s3.file_system(self._options)

    def entries(self, folder: str) -> Iterator[tuple[str, DirEntry]]:
        start = self._bucket + folder
        try:
            listed = self._files.ls(start, detail=True)
        except FileNotFoundError as error:
            if error.__cause__:
                raise
            return  # In a bucket that exists, a folder without files is no different from none.
        folders = {info["name"] for info in listed if info["type"] == "directory"}
        for info in listed:
            # Some tools make an empty object to stand for a folder.
            placeholder = info["type"] == "file" and not info["size"] and info["name"] in folders
            if info["name"].startswith(start) and not placeholder:
                yield info["name"].removeprefix(start), self._entry(info)

    def entry(self, path: str) -> DirEntry | None:
        try:
            entry = self._entry(self._files.info(self._bucket + path))
        except FileNotFoundError as error:
            if "bucket does not exist" in str(error):
                raise
            return None
        with suppress(PermissionError):  # A login may be allowed to read, and not to list.
            if not (entry.is_folder or entry.size) and any(self.entries(f"{path}/")):
                return DirEntry(True)
        return entry

    def _entry(self, info: dict[str, Any]) -> DirEntry:
        if info["type"] == "directory":
            return DirEntry(True)
        return DirEntry(False, info["size"], int(info["LastModified"].timestamp()), info.get("ETag", "").strip('"'))

    def download(self, path: str, offered: DirEntry, target: Path) -> None:
        self._files.get_file(self._bucket + path, str(target))
        if self.entry(path) != offered:
            raise Failed(CHANGED)

    def errors(self) -> tuple[type[Exception], ...]:
        return s3.errors()

    def explain(self, error: Exception) -> str | None:
        return s3.explain(error)
