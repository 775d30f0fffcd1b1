"""A URL as a source. All its pages become one file, which is then a delivery like any other."""

import re
from pathlib import Path
from typing import Any

from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import Location, Offer, Source
from etl_assets.sources.http_options import AS_IT_CAME, FetchOptions, suffixes_in

NAME = "fetch"


class HttpSource(Source):
    def __init__(self, url: str, options: FetchOptions, reading: Reading) -> None:
        self._url, self._options, self._reading = url, options, reading

    def offers(self) -> list[Offer]:
        return [Offer(NAME, None, self._save)]

    def offer(self, name: str) -> Offer | None:
        return self.offers()[0] if name == NAME else None

    def _save(self, target: Path) -> str:
        from etl_assets.sources.http_fetch import Fetch  # Checking a pipeline needs no HTTP library.

        return f"{NAME}.{Fetch(self._url, self._options, self._reading).into(target)}"


class Url(Location, FetchOptions):
    """Fetches [a URL](remote.md#http-sources) with GET.

    Each run fetches all pages and keeps them as one batch, which is named by its UTC time.

    Example:
        extract:
          source: https://api.example.com/v1/payments
          token: ${PAYMENTS_TOKEN}
          records: data
          paging: {by: cursor, path: meta.next_cursor}
    """

    listable = False

    def open(self, root: Path, reading: Reading) -> Source:
        return HttpSource(self.source, self, reading)

    @property
    def file_names(self) -> str:
        return "*" + suffixes_in(re.split(r"[?#]", self.source)[0].partition("://")[2].partition("/")[2])

    def reading_of(self, name: str, reading: Reading) -> Reading:
        """A fetch is kept without its envelope, and its name has the format, unless it is kept as it came."""
        if name.startswith(f"{NAME}.{AS_IT_CAME}"):
            return reading
        format = reading.format if name == f"{NAME}.{reading.format}" else None
        unset: dict[str, Any] = {"format": format} | ({} if name.endswith(".xml") else {"records": None})
        is_recoded = name.endswith((".json", ".jsonl"))
        return reading.model_copy(update=unset | {"encoding": "utf-8"} if is_recoded else unset)
