"""What differs between S3 and SFTP. Their libraries are extras, imported on first use."""

import logging
import re
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote

from pydantic import AfterValidator

from etl_assets.core.errors import PipelineError, missing_extra
from etl_assets.core.model import Model
from etl_assets.core.secrets import remember
from etl_assets.sources.http_options import Seconds


def _remembered(secret: str) -> str:
    remember(secret)
    return secret


Secret = Annotated[str, AfterValidator(_remembered)]


class Entry(NamedTuple):
    is_folder: bool
    size: int = 0
    modified: int = 0
    tag: str = ""


class Host(ABC):
    """Paths start with a slash, and a folder's ends with one. Nothing that it learns is cached."""

    label: str

    @abstractmethod
    def entries(self, folder: str) -> dict[str, Entry]: ...

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def download(self, path: str, target: Path) -> None: ...

    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]:
        """What its library raises when the host, the network or the login is at fault."""

    @abstractmethod
    def explain(self, error: Exception) -> str | None:
        """Better words than the library's own, if there are any."""

    def signature(self, entry: Entry) -> str:
        return f"{entry.size}-{entry.modified}-{entry.tag}"

    def leads_out(self, path: str, folder: str) -> bool:
        return False


class S3Options(Model):
    endpoint_url: str | None = None
    region: str | None = None
    key: Secret | None = None
    secret: Secret | None = None
    token: Secret | None = None
    profile: str | None = None
    anon: bool = False
    timeout: Seconds = 15


class S3(Host):
    def __init__(self, bucket: str, options: Mapping[str, str]) -> None:
        if not re.fullmatch(r"[\w.-]+", bucket):
            raise PipelineError('write s3://bucket/folder/*.csv. Credentials go under "options" or in the environment.')
        if not find_spec("s3fs"):
            raise missing_extra("s3")
        self._bucket, self._options, self.label = bucket, S3Options.model_validate(options), f"s3://{bucket}"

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

    def entries(self, folder: str) -> dict[str, Entry]:
        start = self._bucket + folder
        try:
            listed = self._files.ls(start, detail=True)
        except FileNotFoundError as error:
            if error.__cause__:
                raise
            return {}  # In a bucket that exists, a folder without files is no different from none.
        listed.sort(key=lambda info: info["type"] == "file")
        return {info["name"][len(start) :]: self._entry(info) for info in listed if info["name"].startswith(start)}

    def entry(self, path: str) -> Entry | None:
        try:
            return self._entry(self._files.info(self._bucket + path))
        except FileNotFoundError as error:
            if "bucket does not exist" in str(error):
                raise
            return None

    def _entry(self, info: dict[str, Any]) -> Entry:
        if info["type"] == "directory":
            return Entry(True)
        return Entry(False, info["size"], int(info["LastModified"].timestamp()), info.get("ETag", "").strip('"'))

    def download(self, path: str, target: Path) -> None:
        self._files.get_file(self._bucket + path, str(target))

    def errors(self) -> tuple[type[Exception], ...]:
        from aiohttp import ClientError as TransferError
        from botocore.exceptions import BotoCoreError, ClientError

        return OSError, ValueError, BotoCoreError, ClientError, TransferError

    def explain(self, error: Exception) -> str | None:
        from botocore.exceptions import NoCredentialsError

        if isinstance(error, NoCredentialsError | PermissionError):
            return 'access was denied. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "key" and "secret".'
        return None


class SftpOptions(Model):
    username: str | None = None
    password: Secret | None = None
    key_filename: Path | None = None
    passphrase: Secret | None = None
    known_hosts: Path = Path("~/.ssh/known_hosts")
    timeout: Seconds = 15


