"""Tells an error that came with status 200 from a page. Taken for an empty page, it would end the fetch early."""

import re

from msgspec import Raw

from etl_assets.sources.http_envelope import is_blank, members, parsed_json, start_of, text_of, word_of
from etl_assets.sources.http_pages import Page

_ERROR = re.compile(r"err(or)?s?(messages?|msg|code|description)?|exception|fault")
_STATUS = re.compile(r"(status|response)(code)?|code|result")
_BAD_STATUS = re.compile(rb"error|fail(ed|ure)?|[45]\d\d")
_NO_ERROR = (b"ok", b"success", b"200")
_MESSAGE = re.compile(r"(status)?(message|msg)|detail|reason|note|information")


def error_key(page: Page) -> str | None:
    """The key by which a page without records says that the request failed."""
    for key, value in _members(page.json).items():
        word, text = word_of(key), text_of(value)
        if (
            (_ERROR.fullmatch(word) and not is_blank(value) and text not in _NO_ERROR)
            or (word in ("success", "ok") and text == b"false")
            or (_STATUS.fullmatch(word) and _BAD_STATUS.fullmatch(text))
        ):
            return key
    return None


def new_message(page: Page, first: Page) -> str | None:
    """The key of a message that the first page did not have."""
    before = _members(first.json)
    messages = ((key, value) for key, value in _members(page.json).items() if _MESSAGE.fullmatch(word_of(key)))
    return next((key for key, value in messages if not is_blank(value) and value != before.get(key)), None)


def is_stray_line(page: Page, first: Page) -> bool:
    """Whether a page is one line that has nothing in common with the first record. Lines have no envelope."""
    if page.count != 1 or not first.count:
        return False
    if keys := _members(parsed_json(first.start)):
        line = Page(json=parsed_json(page.start))
        strange = keys.keys().isdisjoint(_members(line.json))
        return line.json is None or (strange and bool(error_key(line) or new_message(line, Page())))
    delimiters = set(b",;\t|")
    return bool(shared := delimiters & set(first.start)) and shared.isdisjoint(page.start) and not page.json


def _members(value: Raw | None) -> dict[str, Raw]:
    return members(value) if value and start_of(value) == b"{" else {}
