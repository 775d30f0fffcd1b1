"""What an answer's headers and envelope say of further pages, in the words that services commonly use."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

import httpx
import msgspec
from msgspec import Raw

from etl_assets.core.http_body import is_part
from etl_assets.sources.http_envelope import is_blank, members, parsed_json, start_of, text_of, word_of
from etl_assets.sources.http_links import next_link
from etl_assets.sources.http_pages import Page

# A key is compared as a word: its letters, in lower case. The "loose" words have other meanings too, so they count only
# where paging is spoken of.
_MORE = re.compile(r"has(more|next)(page|pages|results|items|records|data)?|more(records|results|pages)")
_LOOSE_MORE = re.compile(r"more(results|records|items|data)?(available|incollection)?")
_CUT_SHORT = re.compile(r"(is)?truncated|exceededtransferlimit|incompleteresults|timedout")
_LOOSE_LAST = re.compile(r"islast(page)?|last(page)?")
_NEXT = re.compile(
    r"(odata)?next(page|cursor|url|uri|link|token|offset|records|marker|key|range|start|number|continuation)*"
    r"|continuation(token)?|lastevaluatedkey|sforcelocator"
)
_LOOSE_CURSOR = re.compile(r"(end|after|page)?cursor|(page|pagination)token|scrollid|bookmark|continue|cbafter")
_NUMBER_OR_TIME = re.compile(rb"[-+:.tz\d]+")
_PAGES = re.compile(r"totalpages|pagecount|lastpage|(num|nb|numberof)pages")
_TOTAL = re.compile(
    r"i?total(count|records|results|items|elements|entries|rows|hits)|odatacount|numfound|nbhits|numbermatched"
)
_LOOSE_TOTAL = re.compile(r"total(size)?|(record|result|item|row)?count|recordstotal")
_FILTERED_TOTAL = re.compile(r"(records|total)filtered|filtered(count|total|records)|itotaldisplayrecords")

_PAGING_GROUP = re.compile(r"meta(data)?|pag(e|es|ing|ination|er)(info|meta|metadata|context)?|responsemetadata")
_OF_A_PAGE = {"page", "offset", "limit", "skip", "perpage", "pagesize", "startat", "currentpage"}
_OF_A_THING = {"id", "name", "title"}
_OF_A_BILL = re.compile(r"currency.*|subtotal|tax.*|vat.*|amount.*")
_HEADER_PREFIX = re.compile(r"^(x-)?(wp-|ms-|pagination-|paging-)?")


class _Key(NamedTuple):
    """One header, or one key of the envelope."""

    name: str
    word: str
    value: Raw
    near_paging: bool
    """It stands beside the records, or in a group such as `meta`."""
    among_paging: bool
    """It stands beside a key such as `limit`."""

    def has(self, words: re.Pattern[str], loose: re.Pattern[str]) -> bool:
        return bool(words.fullmatch(self.word) or (self.near_paging and loose.fullmatch(self.word)))

    @property
    def number(self) -> int:
        """Elasticsearch writes one as {"value": 9, "relation": "eq"}."""
        inner = members(self.value) if start_of(self.value) == b"{" else {}
        value = inner["value"] if inner.keys() - {"relation"} == {"value"} else self.value
        return int(text) if (text := text_of(value)).isdigit() else 0


class Signs:
    """Looks in one answer for signs of further pages. Each is named by its header, or by its path in the envelope."""

    def __init__(self, response: httpx.Response, page: Page) -> None:
        self._response, self._page = response, page
        self._keys = [*_header_keys(response), *(_keys(page.json, page.records) if page.json else ())]

    def _flags(self) -> Iterator[tuple[str, bool]]:
        """Each key that says whether more follows, with what it says."""
        for key in self._keys:
            text = text_of(key.value)
            if key.has(_MORE, _LOOSE_MORE) and text in (b"true", b"1", b"yes", b"false", b"0", b"no"):
                yield key.name, text in (b"true", b"1", b"yes")
            elif key.near_paging and _CUT_SHORT.fullmatch(key.word) and text == b"true":
                yield key.name, True
            elif key.near_paging and _LOOSE_LAST.fullmatch(key.word) and text in (b"true", b"false"):
                yield key.name, text == b"false"
            elif key.name == "done" and text == b"false" and _OF_A_THING.isdisjoint(each.name for each in self._keys):
                yield key.name, True

    def more(self) -> str | None:
        """A key that says outright that more follows."""
        return next((name for name, more in self._flags() if more), None)

    def pointer(self) -> str | None:
        """Something that leads to a next page. Many services give a cursor even on the last, and say so beside it."""
        if next_link(self._response):
            return "Link"
        if is_part(self._response):
            return "206 Partial Content"
        if self.denies_more():
            return None
        found = [key for key in self._keys if _NEXT.fullmatch(key.word)]
        # A total settles it better than a loose word does, but a "count" may be that of this page.
        if not (found or self.pages() or any("total" in name.lower() for name in self.totals())):
            found = list(filter(self._is_cursor, self._keys))
        return next((key.name for key in found if not is_blank(key.value)), None)

    def denies_more(self) -> bool:
        return any(not more for _, more in self._flags())

    def _is_cursor(self, key: _Key) -> bool:
        """Whether the key holds a cursor. A value that only repeats the request's is none."""
        opaque = key.word in ("offset", "after") and not _NUMBER_OR_TIME.fullmatch(text_of(key.value))
        # Facebook gives "before" and "after" on the last page too, and tells of a further one by "next".
        onward = key.name.endswith("cursors.after") and not any(each.word == "before" for each in self._keys)
        if not (onward or (key.near_paging and (opaque or _LOOSE_CURSOR.fullmatch(key.word)))):
            return False
        asked = (Raw(msgspec.json.encode(value)) for value in self._response.url.params.values())
        return text_of(key.value) not in map(text_of, asked)

    def pages(self) -> dict[str, int]:
        """The stated numbers of pages."""
        found = (key for key in self._keys if _PAGES.fullmatch(key.word) or (key.word == "pages" and key.among_paging))
        return {key.name: key.number for key in found if key.number}

    def totals(self, known: Container[str] = ()) -> dict[str, int]:
        """The stated numbers of records. Those named in `known` have shown themselves to be such on an earlier page.

        Beside the number that passed the request's filter, the number of all records says nothing of this fetch.
        """
        found = [key for key in self._keys if key.number and (key.name in known or self._is_total(key))]
        filtered = [key for key in self._keys if _FILTERED_TOTAL.fullmatch(key.word) and text_of(key.value).isdigit()]
        return {key.name: key.number for key in (found and filtered) or found}

    def _is_total(self, key: _Key) -> bool:
        """Whether the key states the number of records. A bare `total` does not if it may be a sum of money."""
        if not key.has(_TOTAL, _LOOSE_TOTAL):
            return False
        if _TOTAL.fullmatch(key.word) or key.among_paging:
            return True
        ended = self.denies_more() or any(_NEXT.fullmatch(each.word) and is_blank(each.value) for each in self._keys)
        is_bill = any(_OF_A_BILL.fullmatch(each.word) for each in self._keys)
        return not (ended or is_bill or (key.number != self._page.count and key.number in _sums(self._page.records)))


