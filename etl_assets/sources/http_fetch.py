"""One fetch of a URL source, page after page."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from email.message import Message
from pathlib import Path
from typing import IO, Any

import httpx

from etl_assets.core.errors import Failed, Held
from etl_assets.core.http import CallFailed, Policy, Service, TooLarge, connected, parsed
from etl_assets.core.http_body import encoding_of
from etl_assets.core.limits import PastLimit
from etl_assets.formats.content import Content
from etl_assets.formats.kinds import TextFormat
from etl_assets.formats.reader import CHUNK_BYTES, opened
from etl_assets.formats.reading import Reading
from etl_assets.sources.http_options import AS_IT_CAME, SUFFIXES, FetchOptions, suffixes_in
from etl_assets.sources.http_pages import Joiner, Page
from etl_assets.sources.http_paging import Pager

_RETRY_DELAY = 0.5


class Fetch:
    """Asks for each page of a URL in turn, and writes their records to one file."""

    def __init__(self, url: str, options: FetchOptions, reading: Reading) -> None:
        self._url, self._options, self._reading = url, options, reading
        self._host, self._number, self._name = "the source", 1, ""

    def into(self, target: Path) -> str:
        """Write the records of all pages to `target`, and return the suffix of its format."""
        options, limits = self._options, self._reading.limits
        policy = Policy(options.attempts, _RETRY_DELAY, limits.response_size, silence=options.timeout, pages=True)
        try:
            with (
                connected(self._url, options.sent_headers, policy) as service,
                target.open("wb") as out,
                tempfile.NamedTemporaryFile(dir=target.parent) as body,
            ):
                return self._pages(service, body, out)
        except TooLarge:
            raise limits.exceeded("response_size", f"The answer for page {self._number}") from None
        except Failed as error:
            reason = f"{error}{self._cure(error.status) if isinstance(error, CallFailed) else ''}".rstrip(".")
            raise Failed(f"Cannot fetch page {self._number} from {self._host}: {reason}.") from None

    def _pages(self, service: Service, body: IO[bytes], out: IO[bytes]) -> str:
        pager, joiner = Pager(self._options.paging, parsed(self._url)), Joiner(out, self._reading)
        self._host = pager.first.netloc.decode()
        url: httpx.URL | None = pager.first
        while url is not None:
            if self._number > self._reading.limits.pages:
                raise self._reading.limits.exceeded("pages", "The number of pages")
            response = service.run(service.get, str(url), body)
            body.flush()
            if not body.tell() and (response.status_code == httpx.codes.NO_CONTENT or pager.counts):
                page = Page()
            elif any(layer.declared for layer in self._reading.layers):
                return self._as_it_came(pager, response, body, out)
            else:
                with self._content(response, Path(body.name)) as content:
                    page = joiner.add(content, alone=self._number == 1 and pager.ends_with(response))
            url = pager.after(response, page)
            self._number += 1
        return joiner.finish()

    def _as_it_came(self, pager: Pager, response: httpx.Response, body: IO[bytes], out: IO[bytes]) -> str:
        """Keep an answer without opening it, so that an encrypted one stays so."""
        if not pager.ends_with(response):
            raise Held('Pages cannot be joined with "decrypt" or "prepare". For the first alone, set "paging: none".')
        pager.after(response, Page(counted=False))
        body.seek(0)
        shutil.copyfileobj(body, out)
        return _file_name(parsed(self._url), response).replace("page", AS_IT_CAME)

    @contextmanager
    def _content(self, response: httpx.Response, path: Path) -> Iterator[Content[Any]]:
        """Open an answer for reading.

        If the first page cannot be read, the declaration is blamed. For a later page, the service is.
        """
        self._name = self._name or _file_name(parsed(self._url), response)
        try:
            with opened(path, self._name, self._reading, path.parent, CHUNK_BYTES) as content:
                yield self._with_charset(content, response)
        except (Held, Failed) as error:
            if self._number == 1:
                raise
            if isinstance(error, PastLimit):
                raise Failed(str(error)) from None
            cause = str(error).partition(". ")[0]  # What follows is advice on the declaration, which page 1 has proved.
            raise Failed(f"{cause}. Page 1 was read, so the service seems to have sent an error. Try again") from None

    def _with_charset(self, content: Content[Any], response: httpx.Response) -> Content[Any]:
        """The content, to be decoded by the answer's charset, unless the pipeline declares an `encoding`."""
        if "encoding" in self._reading.model_fields_set or not isinstance(content.reading, TextFormat):
            return content
        encoding = encoding_of(response, content.blocks())
        return replace(content, reading=content.reading.model_copy(update={"encoding": encoding}))

    def _cure(self, status: int | None) -> str:
        if status in (401, 403):
            return '. Check "token" or "headers", which are sent to the source\'s own host only'
        if status in (400, 404) and self._number > 1:
            return '. If the service answers so past its last page, set "more" under paging'
        return ""


def _file_name(declared: httpx.URL, response: httpx.Response) -> str:
    """A name with the format's suffix."""
    offered = Message()
    offered["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    for name in (declared.path, response.url.path, offered.get_filename("")):
        if found := suffixes_in(name):
            return f"page{found}"
    kind = response.headers.get("Content-Type", "").lower()
    return "page" + next((f".{suffix}" for suffix, kinds in SUFFIXES.items() if re.search(kinds, kind)), "")
