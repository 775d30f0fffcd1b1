"""The keys that say how to call a web service. Loading them imports no HTTP library."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, SecretStr, model_validator

from etl_assets.core.model import Model, Seconds
from etl_assets.core.secrets import SECRET_NAME, remember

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
"""Each with the Content-Types that mean it."""

AS_IT_CAME = "answer"
"""In the name of a kept answer that has yet to be decrypted or prepared."""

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
    found = re.search(rf"(\.({'|'.join(SUFFIXES)}))+$", re.sub(r"(\.(gz|bz2|xz|pgp|gpg|asc))+$", "", name.lower()))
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


class Access(Model):
    """What is sent with each request, to the declared host only."""

    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    token: HeaderValue | None = None

    @model_validator(mode="after")
    def _remember_secrets(self) -> Self:
        if self.token and "authorization" in map(str.lower, self.headers):
            raise ValueError('"token" is sent as the Authorization header, so give only one of the two.')
        for name, value in self.sent_headers.items():
            if SECRET_NAME.search(name) or name.lower() == "cookie":
                remember(value.rpartition(" ")[2])
        return self

    @property
    def sent_headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.token.get_secret_value()}"} if self.token else {}
        return {name: value.get_secret_value() for name, value in self.headers.items()} | bearer


class Paging(Model):
    """How one page leads to the next."""

    by: Literal["none", "link", "next", "cursor", "page", "offset"]
    path: str | None = None
    """Where the answer holds the next URL or the cursor."""
    header: HeaderName | None = None
    """The answer's header that holds it, in place of `path`."""
    parameter: str | None = None
    """The query parameter that takes the cursor, page number or offset. By default it is named like `by`."""
    start: NonNegativeInt | None = None
    more: str | None = None
    """Where the answer says whether another page follows."""
    check_end: bool = True
    """Whether the fetch fails if it ends on an error, on a sign of more, or short of a stated total."""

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


class Fetching(Access):
    """The keys of `extract`, and of an input, for a URL."""

    paging: Paging | None = None
    """Without it, Link headers are followed, and any other sign of a further page holds the batch."""
    timeout: Seconds = 30
    """The longest wait for a connection, or for the next bytes of an answer."""
    attempts: PositiveInt = 3