def _keys(group: Raw, records: Raw | None, path: str = "", depth: int = 3) -> Iterator[_Key]:
    if start_of(group) != b"{" or not depth:
        return
    found = members(group)
    among = not _OF_A_PAGE.isdisjoint(map(word_of, found))
    parent = word_of(path.removesuffix(".").rpartition(".")[2])
    near = among or not path or records in found.values() or bool(_PAGING_GROUP.fullmatch(parent))
    for key, value in found.items():
        word = word_of(key)
        if word in ("link", "links") and value != records and re.search(rb'"rel(ation)?"\s*:\s*"next"', value):
            word = "next"
        yield _Key(path + key, word, value, near, among)
        yield from _keys(value, records, f"{path}{key}.", depth - 1)


def _header_keys(response: httpx.Response) -> Iterator[_Key]:
    for name, text in response.headers.items():
        word = word_of(_HEADER_PREFIX.sub("", name))
        if word == "contentrange" and "bytes" not in text.lower():
            word, text = "total", text.rpartition("/")[2]
        value = Raw(msgspec.json.encode(text))
        yield _Key(name.title(), word, value, near_paging=True, among_paging=True)
        if word == "pagination" and (group := parsed_json(text.encode())):
            yield from _keys(group, None, f"{name.title()}.")


def _sums(records: Raw | None) -> set[int]:
    """What each key of the records adds up to, rounded."""
    sums: dict[str, float] = defaultdict(float)
    for record in msgspec.json.decode(records or b"null", type=list[Raw] | None) or ():
        for key, value in members(record).items():
            if re.fullmatch(rb"-?\d{1,18}(\.\d+)?", text := text_of(value)):
                sums[key] += float(text)
    return set(map(round, sums.values()))
