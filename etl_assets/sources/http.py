"""A URL as a source. All its pages become one file, which is then a delivery like any other."""

from pathlib import Path

from etl_assets.formats.contract import Reading
from etl_assets.sources.contract import Offer, Source
from etl_assets.sources.http_options import Fetching

NAME = "fetch"


class HttpSource(Source):
    def __init__(self, url: str, fetching: Fetching, reading: Reading) -> None:
        self._url, self._fetching, self._reading = url, fetching, reading

    def offers(self) -> list[Offer]:
        return [Offer(NAME, None, self._save)]

    def offer(self, name: str) -> Offer | None:
        return self.offers()[0] if name == NAME else None

    def _save(self, target: Path) -> str:
        from etl_assets.sources.http_fetch import Fetch

        return f"{NAME}.{Fetch(self._url, self._fetching, self._reading).into(target)}"
