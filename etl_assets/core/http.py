"""GET requests for sources and steps: retries, Retry-After, redirects, and failures in words that are safe to show."""

import asyncio
import base64
import datetime as dt
import time
import zlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import IO, Any, TypeVar

import aiohttp
import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal

from etl_assets.core.errors import Failed
from etl_assets.core.http_body import CODINGS, Unpacker, counts_bytes, is_part
from etl_assets.core.http_client import Client, UnusableProxy

T = TypeVar("T")

LONGEST_WAIT = 120
"""Seconds. A service that asks for a longer pause is not asked again in this run."""
_REDIRECTS = 10


class CallFailed(Failed):
    """A request failed. The message quotes neither the URL nor anything that the service wrote."""

    def __init__(self, message: str, *, transient: bool = False, status: int | None = None, wait: float = 0) -> None:
        super().__init__(message)
        self.transient, self.status, self.wait = transient, status, wait


class TooLarge(CallFailed):
    """The answer is larger than the policy allows."""


@dataclass(frozen=True)
class Policy:
    """The limits of each request to a service, and how it is retried."""

    attempts: int
    delay: float
    """The seconds before the first retry. It doubles for each later one."""
    size: int
    """The most bytes in an answer, unpacked."""
    deadline: float | None = None
    """The most seconds for one whole attempt."""
    silence: float | None = None
    """The most seconds to wait for a connection, or for the next bytes."""
    rate: float | None = None
    pages: bool = False
    """The caller sees to further pages, so it may have a 206 that holds whole records."""


class Service:
    """Sends GET requests to one web service, by a `Policy`.

    Its coroutines run on a loop of its own in another thread, so that the caller's thread may have one too.
    """

    def __init__(self, url: str, headers: Mapping[str, str], policy: Policy, portal: BlockingPortal) -> None:
        self._home = parsed(url)
        self._headers = httpx.Headers(_login(self._home))
        self._headers.update(headers)
        self._policy, self._portal = policy, portal
        self._not_before = 0.0
        self._client = Client(policy.silence)

    def run(self, work: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Run a coroutine function on the service's loop, and wait for its result."""
        running = self._portal.start_task_soon(work, *arguments)
        try:
            # Under the SIGINT handler that Polars installs, a wait without a timeout sleeps through Ctrl-C.
            while not running.done():
                futures.wait([running], timeout=0.2)
            return running.result()
        finally:
            running.cancel()

    async def close(self) -> None:
        await self._client.close()

    async def get(self, url: str, body: IO[bytes]) -> httpx.Response:
        """Write a successful answer's body to `body`, or raise CallFailed."""
        delay = self._policy.delay
        # A retry library would take a sixth of each request's CPU time.
        for _ in range(self._policy.attempts - 1):
            try:
                return await self._attempt(url, body)
            except CallFailed as failure:
                if not failure.transient:
                    raise
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_WAIT)
        return await self._attempt(url, body)

    async def _attempt(self, url: str, body: IO[bytes]) -> httpx.Response:
        await self._turn()
        body.seek(0)
        body.truncate()
        try:
            async with asyncio.timeout(self._policy.deadline):
                return await self._follow(parsed(url), body)
        except (TimeoutError, httpx.TimeoutException):
            seconds = self._policy.deadline or self._policy.silence
            raise CallFailed(f"timed out after {seconds:g} s", transient=True) from None
        except UnusableProxy:
            raise CallFailed("the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a valid URL") from None
        except (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, UnicodeError, zlib.error) as error:
            raise _translated(error) from None

    async def _turn(self) -> None:
        """Wait until the next request may go.

        The rate, and a pause that one answer asked for, hold for all requests.
        """
        while (early := self._not_before - time.monotonic()) > 0:
            await asyncio.sleep(early)
        if self._policy.rate:
            self._not_before = time.monotonic() + 1 / self._policy.rate

    async def _follow(self, url: httpx.URL, body: IO[bytes]) -> httpx.Response:
        for _ in range(_REDIRECTS):
            bare = url.copy_with(userinfo=b"") if url.userinfo else url
            response = await self._client.get(bare, self._headers if self._is_home(url) else None)
            try:
                if not response.has_redirect_location:
                    self._check(response)
                    await self._read(response, body)
                    return response
            finally:
                await response.aclose()
            url = parsed(response.headers["Location"], bare)
        raise CallFailed(f"more than {_REDIRECTS} redirects")

    def _is_home(self, url: httpx.URL) -> bool:
        """Whether a URL is on the declared host and port, and so may get its credentials.

        An upgrade to https counts.
        """
        home = self._home
        upgraded = (home.scheme, home.port, url.scheme, url.port) == ("http", None, "https", None)
        return url.host == home.host and (upgraded or (url.scheme, url.port) == (home.scheme, home.port))

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if is_part(response) and (counts_bytes(response) or not self._policy.pages):
            raise CallFailed("HTTP 206, so the answer is only a part of what was asked for", transient=True, status=206)
        if response.is_success:
            return
        message = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        transient = status in (408, 429) or status >= 500
        wait = _retry_after(response.headers.get("Retry-After", "")) if transient else 0
        if wait > LONGEST_WAIT:
            raise CallFailed(f"{message}, with a request to wait {wait:,.0f} s", status=status, wait=wait)
        self._not_before = max(self._not_before, time.monotonic() + wait)
        raise CallFailed(message, transient=transient, status=status)

    async def _read(self, response: httpx.Response, body: IO[bytes]) -> None:
        coding = response.headers.get("Content-Encoding", "").lower().removeprefix("x-")
        if coding not in ("", "identity", *CODINGS):
            raise CallFailed("the answer has a Content-Encoding that was not asked for")
        unpacker = Unpacker() if coding in CODINGS else None
        async for received in response.aiter_raw():
            piece = unpacker.unpack(received) if unpacker else received
            if body.tell() + len(piece) > self._policy.size:
                raise TooLarge(f"the answer is larger than {self._policy.size:,} bytes")
            body.write(piece)
        if unpacker and not unpacker.complete:
            raise CallFailed(f"the answer's {coding} data is cut off", transient=True)


@contextmanager
def connected(url: str, headers: Mapping[str, str], policy: Policy) -> Iterator[Service]:
    """Open a `Service`. `headers`, and a login in `url`, go to the host of `url` and to no other."""
    with start_blocking_portal() as portal:
        service = Service(url, headers, policy, portal)
        try:
            yield service
        finally:
            portal.call(service.close)


def parsed(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """Parse an http or https URL, or raise CallFailed. With a `base`, the text may be relative to it."""
    try:
        url = base.join(text) if base else httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise CallFailed("the address is not a valid http or https URL")


def _login(url: httpx.URL) -> dict[str, str]:
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return {"Authorization": f"Basic {login}"} if url.userinfo else {}


def _retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date.

    One that cannot be read asks for none.
    """
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return 0
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() - time.time()


def _translated(error: BaseException) -> CallFailed:
    match error.__cause__:
        case aiohttp.ClientConnectorCertificateError():
            return CallFailed("its certificate is not trusted (SSL_CERT_FILE names the authorities to trust)")
        case aiohttp.ClientConnectorDNSError():
            return CallFailed("the host's name was not found", transient=True)
        case aiohttp.ClientConnectorError():
            return CallFailed("no connection could be made", transient=True)
    return CallFailed("the connection broke, or the answer was damaged", transient=True)
