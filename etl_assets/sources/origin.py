"""The declaration of a place to read from, shared by `extract` and by inputs."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from etl_assets.core.names import unknown
from etl_assets.core.secrets import mask_urls
from etl_assets.formats.contract import Reading
from etl_assets.sources.contract import Source
from etl_assets.sources.http_options import Fetching
from etl_assets.sources.local import LocalSource

Place = Literal["local", "http", "remote"]
_PLACES: dict[str, Place] = {"http": "http", "https": "http", "s3": "remote", "sftp": "remote"}


def _scheme(source: str) -> str | None:
    found = re.match(r"([A-Za-z][\w+.-]+)://", source)
    return found[1].lower() if found else None


class Origin(Reading, Fetching):
    source: str = Field(min_length=1, repr=False)
    options: dict[str, str] = Field(default_factory=dict, repr=False)
    """Settings of an S3 or SFTP connection."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return {"source": declared} if isinstance(declared, str | Path) else declared

    @field_validator("source", mode="before")
    @classmethod
    def _known_scheme(cls, source: Any) -> Any:
        source = str(source) if isinstance(source, Path) else source
        if isinstance(source, str) and (scheme := _scheme(source)) and scheme not in _PLACES:
            raise ValueError(unknown("scheme", scheme, _PLACES))
        return source

    @property
    def place(self) -> Place:
        return _PLACES.get(_scheme(self.source) or "", "local")

    def address(self, root: Path) -> str:
        """The same text wherever this source is named from, and without a password."""
        if self.place != "local":
            return mask_urls(self.source)
        source = LocalSource(self.source, root)
        return str(source.folder / source.pattern.glob)

    def open(self, root: Path) -> Source:
        if self.place == "http":
            from etl_assets.sources.http import HttpSource

            return HttpSource(self.source, self, self)
        if self.place == "remote":
            from etl_assets.sources.remote import RemoteSource

            return RemoteSource(self.source, self.options, root)
        return LocalSource(self.source, root)

    def reading(self, name: str) -> Reading:
        """How to read what was kept under `name`. A fetch is kept without its envelope, and its name has the format."""
        if self.place != "http":
            return self
        unset: dict[str, Any] = {"format": None, "records": None}
        return self.model_copy(update=unset if name.endswith(".csv") else unset | {"encoding": "utf-8"})