_AUTHORITY = re.compile(r"(?:([^:]*)(?::(.*))?@)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_CLOCK_STEP = 2
"""Seconds. SFTP gives whole ones, so a file this young may change again without showing it."""

# Without a handler, Python would print paramiko's tracebacks beside our own message.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Sftp(Host):
    def __init__(self, authority: str, options: Mapping[str, str], root: Path) -> None:
        if not (found := _AUTHORITY.fullmatch(authority)) or int(found[5] or 22) >= 2**16:
            raise PipelineError('write sftp://user@host:port/folder/*.csv. A password is best put under "options".')
        if not (find_spec("paramiko") and find_spec("fsspec")):
            raise missing_extra("sftp")
        login = {key: unquote(value) for key, value in (("username", found[1]), ("password", found[2])) if value}
        self._options = SftpOptions.model_validate(login | dict(options))
        self._name, self._port, self._root = found[3] or found[4], int(found[5] or 22), root
        self._known_hosts = root / self._options.known_hosts.expanduser()
        self._open: Any = None
        self.label = f"sftp://{authority.rpartition('@')[2]}"

    @property
    def _files(self) -> Any:
        """One connection serves all files, and is made anew once it has broken."""
        if self._open is None or self._open.ftp.get_channel().closed:
            from fsspec.implementations.sftp import SFTPFileSystem

            client = self._connected()

            class Checked(SFTPFileSystem):  # type: ignore[misc]
                def _connect(self) -> None:
                    """fsspec's own has no way to load known hosts."""
                    self.client, self.ftp = client, client.open_sftp()

            self._open = Checked(self._name, skip_instance_cache=True)
            self._open.ftp.get_channel().settimeout(self._options.timeout)
        return self._open

    def _connected(self) -> Any:
        import paramiko

        options, client = self._options, paramiko.SSHClient()
        weakref.finalize(self, client.close)
        if self._known_hosts.exists():
            client.load_system_host_keys(str(self._known_hosts))
        client.set_missing_host_key_policy(paramiko.RejectPolicy)
        by_default = not (options.password or options.key_filename)
        client.connect(
            self._name,
            self._port,
            **options.model_dump(include={"username", "password", "passphrase"}),
            key_filename=options.key_filename and str(self._root / options.key_filename.expanduser()),
            allow_agent=by_default,
            look_for_keys=by_default,
            **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout", "channel_timeout"), options.timeout),
        )
        return client

    def entries(self, folder: str) -> dict[str, Entry]:
        found = {}
        for info in self._files.ls(_on_server(folder), detail=True):
            name = info["name"].rpartition("/")[2]
            entry = self.entry(folder + name) if info["type"] == "link" else self._entry(info)
            if entry and not (entry.is_folder and info["type"] == "link"):
                found[name] = entry
        return found

    def entry(self, path: str) -> Entry | None:
        files = self._files
        try:
            return self._entry(files.info(_on_server(path)))
        except FileNotFoundError:
            return None

    def _entry(self, info: dict[str, Any]) -> Entry:
        return Entry(info["type"] == "directory", info["size"], int(info["mtime"].timestamp()))

    def signature(self, entry: Entry) -> str:
        young = abs(time.time() - entry.modified) < _CLOCK_STEP
        return super().signature(entry._replace(tag=str(time.time_ns())) if young else entry)

    def leads_out(self, path: str, folder: str) -> bool:
        real = self._files.ftp.normalize
        return not PurePosixPath(real(_on_server(path))).is_relative_to(real(_on_server(folder)))

    def download(self, path: str, target: Path) -> None:
        self._files.get_file(_on_server(path), str(target))

    def errors(self) -> tuple[type[Exception], ...]:
        from paramiko import SFTPError, SSHException
        from paramiko.hostkeys import InvalidHostKey

        return OSError, EOFError, ValueError, SSHException, SFTPError, InvalidHostKey

    def explain(self, error: Exception) -> str | None:
        import paramiko

        self._open = None
        if isinstance(error, paramiko.BadHostKeyException):
            return f"its host key is not the one in {self._known_hosts}. Ask the server's owner whether it changed."
        if "not found in known_hosts" in str(error):
            command = f"ssh-keyscan -p {self._port} {self._name} >> {self._known_hosts}"
            return f"its host key is not known. Run `{command}`, and check the key with the server's owner."
        if isinstance(error, paramiko.AuthenticationException):
            return 'the login was refused. Check the user, and "password" or "key_filename" under extract.options.'
        if isinstance(error, UnicodeError):
            return "a file there has a name that is not UTF-8. Rename it."
        return f"no answer within {self._options.timeout:g} s." if isinstance(error, TimeoutError) else None


def _on_server(path: str) -> str:
    """/~/ stands for the folder that the login starts in."""
    return "." + path[2:] if path.startswith("/~/") else path
