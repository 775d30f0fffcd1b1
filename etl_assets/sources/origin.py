"""The declaration of what to read and how, shared by `extract` and by inputs."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from etl_assets.core.model import Model
from etl_assets.core.names import unknown
from etl_assets.core.registry import Registry
from etl_assets.formats.reading import Reading
from etl_assets.sources.contract import Location, Source

_LOCAL = "local"
SOURCES: Registry[Location] = Registry(
    "source",
    Location,
    "etl_assets.sources",
    {
        _LOCAL: "local:LocalFiles",
        "http": "http:Url",
        "https": "http:Url",
        "s3": "s3:S3Files",
        "sftp": "sftp:SftpFiles",
    },
)
"""By URL scheme, but for the one that stands for a path."""


class Origin(Reading):
    """What `extract` and an input have in common: a source, and the keys that say how to fetch and read its files."""

    source: str = Field(min_length=1, repr=False)
    """Where the files are: a file, a folder, a glob such as `inbox/*.csv`, or the URL of a web service, S3 or SFTP."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        if isinstance(declared, dict) and "source" not in declared:
            # The other keys are checked once the source is known, but one of them may be its misspelling.
            for key in sorted(set(map(str, declared)).difference(cls.every_key())):
                raise ValueError(unknown("key", key, cls.every_key()))
        return {"source": declared} if isinstance(declared, str | Path) else declared

    @classmethod
    def registries(cls) -> list[Registry[Any]]:
        return [SOURCES, *super().registries()]

    @classmethod
    def kind_of(cls, source: str) -> type[Location]:
        if not (url := re.match(r"([A-Za-z][\w+.-]+)://", source)):
            return SOURCES[_LOCAL]
        if (scheme := url[1].lower()) != _LOCAL and (kind := SOURCES.get(scheme)):
            return kind
        raise ValueError(unknown("scheme", scheme, (name for name in SOURCES.names() if name != _LOCAL)))

    @field_validator("source", mode="before")
    @classmethod
    def _known_scheme(cls, source: Any) -> Any:
        source = str(source) if isinstance(source, Path) else source
        if isinstance(source, str):
            cls.kind_of(source)
        return source

    @cached_property
    def location(self) -> Location:
        return self.settings(self.kind_of(self.source))

    @property
    def file_names(self) -> str:
        # Not `location`, which would then keep the keys as they were before they are converted.
        return self.settings(self.kind_of(self.source)).file_names

    def _other_kinds(self) -> list[type[Model]]:
        return [self.kind_of(self.source)]

    def open(self, root: Path) -> Source:
        return self.location.open(root, self)

    def reading(self, name: str) -> Reading:
        """How to read what was kept under `name`."""
        return self.location.reading_of(name, self)
