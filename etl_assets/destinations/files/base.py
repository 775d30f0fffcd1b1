"""What all file destinations share: the path, and staging."""

import os
import re
import uuid
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import polars as pl
from pydantic import field_validator

from etl_assets.core.names import LINE, stem
from etl_assets.destinations.contract import Cargo, Destination, Parcel, Written
from etl_assets.destinations.failures import failing, shielded
from etl_assets.destinations.files.swap import Swap
from etl_assets.destinations.publisher import Publisher

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class File(Destination):
    """A format is a subclass with a `write` method."""

    remote: ClassVar[bool] = False

    @abstractmethod
    def write(self, cargo: Cargo, path: Path) -> int:
        """Write the rows, which no longer have `_line`, and return how many the file holds."""

    @field_validator("destination")
    @classmethod
    def _known_placeholders(cls, path: str) -> str:
        for name in _PLACEHOLDER.findall(path):
            if name not in ("batch", "stem"):
                raise ValueError(f'unknown placeholder "{{{name}}}". Use {{batch}} or {{stem}}.')
        return path

    @property
    def kind(self) -> str:
        return Path(self.destination).suffix[1:].lower()

    def file(self, root: Path, batch: str) -> Path:
        names = {"batch": batch, "stem": stem(batch)}
        template = os.path.expanduser(self.destination)  # noqa: PTH111 (Path's own raises for a name like ~old.csv)
        return root / _PLACEHOLDER.sub(lambda found: _downward(names[found[1]]), template)

    def label(self, root: Path, batch: str) -> str:
        return os.path.normpath(self.file(root, batch))

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        if not set(schema) - {LINE}:
            raise ValueError("no column is left to write.")

    def holds(self, parcel: Parcel, publisher: Publisher) -> bool:
        with failing(self.label(parcel.root, parcel.batch)):
            return self.file(parcel.root, parcel.batch).is_file()

    def stage(self, parcel: Parcel, cargo: Cargo, publisher: Publisher) -> Written:
        staged = parcel.scratch / f"{uuid.uuid4().hex}.{self.kind}"
        label = self.label(parcel.root, parcel.batch)
        try:
            with failing(label, pl.exceptions.PolarsError):
                rows = self.write(_without_lines(cargo), staged)
        except BaseException:
            staged.unlink(missing_ok=True)
            raise
        publisher.add(Swap(label, self.file(parcel.root, parcel.batch), staged))
        return Written(label, rows)

    def withdraw(self, parcel: Parcel, publisher: Publisher) -> Written:
        label = self.label(parcel.root, parcel.batch)
        publisher.add(Swap(label, self.file(parcel.root, parcel.batch), None))
        return Written(label, 0)


def _downward(name: str) -> str:
    """The name as a path that can only lead down."""
    return "/".join(part if part.strip(".") else "_" + part for part in name.split("/"))


def _without_lines(cargo: Cargo) -> Cargo:
    def plain(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        return (frame.drop(LINE, strict=False) for frame in shielded(frames))

    sections = cargo.sections and {name: plain(frames) for name, frames in cargo.sections.items()}
    return replace(cargo, rows=plain(cargo.rows), sections=sections)
