"""A bucket on S3, or on a service that speaks it. Its library is an extra, imported on first use."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import Field

from etl_assets.core.errors import Failed, PipelineError, missing_extra
from etl_assets.core.model import Model
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import CHANGED, Location, Source
from etl_assets.sources.http_options import Seconds
from etl_assets.sources.remote import RemoteSource, host_and_glob
from etl_assets.sources.remote_host import Entry, Host, Secret


class S3Options(Model):
    endpoint_url: str | None = None
    region: str | None = None
    key: Secret | None = None
    secret: Secret | None = None
    token: Secret | None = None
    profile: str | None = None
    anon: bool = False
    timeout: Seconds = 15


class S3Files(Location):
    options: S3Options = Field(default_factory=S3Options, repr=False)

    def open(self, root: Path, reading: Reading) -> Source:
        bucket, glob = host_and_glob(self.source)
        return RemoteSource(S3(bucket, self.options), glob)


class S3(Host):
    def __init__(self, bucket: str, options: S3Options) -> None:
        if not re.fullmatch(r"[\w.-]+", bucket):
            raise PipelineError('write s3://bucket/folder/*.csv. Credentials go under "options" or in the environment.')
        if not find_spec("s3fs"):
            raise missing_extra("s3")
        self._bucket, self._options, self.label = bucket, options, f"s3://{bucket}"

    @cached_property
    def _files(self) -> Any:
        import s3fs

        options = self._options
        files = s3fs.S3FileSystem(
            **options.model_dump(exclude={"region", "timeout"}, exclude_none=True),
            client_kwargs={"region_name": options.region},
            # s3fs retries by itself, and botocore's own retries would multiply those.
            config_kwargs={
                "connect_timeout": options.timeout,
                "read_timeout": options.timeout,
                "retries": {"max_attempts": 1},
            },
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        files.retries = 2
        return files

    def entries(self, folder: str) -> Iterator[tuple[str, Entry]]:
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

    def entry(self, path: str) -> Entry | None:
        try:
            entry = self._entry(self._files.info(self._bucket + path))
        except FileNotFoundError as error:
            if "bucket does not exist" in str(error):
                raise
            return None
        with suppress(PermissionError):  # A login may be allowed to read, and not to list.
            if not (entry.is_folder or entry.size) and any(self.entries(f"{path}/")):
                return Entry(True)
        return entry

    def _entry(self, info: dict[str, Any]) -> Entry:
        if info["type"] == "directory":
            return Entry(True)
        return Entry(False, info["size"], int(info["LastModified"].timestamp()), info.get("ETag", "").strip('"'))

    def download(self, path: str, offered: Entry, target: Path) -> None:
        self._files.get_file(self._bucket + path, str(target))
        if self.entry(path) != offered:
            raise Failed(CHANGED)

    def errors(self) -> tuple[type[Exception], ...]:
        from aiohttp import ClientError as TransferError
        from botocore.exceptions import BotoCoreError, ClientError

        return OSError, ValueError, BotoCoreError, ClientError, TransferError

    def explain(self, error: Exception) -> str | None:
        from botocore.exceptions import ClientError, NoCredentialsError

        cause = error.__cause__
        if isinstance(cause, ClientError) and cause.response["Error"].get("Code") == "InvalidObjectState":
            return "the object is archived, as in Glacier. Restore it (`aws s3api restore-object`), and run it again."
        if isinstance(error, NoCredentialsError | PermissionError):
            return 'access was denied. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "key" and "secret".'
        return None
