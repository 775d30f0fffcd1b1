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

from etl_assets.core.names import LINE, PLACE, stem
from etl_assets.destinations.contract import Destination, Holding, Payload, Receipt, Written
from etl_assets.destinations.failures import failing, shielded
from etl_assets.destinations.files.receipts import attached
from etl_assets.destinations.files.swap import Swap
from etl_assets.destinations.publisher import Publisher

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


class File(Destination):
    """A format is a subclass with a `write` method."""

    remote: ClassVar[bool] = False

    @abstractmethod
    def write(self, payload: Payload, path: Path) -> int:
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
        return root / _PLACEHOLDER.sub(lambda found: _downward(names[found[1]]), self._template)

    @property
    def _template(self) -> str:
        return os.path.expanduser(self.destination)  # noqa: PTH111 (Path's own raises for a name like ~old.csv)

    def label(self, root: Path, batch: str) -> str:
        return os.path.normpath(self.file(root, batch))

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        if not set(schema) - {LINE}:
            raise ValueError("no column is left to write.")

    def holding(self, pipeline: str, batch: str, publisher: Publisher) -> Holding | None:
        path = self.file(publisher.root, batch)
        with failing(self.label(publisher.root, batch)):
            return Holding(attached(path)) if path.is_file() else None

    def receipts(self, publisher: Publisher, besides: str = "", **wanted: str) -> list[Receipt]:
        found = [
            receipt
            for path in self._candidates(publisher.root)
            if (receipt := attached(path))
            and receipt.pipeline != besides
            and wanted.items() <= vars(receipt).items()
            and path == self.file(publisher.root, receipt.batch)  # Not one that was moved or copied here.
        ]
        return sorted(found, key=lambda receipt: receipt.arrived)

    def _candidates(self, root: Path) -> Iterator[Path]:
        """The files that some batch could have written. A batch's name can have folders in it, but no hidden one."""
        start, *rest = _PLACEHOLDER.split(self._template)
        if not rest:
            yield root / start
            return
        ending = rest[-1].rpartition("/")[2]
        for folder, folders, names in os.walk(root / start[: start.rfind("/") + 1]):
            folders[:] = [name for name in folders if not name.startswith(".") or f"/{name}/" in self._template]
            yield from (Path(folder, name) for name in names if name.endswith(ending))

    def stage(self, receipt: Receipt, payload: Payload, publisher: Publisher) -> Written:
        staged = publisher.scratch / f"{uuid.uuid4().hex}.{self.kind}"
        label = self.label(publisher.root, receipt.batch)
        try:
            with failing(label, pl.exceptions.PolarsError):
                rows = self.write(_without_lines(payload), staged)
        except BaseException:
            staged.unlink(missing_ok=True)
            raise
        publisher.add(Swap(label, self.file(publisher.root, receipt.batch), receipt, staged))
        return Written(label, rows)

    def withdraw(self, receipt: Receipt, publisher: Publisher) -> Written:
        label = self.label(publisher.root, receipt.batch)
        publisher.add(Swap(label, self.file(publisher.root, receipt.batch), receipt, None))
        return Written(label, 0)


def _downward(name: str) -> str:
    """The name as a path that can only lead down."""
    return "/".join(part if part.strip(".") else "_" + part for part in name.split("/"))


def _without_lines(payload: Payload) -> Payload:
    def plain(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        return (frame.drop(PLACE, strict=False) if LINE in frame.schema else frame for frame in shielded(frames))

    sections = payload.sections and {name: plain(frames) for name, frames in payload.sections.items()}
    return replace(payload, rows=plain(payload.rows), sections=sections)
