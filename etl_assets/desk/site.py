"""Where the desk stands, and whom it answers."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from etl_assets.core.errors import PipelineError

LOOPBACK = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # Under "no-referrer", a browser would not name the origin of our own forms.
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Site:
    pipelines: Path
    port: int
    url: str | None = None
    """Its public address, behind a proxy."""
    user_header: str | None = None
    dagster_url: str | None = None

    def __post_init__(self) -> None:
        if self.url and not (self.url.startswith(("http://", "https://")) and urlsplit(self.url).hostname):
            raise PipelineError("--url takes a whole address, such as https://desk.example.com.")

    @property
    def prefix(self) -> str:
        """The path below which the proxy serves it."""
        return urlsplit(self.url or "").path.rstrip("/")

    @property
    def _origins(self) -> set[str]:
        urls = map(urlsplit, filter(None, [self.url, *(f"http://{host}:{self.port}" for host in LOOPBACK)]))
        usual = {"http": ":80", "https": ":443"}  # Browsers leave these out.
        return {f"{url.scheme}://{url.netloc.lower().removesuffix(usual[url.scheme])}" for url in urls}

    def admit(self, method: str, headers: Headers) -> None:
        """Refuse what another site could make a browser send: by a name that it points here, or by a form."""
        if headers.get("host", "").lower() not in {urlsplit(origin).netloc for origin in self._origins}:
            raise HTTPException(400, "The desk answers only to its own host name. Behind a proxy, start it with --url.")
        is_embedded = headers.get("sec-fetch-site") == "cross-site" and headers.get("sec-fetch-dest") != "document"
        if is_embedded or (method == "POST" and headers.get("origin") not in self._origins):
            raise HTTPException(403, "The desk takes this only from its own pages.")

    def user(self, headers: Headers) -> str | None:
        """Who the proxy says is acting. None if people type their own names."""
        if not self.user_header:
            return None
        names = headers.getlist(self.user_header)
        if len(names) != 1 or not names[0].strip():
            raise HTTPException(403, "The login proxy did not say who you are. Sign in again.")
        return names[0].encode("latin-1").decode(errors="replace").strip()
