"""Files on S3. A stamp is object metadata, which appears in the same step as the content."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from etl_assets.core import s3
from etl_assets.core.errors import first_line
from etl_assets.destinations.files.paths import S3, Template
from etl_assets.destinations.files.storage import Stamp, Storage
from etl_assets.destinations.publisher import Change

_METADATA = "etl-assets-receipt"
_ROOM = 2000 - len(_METADATA)  # S3 takes 2 KB of metadata.
_PART = 16 * 2**20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE, _QUESTIONS_AT_ONCE = 3, 8


class Bucket(Storage):
    def __init__(self, template: Template, options: s3.S3Options) -> None:
        super().__init__(template)
        self.name, self._options = template.bucket, options

    @cached_property
    def _files(self) -> Any:
        return s3.file_system(self._options)

    def call(self, operation: str, **arguments: Any) -> Any:
        """Send one request of S3's API. Raises FileNotFoundError, PermissionError or a plain OSError."""
        s3.require_extra()
        try:
            return self._files.call_s3(operation, Bucket=self.name, **arguments)
        except s3.errors() as error:
            kind = type(error) if isinstance(error, FileNotFoundError | PermissionError) else OSError
            reason = s3.explain(error) or getattr(error, "strerror", None) or first_line(error) or type(error).__name__
            rights = f" The login needs the right to {operation.replace('_', ' ')}." if kind is PermissionError else ""
            raise kind(reason + rights) from None

    def label(self, path: str) -> str:
        return path

    def _key(self, path: str) -> str:
        return path.removeprefix(f"{S3}{self.name}/")

    def paths(self) -> Iterator[str]:
        more: dict[str, str] | None = {}
        while more is not None:
            page = self.call("list_objects_v2", Prefix=self._key(self.template.folder), **more)
            keys = (entry["Key"] for entry in page.get("Contents", ()))
            yield from (f"{S3}{self.name}/{key}" for key in keys if key.endswith(self.template.ending))
            more = {"ContinuationToken": page["NextContinuationToken"]} if page["IsTruncated"] else None

    def stamp(self, path: str) -> Stamp | None:
        try:
            metadata = self.call("head_object", Key=self._key(path))["Metadata"]
        except FileNotFoundError:
            return None
        # The names come from HTTP headers, whose letter case some services change.
        return _unpacked(next((text for name, text in metadata.items() if name.lower() == _METADATA), ""))

    def stamps(self, paths: Sequence[str]) -> list[Stamp | None]:
        with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as pool:
            return list(pool.map(self.stamp, paths))

    def replacing(self, path: str, staged: Path, stamp: Stamp) -> Change:
        return Upload(path, self, self._key(path), staged, {_METADATA: _packed(stamp)})

    def removing(self, path: str, *, keep_file: bool = False) -> Change:
        return Deletion(path, self, self._key(path), keep_file)

    def clear_unfinished(self, key: str, *, dry_run: bool) -> None:
        """Abort the uploads that killed runs left for this key. That also shows whether the bucket exists."""
        with suppress(PermissionError):  # Those two rights are seldom granted, and no row depends on them.
            for upload in self.call("list_multipart_uploads", Prefix=key).get("Uploads", ()):
                if upload["Key"] == key and not dry_run:
                    with suppress(FileNotFoundError):
                        self.call("abort_multipart_upload", Key=key, UploadId=upload["UploadId"])


def _packed(stamp: Stamp) -> str:
    """The stamp as a header, which is short and ASCII. Marks of undone files are left out until the rest fits."""
    while len(text := base64.b64encode(zlib.compress(stamp.as_json())).decode()) > _ROOM:
        if not (stamp.receipt and stamp.receipt.past):
            raise OSError("the names of the file and its batch are too long for an object's metadata")
        past = stamp.receipt.past
        stamp = replace(stamp, receipt=replace(stamp.receipt, past=past[: len(past) * 9 // 10]))
    return text


def _unpacked(text: str) -> Stamp:
    with suppress(ValueError, zlib.error):
        return Stamp.from_json(zlib.decompress(base64.b64decode(text)))
    return Stamp()


@dataclass
class Upload:
    """The commit sends a small file whole, so a kill leaves nothing. Of a large one it joins the parts sent before."""

    label: str
    bucket: Bucket
    key: str
    staged: Path
    metadata: dict[str, str]
    _id: str = field(default="", init=False)
    _parts: list[dict[str, Any]] = field(default_factory=list, init=False)

    @property
    def changed(self) -> list[str]:
        return [self.label]

    def prepare(self, *, dry_run: bool) -> None:
        """A dry run begins an upload of nothing, which is the one way to try the right to write without an object."""
        self.bucket.clear_unfinished(self.key, dry_run=dry_run)
        size = self.staged.stat().st_size
        if size > _PART or dry_run:
            self._id = self.bucket.call("create_multipart_upload", Key=self.key, Metadata=self.metadata)["UploadId"]
        if self._id and not dry_run:
            length = max(_PART, size // _MOST_PARTS + 1)
            with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
                self._parts = list(pool.map(lambda start: self._send_part(start, length), range(0, size, length)))

    def _send_part(self, start: int, length: int) -> dict[str, Any]:
        number = start // length + 1
        with self.staged.open("rb") as file:
            file.seek(start)
            body = file.read(length)
        sent = self.bucket.call("upload_part", Key=self.key, UploadId=self._id, PartNumber=number, Body=body)
        return {"PartNumber": number, "ETag": sent["ETag"]}

    def commit(self) -> None:
        if self._id:
            parts = {"Parts": self._parts}
            self.bucket.call("complete_multipart_upload", Key=self.key, UploadId=self._id, MultipartUpload=parts)
        else:
            self.bucket.call("put_object", Key=self.key, Metadata=self.metadata, Body=self.staged.read_bytes())

    def discard(self) -> None:
        if self._id:
            with suppress(OSError):
                self.bucket.call("abort_multipart_upload", Key=self.key, UploadId=self._id)


@dataclass
class Deletion:
    label: str
    bucket: Bucket
    key: str
    keep_object: bool

    @property
    def changed(self) -> list[str]:
        return [] if self.keep_object else [self.label]

    def prepare(self, *, dry_run: bool) -> None:
        self.bucket.clear_unfinished(self.key, dry_run=dry_run)

    def commit(self) -> None:
        if not self.keep_object:
            self.bucket.call("delete_object", Key=self.key)

    def discard(self) -> None:
        pass
