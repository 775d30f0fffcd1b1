"""Finds the URL of each next page, and checks that the fetch is complete. A short page does not end it."""

import httpx
import msgspec

from etl_assets.core.errors import Failed, Held
from etl_assets.sources.http_envelope import at_path, is_blank
from etl_assets.sources.http_errors import error_key, is_stray_line, new_message, partial_key
from etl_assets.sources.http_links import joined, next_link
from etl_assets.sources.http_options import Paging
from etl_assets.sources.http_pages import Page
from etl_assets.sources.http_signs import Signs

_IF_MISTAKEN = 'If all records have come even so, set "check_end: false" under paging'


class Pager:
    """Follows one fetch from page to page."""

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
        self._first_filled = Page()
        """The first page that had records."""
        self._stated_records: dict[str, int] = {}
        self._stated_pages: dict[str, int] = {}
        """The least that any page stated under each name, since records come and go during a fetch."""
        self._records = 0
        self._promised = False
        """The page before said that this one exists."""
        self._flag: str | None = None
        """The key by which the page before said outright that more follows."""

    def ends_with(self, response: httpx.Response) -> bool:
        """Whether the headers alone show that no page follows."""
        return self._paging.by == "none" or (self._paging.by == "link" and not next_link(response))

    def after(self, response: httpx.Response, page: Page) -> httpx.URL | None:
        """The URL of the next page, or None after the last.

        Raises if the page is an error, or the fetch ends too early.
        """
        if page.count and page.digest in self._digests:
            raise Failed(f'it repeats an earlier page. Check that the service knows "{self._parameter}" for paging')
        self._digests.add(page.digest)
        signs = Signs(response, page)
        if self._paging.check_end:
            self._refuse_error(signs, page)
            _keep_least(self._stated_records, signs.totals(self._stated_records))
            _keep_least(self._stated_pages, signs.pages())
        self._records += page.count
        if page.count and not self._first_filled.count:
            self._first_filled = page
        more = self._more(page)
        if more is False:
            if len(self._urls) > 1 and (total := self._unmet_total(page)):
                raise _early_end(total)
            return None
        url = self._next(response, page, more)
        if url is None and more:
            raise Failed(f'"{self._paging.more}" says that more follows, but nothing leads there. Check "paging"')
        if url is None and self._paging.check_end and self._paging.by != "none":
            self._refuse_early_end(signs, page)
        self._promised = bool(more) or not self.counts
        self._flag = self._paging.more if more else signs.more()
        if url in self._urls:
            raise Failed("it leads back to a page that was already fetched, so the fetch would never end")
        self._urls.update([url] if url else [])
        return url

    def _more(self, page: Page) -> bool | None:
        if not (path := self._paging.more) or not page.json:
            return None
        if (found := at_path(page.json, path)) is None and len(self._urls) == 1:
            raise Held(f'The answer has nothing at "{path}". Check "more" under paging.')
        return None if found is None else not is_blank(found)

    def _next(self, response: httpx.Response, page: Page, more: bool | None) -> httpx.URL | None:
        match self._paging.by:
            case "link":
                return joined(response.url, next_link(response))
            case "next":
                return joined(response.url, self._pointer(response, page))
            case "cursor" if cursor := self._pointer(response, page):
                return self.first.copy_set_param(self._parameter, cursor)
            case "page" | "offset" if page.count or more:
                self._position += 1 if self._paging.by == "page" else page.count
                return self.first.copy_set_param(self._parameter, self._position)
        return None

    def _pointer(self, response: httpx.Response, page: Page) -> str | None:
        """The next URL or the cursor. A number keeps its digits."""
        if self._paging.header:
            value: str = response.headers.get(self._paging.header, "")
            return None if value == "null" else value
        path = self._paging.path or ""
        if page.count and not page.json:
            raise Held(f'Paging by {self._paging.by} needs JSON answers. Use "link", "page" or "offset".')
        text = bytes((page.json and at_path(page.json, path)) or b"null")
        if text.startswith((b"{", b"[", b"true")):
            raise Held(f'The answer has no text or number at "{path}". Check "path" under paging.')
        if text.startswith(b'"'):
            return msgspec.json.decode(text, type=str)
        return None if text in (b"null", b"false") else text.decode()

    def _refuse_error(self, signs: Signs, page: Page) -> None:
        """Raise if the page seems to be an error that came with a good status.

        Numbered pages may end with an empty list and a message. Where records were due, a message is an error.
        """
        first = self._first_filled
        if is_stray_line(page, first):
            raise Failed(f"it is one line unlike the records, and so seems to be an error. {_IF_MISTAKEN}")
        if page.count:
            if key := partial_key(page, first):
                raise Failed(f'it has "{key}" beside its records, and so seems to be incomplete. {_IF_MISTAKEN}')
            return
        due = self._promised or (first.count and page.is_null)
        if key := error_key(page, first) or (new_message(page, first) if due else None):
            raise Failed(f'it has "{key}" in place of records, and so seems to be an error. {_IF_MISTAKEN}')
        if self._flag and (page.is_null or not page.json) and self._more(page) is None and not signs.denies_more():
            raise Failed(f'it is empty, though "{self._flag}" said that more follows. {_IF_MISTAKEN}')

    def _refuse_early_end(self, signs: Signs, page: Page) -> None:
        """Raise if no page follows, but the answer speaks of more records.

        Otherwise a missing or wrong `paging`, or a blank page in place of a real one, would let a part pass for all.
        """
        only_page = len(self._urls) == 1
        path = self._paging.path
        pointed = path and page.json and at_path(page.json, path)
        sign = signs.more() or (only_page and not self.counts and not pointed and signs.pointer())
        if not (sign := sign or self._unmet_total(page)):
            return
        if not only_page:
            raise _early_end(sign)
        cure = 'Set "paging" under extract' if self._unset else 'Check "paging"'
        cure = f'It has nothing at "{path}": check "paging"' if path and not pointed else cure
        raise Held(
            f'The answer seems to be one page of several, since it has "{sign}". {cure}. '
            'To take this page alone, set "paging: none".'
        )

    def _unmet_total(self, page: Page) -> str | None:
        """The name of a total, stated on any page, that the fetch falls short of."""
        if not page.counted or (self._paging.start or 0) > (1 if self._paging.by == "page" else 0):
            return None
        pages = max(1, len(self._urls) - (self.counts and not page.count))
        unmet = [name for name, total in self._stated_records.items() if total > self._records]
        return min(unmet + [name for name, total in self._stated_pages.items() if total > pages], default=None)


def _keep_least(least: dict[str, int], stated: dict[str, int]) -> None:
    least.update({name: min(total, least.get(name, total)) for name, total in stated.items()})


def _early_end(sign: str) -> Failed:
    return Failed(f'the pages end here, though "{sign}" says that there are more records. {_IF_MISTAKEN}')
