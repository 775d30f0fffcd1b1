"""Sends single requests, by way of the environment's proxy, and keeps the cookies that answers set."""

from collections import defaultdict
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx
from httpx_aiohttp import AiohttpTransport

from etl_assets.core.http_body import CODINGS

_HEADERS = {
    "Accept": "*/*",
    "Accept-Encoding": ", ".join(CODINGS),
    "Connection": "keep-alive",
    "User-Agent": f"python-httpx/{httpx.__version__}",
}


class UnusableProxy(Exception):
    pass


class Client:
    """A small HTTP client.

    httpx's own logs each URL, shares cookies between ports, and fails on some entries of NO_PROXY.
    """

    def __init__(self, timeout: float | None) -> None:
        self._extensions = {"timeout": httpx.Timeout(timeout).as_dict()}
        self._proxies = getproxies()
        self._routes: dict[tuple[str, bytes], str | None] = {}
        """The proxy for each scheme, host and port."""
        self._transports: dict[str | None, AiohttpTransport] = {}
        self._cookies: dict[int | None, httpx.Cookies] = defaultdict(httpx.Cookies)
        """By port, since another port is another service. A jar tells hosts apart by itself."""

    async def get(self, url: httpx.URL, headers: Mapping[str, str] | None) -> httpx.Response:
        """The answer with its body still unread. The caller closes it."""
        sent = httpx.Headers(_HEADERS)
        sent.update(headers)
        cookies = self._cookies[url.port]
        request = httpx.Request("GET", url, headers=sent, cookies=cookies, extensions=self._extensions)
        # On their way to aiohttp, httpx's own headers would lose their letter case, which some servers mind.
        request.headers = {name.decode(): value.decode() for name, value in request.headers.raw}  # type: ignore[assignment]
        response = await self._transport(url).handle_async_request(request)
        if "Set-Cookie" in response.headers:
            cookies.extract_cookies(response)
        return response

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _transport(self, url: httpx.URL) -> AiohttpTransport:
        """The transport for the URL's proxy.

        It is aiohttp's, since httpx's own slows down with each further connection.
        """
        if (origin := (url.scheme, url.netloc)) not in self._routes:
            exempt = any(_exempts(entry.strip(), url) for entry in self._proxies.get("no", "").split(","))
            self._routes[origin] = None if exempt else self._proxies.get(url.scheme) or self._proxies.get("all")
        if (proxy := self._routes[origin]) not in self._transports:
            self._transports[proxy] = AiohttpTransport(limits=httpx.Limits(max_connections=None), proxy=_proxy(proxy))
        return self._transports[proxy]


def _proxy(address: str | None) -> httpx.Proxy | None:
    try:
        return httpx.Proxy(address if "://" in address else f"http://{address}") if address else None
    except (ValueError, httpx.InvalidURL):
        raise UnusableProxy from None


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY covers the URL: an address, a network, a domain, a host with its port, or *."""
    try:
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removeprefix(f"{url.scheme}://").removeprefix("*.")
        return bool(proxy_bypass_environment(url.netloc.decode(), {"no": domain}))
