"""Tells an error that came with status 200 from a page. Taken for an empty page, it would end the fetch early."""

import re

from msgspec import Raw

from etl_assets.sources.http_envelope import is_blank, members, parsed_json, start_of, text_of, word_of
from etl_assets.sources.http_pages import Page

_ERROR = re.compile(r"err(or)?s?(messages?|msg|code|description)?|exception|fault")
_STATUS = re.compile(r"(status|response)(code)?|code|result")
_BAD_STATUS = re.compile(
    rb"[45]\d\d|(?!no_?err).*(error|fail|denied|invalid|exceed|(query|rate|daily)_?limit|quota|throttl|too_?many"
    rb"|timed?_?out|expired|unauthori[sz]ed|forbidden|unavailable).*"
)
_GOOD_STATUS = re.compile(
    rb"ok|true|success(ful)?|succeeded|2\d\d|done|complete(d)?|finished|end|empty|(zero|no)[a-z_-]*"
)
_NO_ERROR = (b"ok", b"success", b"200")
_MESSAGE = re.compile(r"(status)?(message|msg)|detail|reason|note|information")
_GROUP = re.compile(r"meta(data)?|status|response(header)?")
_LEADS_BACK = re.compile(r"prev|before|links|delta|sync")


def error_key(page: Page, first: Page) -> str | None:
    """The key by which a page without records says that the request failed."""
    for key, value in _changed(page, first).items():
        word, text = _word(key), text_of(value)
        if (
            (_ERROR.fullmatch(word) and not is_blank(value) and text not in _NO_ERROR)
            or (word in ("success", "ok") and text == b"false")
            or (_STATUS.fullmatch(word) and start_of(value) not in b"[{" and _BAD_STATUS.fullmatch(text))
        ):
            return key
    return None


def partial_key(page: Page, first: Page) -> str | None:
    """The key by which a page with records says that others could not be given.

    A first page may well tell of errors as its subject, so there only GraphQL's form counts: a list of messages.
    """
    for key, value in _changed(page, first).items():
        if not _ERROR.fullmatch(_word(key)) or is_blank(value) or bytes(page.records or b"") in bytes(value):
            continue
        text = text_of(value)
        messages = start_of(value) == b"[" and "message" in _members(members(value).get("0"))
        if messages or (first.count and text not in _NO_ERROR and not text.isdigit()):
            return key
    return None


def new_message(page: Page, first: Page) -> str | None:
    """The key of a message, or of an odd status, that the first page lacked.

    Where the page has null in place of its records, any new key counts as one.
    """
    known = _keys(first)
    for key, value in _changed(page, first).items():
        unexplained = page.is_null and key not in known and not _LEADS_BACK.search(key.lower())
        odd = page.is_null or (start_of(value) not in b"[{" and not _GOOD_STATUS.fullmatch(text_of(value)))
        speaks = _MESSAGE.fullmatch(_word(key)) or (odd and _STATUS.fullmatch(_word(key)))
        if (speaks or unexplained) and not is_blank(value):
            return key
    return None


def is_stray_line(page: Page, first: Page) -> bool:
    """Whether a page is one line that has nothing in common with the first record. Lines have no envelope."""
    if page.count != 1 or not first.count:
        return False
    if keys := _members(parsed_json(first.start)):
        line = Page(json=parsed_json(page.start))
        strange = keys.keys().isdisjoint(_members(line.json))
        return line.json is None or (strange and bool(error_key(line, first) or new_message(line, first)))
    delimiters = set(b",;\t|")
    return bool(shared := delimiters & set(first.start)) and shared.isdisjoint(page.start) and not page.json


def _changed(page: Page, first: Page) -> dict[str, Raw]:
    """The envelope's values that differ from the first page's.

    What stood beside records there is no sign of an error.
    """
    before = _keys(first)
    return {key: value for key, value in _keys(page).items() if value != before.get(key)}


def _keys(page: Page) -> dict[str, Raw]:
    """The envelope's values by path, with those of a group such as `meta` in place of the group."""
    found: dict[str, Raw] = {}
    for key, value in _members(page.json).items():
        group = _members(value) if _GROUP.fullmatch(word_of(key)) else {}
        found |= {f"{key}.{name}": inner for name, inner in group.items()} or {key: value}
    return found


def _word(path: str) -> str:
    return word_of(path.rpartition(".")[2])


def _members(value: Raw | None) -> dict[str, Raw]:
    return members(value) if value and start_of(value) == b"{" else {}
