"""How sources and destinations reach S3, or a service like it. Its library is an extra, imported on first use."""

import re
from importlib.util import find_spec
from typing import Any

from etl_assets.core.errors import missing_extra
from etl_assets.core.model import Model, Seconds, Secret

BUCKET = re.compile(r"[\w.-]+")


class S3Options(Model):
    """Says how to reach S3.

    Without credentials here, the AWS environment variables, files and roles apply.
    """

    endpoint_url: str | None = None
    """The address of another service that speaks S3."""
    region: str | None = None
    """The bucket's region, such as `eu-west-1`."""
    key: Secret | None = None
    """The id of an access key."""
    secret: Secret | None = None
    """The secret of that access key. Take it from the environment."""
    token: Secret | None = None
    """The session token that comes with temporary credentials."""
    profile: str | None = None
    """The name of a profile in the AWS configuration files."""
    anon: bool = False
    """Uses a public bucket without credentials."""
    timeout: Seconds = 15
    """The seconds to wait for a connection or an answer."""


def require_extra() -> None:
    if not find_spec("s3fs"):
        raise missing_extra("s3")


def file_system(options: S3Options) -> Any:
    """An s3fs file system that remembers no answer."""
    import s3fs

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


def errors() -> tuple[type[Exception], ...]:
    """What the library raises when the service, the network or the login is at fault."""
    from aiohttp import ClientError as TransferError
    from botocore.exceptions import BotoCoreError, ClientError

    return OSError, ValueError, BotoCoreError, ClientError, TransferError


def explain(error: Exception) -> str | None:
    """Better words than the library's own, if there are any."""
    from botocore.exceptions import ClientError, NoCredentialsError

    cause = error.__cause__
    if isinstance(cause, ClientError) and cause.response["Error"].get("Code") == "InvalidObjectState":
        return "the object is archived, as in Glacier. Restore it (`aws s3api restore-object`), and run it again."
    if isinstance(error, NoCredentialsError | PermissionError):
        return 'access was denied. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "key" and "secret".'
    return None
