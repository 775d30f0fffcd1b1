"""Finds the URL of each next page. A page's length never ends the fetch, unless it is empty."""

import re
from collections.abc import Iterator

import httpx
import msgspec
from msgspec import Raw

from etl_assets.core.errors import Failed, Held
from etl_assets.sources.http_options import Paging
from etl_assets.sources.http_pages import Page, at_path, members, start_of

_NOTHING = (b"null", b"false", b'""', b"0", b"{}", b"[]", b'"false"')
_LEADS_ON = re.compile(
    r"(odata)?next(page|cursor|url|uri|link|token|offset|records)*|has(more|next)(page|pages)?|continuationtoken"
)
_COUNTS_PAGES = re.compile(r"totalpages|pagecount|lastpage")
_COUNTS_RECORDS = re.compile(r"total(count|records|results|items|elements|entries)")
_OF_A_PAGE = {"page", "offset", "limit", "skip", "perpage", "pagesize", "startat"}


class Pager:
    def __init__(self, paging: Paging | None, declared: httpx.URL) -> None:
        self._unset = paging is None
        self._paging = paging or Paging(by="link")
        self._parameter = self._paging.parameter or self._paging.by
        self._position = self._paging.start or 0
        self.counts = self._paging.by in ("page", "offset")
        """Pages are numbered, so only an empty one tells the end."""
        self.first = declared.copy_set_param(self._parameter, self._position) if self.counts else declared
        self._urls = {self.first}
        self._digests: set[bytes] = set()

    def ends_with(self, response: httpx.Response) -> bool:
        """Whether the headers alone show that no page follows."""
        return self._paging.by == "none" or (self._paging.by == "link" and not _next_link(response))

    def after(self, response: httpx.Response, page: Page) -> httpx.URL | None:
        if page.count and page.digest in self._digests:
            raise Failed(f'it repeats an earlier page. Check that the service knows "{self._parameter}" for paging')
        self._digests.add(page.digest)
        more = self._more(page)
        if more is False:
            return None
        url = self._next(response, page, more)
        if url is None and more:
            raise Failed(f'"{self._paging.more}" says that more follows, but nothing leads there. Check "paging"')
        if url is None and len(self._urls) == 1:
            self._refuse_first_page_of_many(page)
        if url in self._urls:
            raise Failed("it leads back to a page that was already fetched, so the fetch would never end")
        self._urls.update([url] if url else [])
        return url

    def _more(self, page: Page) -> bool | None:
        if not (path := self._paging.more) or not page.json:
            return None
        if (found := at_path(page.json, path)) is None and len(self._urls) == 1:
            raise Held(f'The answer has nothing at "{path}". Check "more" under paging.')
        return None if found is None else bytes(found) not in _NOTHING

    def _next(self, response: httpx.Response, page: Page, more: bool | None) -> httpx.URL | None:
        match self._paging.by:
            case "link":
                return _joined(response.url, _next_link(response))
            case "next":
                return _joined(response.url, self._pointer(page))
            case "cursor" if cursor := self._pointer(page):
                return self.first.copy_set_param(self._parameter, cursor)
            case "page" | "offset" if page.count or more:
                self._position += 1 if self._paging.by == "page" else page.count
                return self.first.copy_set_param(self._parameter, self._position)
        return None

    def _pointer(self, page: Page) -> str | None:
        """The next URL or the cursor. A number keeps its digits."""
        path = self._paging.path or ""
        if page.count and not page.json:
            raise Held(f'Paging by {self._paging.by} needs JSON answers. Use "link", "page" or "offset".')
        text = bytes((page.json and at_path(page.json, path)) or b"null")
        if text.startswith((b"{", b"[", b"true")):
            raise Held(f'The answer has no text or number at "{path}". Check "path" under paging.')
        if text.startswith(b'"'):
            return msgspec.json.decode(text, type=str)
        return None if text in (b"null", b"false") else text.decode()

    def _refuse_first_page_of_many(self, page: Page) -> None:
        """With `paging` forgotten or its path mistyped, one page would pass for the whole."""
        path = self._paging.path
        if not page.json or not (self._unset or (path and not at_path(page.json, path))):
            return
        for sign in _signs(page.json, page.count):
            cure = 'Set "paging" under extract' if self._unset else f'It has nothing at "{path}": check "paging"'
            raise Held(f'The answer seems to be one page of several, since it has "{sign}". {cure}, or set it to none.')


def _next_link(response: httpx.Response) -> str | None:
    for link in response.links.values():
        if "next" in link.get("rel", "").lower().split():
            return link["url"]
    return None


def _joined(base: httpx.URL, link: str | None) -> httpx.URL | None:
    try:
        return base.join(link) if link else None
    except (httpx.InvalidURL, ValueError):
        raise Failed("its link to the next page is not a URL") from None


def _signs(envelope: Raw, count: int, depth: int = 3) -> Iterator[str]:
    """The paths in an envelope that speak of further pages."""
    if start_of(envelope) != b"{" or not depth:
        return
    found = {re.sub(r"[^a-z]", "", key.lower()): (key, value) for key, value in members(envelope).items()}
    for word, (key, value) in found.items():
        start = start_of(value, 20)
        number = int(start) if start.isdigit() else 0
        total = _COUNTS_RECORDS.fullmatch(word) or (word in ("total", "count") and _OF_A_PAGE & found.keys())
        if (
            (_LEADS_ON.fullmatch(word) and start not in _NOTHING)
            or (_COUNTS_PAGES.fullmatch(word) and number > 1)
            or (total and number > count)
        ):
            yield key
        yield from (f"{key}.{below}" for below in _signs(value, count, depth - 1))
