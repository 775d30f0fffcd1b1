"""What a file destination asks of the place where its files are, be that this machine or S3."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from etl_assets.core.errors import in_newer_format
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.failures import failing
from etl_assets.destinations.files.paths import Template
from etl_assets.destinations.publisher import Change, Publisher

FORMAT = 1


@dataclass(frozen=True)
class Stamp:
    """What a file carries beside its content. Its JSON is a stored format."""

    receipt: Receipt | None = None
    values: tuple[str, ...] = ()
    """Those of the columns in its path. They tell the file itself from a copy in another folder."""
    generation: int = 0
    """Higher than that of each file which the batch had under other values. No clock can get that wrong."""

    def is_of(self, pipeline: str, batch: str) -> bool:
        return self.receipt is not None and (self.receipt.pipeline, self.receipt.batch) == (pipeline, batch)

    def as_json(self) -> bytes:
        texts = self.receipt.as_texts() if self.receipt else {}
        return json.dumps({"format": FORMAT, **texts, "values": self.values, "generation": self.generation}).encode()

    @classmethod
    def from_json(cls, stored: bytes) -> Self:
        """One without a receipt, if that cannot be read. Raises OSError for a later format."""
        with suppress(ValueError, KeyError, TypeError):
            fields = json.loads(stored)
            if (found := fields["format"]) > FORMAT:
                raise OSError(in_newer_format(found, FORMAT))
            return cls(Receipt.from_texts(fields), tuple(fields.get("values", ())), fields.get("generation", 0))
        return cls()


class Storage(ABC):
    """The files of one template. A path is that template filled in. Each call asks anew, and raises only OSError."""

    def __init__(self, template: Template) -> None:
        self.template = template

    @abstractmethod
    def label(self, path: str) -> str:
        """The path in full."""

    def identity(self, path: str) -> str:
        """The same text for every path that leads to this file."""
        return self.label(path)

    @abstractmethod
    def paths(self) -> Iterator[str]:
        """Of the files that some batch could have written, or begun to."""

    @abstractmethod
    def stamp(self, path: str) -> Stamp | None:
        """None if there is no such file."""

    def stamps(self, paths: Sequence[str]) -> list[Stamp | None]:
        return list(map(self.stamp, paths))

    @abstractmethod
    def replacing(self, path: str, staged: Path, stamp: Stamp) -> Change:
        """The change after which the file has this content and stamp."""

    @abstractmethod
    def removing(self, path: str, *, keep_file: bool = False) -> Change:
        """The change after which the file is gone, and whatever a killed run had begun to write in its place."""


@dataclass(frozen=True)
class OutputFile:
    """One file of a destination, which need not exist."""

    storage: Storage
    path: str

    @property
    def label(self) -> str:
        return self.storage.label(self.path)

    @property
    def identity(self) -> str:
        return self.storage.identity(self.path)

    def stamp(self) -> Stamp | None:
        with failing(self.label):
            return self.storage.stamp(self.path)

    def remove(self, publisher: Publisher, *, keep_file: bool = False) -> None:
        with failing(self.label):
            publisher.add(self.storage.removing(self.path, keep_file=keep_file))
