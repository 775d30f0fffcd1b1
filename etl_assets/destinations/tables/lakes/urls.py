"""The destinations that are lakes. Their libraries are extras, imported only when a batch needs them."""

import os
import re
from abc import abstractmethod
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, field_validator, model_validator

from etl_assets.core import s3
from etl_assets.core.errors import SetupFault, missing_extra
from etl_assets.destinations.failures import check_folder
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.base import Table, refuse_twins

if TYPE_CHECKING:
    from etl_assets.destinations.tables.lakes.adapter import Lake
    from etl_assets.destinations.tables.lakes.log import Log

_FOLDER = r"[^/\\{}?#%]+"


class LakeTable(Table):
    """A format is a subclass that opens a `Log`."""

    @abstractmethod
    def log(self, root: Path) -> "Log": ...

    def connection(self, publisher: Publisher) -> "Lake":
        from etl_assets.destinations.tables.lakes.adapter import Lake

        address = f"{self.kind} {self.label(publisher.root, '')}"
        return publisher.connection(address, lambda: Lake(self.log(publisher.root), self.table, publisher))

    def adapter(self, publisher: Publisher) -> "Lake":
        return self.connection(publisher)

    def _local(self, root: Path) -> Path | None:
        _, is_local, path = self.destination.partition(":///")
        return (root / path).resolve() if is_local else None

    def place(self, root: Path) -> str:
        return str(self._local(root) or self.destination.rstrip("/").removeprefix("delta+"))

    def _require(self, library: str) -> None:
        if not find_spec(library):
            raise ValueError(str(missing_extra(self.kind)))


class DeltaLakeTable(LakeTable):
    """Loads a [Delta Lake](lakes.md) table, at `delta:///relative`, `delta:////absolute` or `delta+s3://bucket/lake`.

    `table` is its folder below that place. It needs the `delta` extra and, for a bucket, `s3` too.
    """

    options: s3.S3Options = Field(default_factory=s3.S3Options, repr=False)
    """For a Delta table on S3, the credentials, region and endpoint."""

    @field_validator("destination")
    @classmethod
    def _names_a_folder(cls, url: str) -> str:
        if (
            not re.fullmatch(rf"(?i)(delta://|delta\+s3://{s3.BUCKET.pattern})(/+{_FOLDER})*/*", url)
            or url.count("/") < 3
        ):
            raise ValueError(
                "expected delta:///relative/folder, delta:////absolute/folder or delta+s3://bucket/folder, "
                'without { } ? # or %. Credentials go under "options" or in the environment.'
            )
        return url

    @field_validator("table")
    @classmethod
    def _is_a_folder(cls, table: str) -> str:
        if not re.fullmatch(rf"(?![._]){_FOLDER}(/(?![._]){_FOLDER})*", table):
            raise ValueError("expected the name of a folder, which does not start with . or _ and has no { } ? # or %.")
        return table

    @model_validator(mode="after")
    def _installed(self) -> Self:
        self._require("deltalake")
        if ":///" not in self.destination and not find_spec("s3fs"):
            raise ValueError(str(missing_extra("s3")))
        return self

    @property
    def kind(self) -> str:
        return "delta"

    def log(self, root: Path) -> "Log":
        import pyarrow.fs

        from etl_assets.destinations.tables.lakes.delta import DeltaLog

        label, uri = self.label(root, ""), f"{self.place(root)}/{self.table}"
        if self._local(root):
            folder = pyarrow.fs.LocalFileSystem(), uri
            return DeltaLog(label, Path(uri).as_uri(), folder, {}, partial(check_folder, Path(uri, "_delta_log")))
        files, path = s3.file_system(self.options), uri.partition("://")[2]
        folder = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(files)), path
        return DeltaLog(label, uri, folder, self._storage_options(), partial(files.ls, path.partition("/")[0]))

    def _storage_options(self) -> dict[str, str]:
        """`options` in the words of deltalake, which reads the rest from the same environment."""
        options = self.options
        endpoint = options.endpoint_url or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        given = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true" if (endpoint or "").startswith("http:") else None,
            "AWS_REGION": options.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
            "AWS_ACCESS_KEY_ID": options.key,
            "AWS_SECRET_ACCESS_KEY": options.secret,
            "AWS_SESSION_TOKEN": options.token,
            "AWS_PROFILE": options.profile,
            "AWS_SKIP_SIGNATURE": "true" if options.anon else None,
        }
        return {name: value for name, value in given.items() if value}

    def check_names(self, names: list[str]) -> None:
        refuse_twins(names, "Delta Lake")


class IcebergTable(LakeTable):
    """Loads an [Iceberg](lakes.md) table.

    `iceberg:///lake` keeps a SQLite catalog in that folder, and `iceberg://NAME` is a catalog of PyIceberg's
    configuration. `table` is `namespace.name`. It needs the `iceberg` extra.
    """

    @field_validator("destination")
    @classmethod
    def _names_a_catalog(cls, url: str) -> str:
        if not re.fullmatch(rf"(?i)iceberg://([\w.-]+|(/+{_FOLDER})+/*)", url):
            raise ValueError(
                "expected iceberg:///relative/folder or iceberg:////absolute/folder, without { } ? # or %, or "
                "iceberg://NAME for a catalog in PyIceberg's configuration."
            )
        return url

    @field_validator("table")
    @classmethod
    def _has_a_namespace(cls, table: str) -> str:
        if not re.fullmatch(r"[^./\\?#%]+(\.[^./\\?#%]+)+", table):
            raise ValueError("expected namespace.name, such as sales.orders.")
        return table

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if ":///" in self.destination and self.table.count(".") > 1:
            raise ValueError("the embedded catalog has one level of namespaces, as in sales.orders.")
        self._require("pyiceberg")
        return self

    @property
    def kind(self) -> str:
        return "iceberg"

    def log(self, root: Path) -> "Log":
        try:
            from etl_assets.destinations.tables.lakes.iceberg import IcebergLog
        except Exception as error:  # Its message could quote a secret from that file.
            raise SetupFault(f"PyIceberg did not start ({type(error).__name__}). Check .pyiceberg.yaml.") from None
        return IcebergLog(self.label(root, ""), self._local(root) or self.destination.partition("://")[2], self.table)

    def check_names(self, names: list[str]) -> None:
        refuse_twins(names, "Iceberg")
