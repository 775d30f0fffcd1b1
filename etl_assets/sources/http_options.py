"""The keys that say how to call a web service. Loading them imports no HTTP library."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, SecretStr, model_validator

from etl_assets.core.model import Model, Seconds
from etl_assets.core.names import ARCHIVES
from etl_assets.core.secrets import is_secret_header, remember

SUFFIXES = {
    "csv": r"/(x-)?csv|comma-separated",
    "tsv": r"tab-separated",
    "jsonl": r"jsonl|json-?lines",
    "ndjson": r"ndjson",
    "json": r"[/+]json",
    "xlsx": r"spreadsheetml",
    "xls": r"/vnd\.ms-excel(?![.\w])",
    "ods": r"opendocument\.spreadsheet",
    "xml": r"(text|application)/xml",
    "parquet": r"parquet",
    "zip": r"/(x-)?zip",
}
"""The suffix of each format, with a pattern for the Content-Types that mean it."""

AS_IT_CAME = "answer"
"""The word that marks the file name of a kept answer that has yet to be decrypted or prepared."""

_KEYS_OF = {
    "none": (),
    "link": (),
    "next": ("path", "header", "more"),
    "cursor": ("path", "header", "parameter", "more"),
    "page": ("parameter", "start", "more"),
    "offset": ("parameter", "start", "more"),
}


def suffixes_in(name: str) -> str:
    """Those at the end of a name that tell an answer's format. Other layers than zip are known by their content."""
    layers = "|".join(re.escape(suffix) for suffix in ARCHIVES if suffix != ".zip")
    found = re.search(rf"(\.({'|'.join(SUFFIXES)}))+$", re.sub(f"({layers})+$", "", name.lower()))
    return found[0] if found else ""


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("a header's name is letters, digits and dashes, without spaces or a colon.")
    return name


def _header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("a header's value or a token is one line of ASCII text.")
    return SecretStr(text)


HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class HeaderOptions(Model):
    """What is sent with each request, to the declared host only."""

    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """The HTTP headers to send with each request, to the declared host only. For basic authentication, write the URL as
    `https://user:${PASSWORD}@host/` instead."""
    token: HeaderValue | None = None
    """A token to send as `Authorization: Bearer ...`, to the declared host only. Take it from the environment."""

    @model_validator(mode="after")
    def _remember_secrets(self) -> Self:
        if self.token and "authorization" in map(str.lower, self.headers):
            raise ValueError('"token" is sent as the Authorization header, so give only one of the two.')
        for name, value in self.sent_headers.items():
            if is_secret_header(name):
                remember(value.rpartition(" ")[2])
        return self

    @property
    def sent_headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}
        return {name: value.get_secret_value() for name, value in self.headers.items()} | bearer


class Paging(Model):
    """Says how one [page](remote.md#paging) of a web service leads to the next."""

    by: Literal["none", "link", "next", "cursor", "page", "offset"]
    """The kind of paging. `link` follows the Link header, `next` follows a URL in the answer, and `cursor` sends back a
    value from the answer. `page` counts pages and `offset` counts records, until a page is empty. `none` takes the
    first page only."""
    path: str | None = None
    """For `next` and `cursor`, the dotted path to the URL or the cursor in the answer. `-1` is the last element of a
    list, as in `data.-1.id`."""
    header: HeaderName | None = None
    """For `next` and `cursor`, the header of the answer that holds the URL or the cursor, in place of `path`."""
    parameter: str | None = None
    """The query parameter that takes the cursor, the page number or the offset. By default it is named like `by`."""
    start: NonNegativeInt | None = None
    """The number of the first page, which `page` needs. For `offset` it is the first offset, or else 0."""
    more: str | None = None
    """The path to a value that is false or null on the last page, for a service that sends an error after that page. It
    is not for `link`."""
    check_end: bool = True
    """Fails a fetch that ends on an error, on a sign of more pages, or short of a stated total. Turn it off for a
    service whose totals are estimates, or that always ends with an error."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"by": declared} if isinstance(declared, str) else declared

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        for key in sorted(self.model_fields_set - {"by", "check_end", *_KEYS_OF[self.by]}):
            raise ValueError(f'"{key}" has no use in paging by {self.by}.')
        if "path" in _KEYS_OF[self.by] and bool(self.path) == bool(self.header):
            example = f"{{by: {self.by}, path: meta.{self.by}}}"
            raise ValueError(f'paging by {self.by} needs "path" or else "header", such as {example}.')
        if self.by == "page" and self.start is None:
            raise ValueError("say whether the first page is 0 or 1, as in {by: page, start: 1}.")
        return self


class FetchOptions(HeaderOptions):
    """The keys of `extract`, and of an input, for a URL."""

    paging: Paging | None = None
    """Says how to get the next page. Without it, Link headers are followed, and any other [sign of more
    pages](remote.md#when-an-answer-is-only-a-part) holds the batch."""
    timeout: Seconds = 30
    """The seconds to wait for a connection, or for the next bytes of an answer."""
    attempts: PositiveInt = 3
    """How many times each page is asked for in all, after a connection error, a timeout, a partial answer, or status
    408, 429 or 5xx. The wait starts at 0.5 s and doubles."""
