"""Reads Link headers by RFC 8288. httpx's own reader cuts a URL at a semicolon, and stops at a value with an =."""

import re

import httpx

from etl_assets.core.errors import Failed

_PARAMETER = re.compile(r';\s*+([^\s=;,"]*+)\s*+(?:=\s*+(?:"((?:[^"\\]|\\.)*+)"|([^;,"]*+)))?\s*+')
_LINK = re.compile(rf'[\s,]*+(?:<([^>]*+)>|([^\s<>;,"]++))\s*+((?:{_PARAMETER.pattern})*)(?:,|$)')
"""Some services leave out the brackets."""


def next_link(response: httpx.Response) -> str | None:
    """The target of the first link to a next page, as written."""
    for header in response.headers.get_list("Link"):
        at = 0
        while link := _LINK.match(header, at):
            # Of a repeated parameter, the first counts.
            given = {name.lower(): quoted or bare for name, quoted, bare in reversed(_PARAMETER.findall(link[3]))}
            relations = re.sub(r"[\\']", "", given.get("rel", "")).lower().split()
            of_this_page = joined(response.url, given.get("anchor")) in (None, response.url)
            if "next" in relations and of_this_page:
                return (link[1] or link[2] or "").strip() or None
            at = link.end()
        if re.search(r"\bnext\b", header[at:], re.IGNORECASE):
            raise Failed("its Link header speaks of a next page, but is malformed")
    return None


def joined(base: httpx.URL, link: str | None) -> httpx.URL | None:
    try:
        return base.join(link) if link else None
    except (httpx.InvalidURL, ValueError):
        raise Failed("its link to the next page is not a URL") from None
