"""What all file destinations share: their keys, and staging."""

import uuid
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import polars as pl
from pydantic import ConfigDict, Field, model_validator

from etl_assets.core.names import BATCH, LINE, PART
from etl_assets.core.s3 import BUCKET, S3Options
from etl_assets.destinations.contract import Destination, Holding, Payload, Receipt, Written
from etl_assets.destinations.failures import failing, shielded
from etl_assets.destinations.files.finder import Finder
from etl_assets.destinations.files.local import Disk
from etl_assets.destinations.files.paths import Template, Values
from etl_assets.destinations.files.s3 import Bucket
from etl_assets.destinations.files.storage import OutputFile, Stamp, Storage
from etl_assets.destinations.publisher import Publisher


class File(Destination):
    """A format is a subclass with a `write` method. It writes to this machine, also if the file then goes to S3."""

    model_config = ConfigDict(hide_input_in_errors=True)

    lineage: bool = False
    """Adds `_batch` and `_line` as the last columns, so that each row leads back to its line. Where a batch has several
    sheets or members, `_part` stands between them. A row that is no one record, as after `aggregate`, has a null line.
    """
    options: S3Options = Field(default_factory=S3Options, repr=False)
    """For a file on S3, the credentials, region and endpoint."""

    remote: ClassVar[bool] = False

    @abstractmethod
    def write(self, payload: Payload, path: Path) -> int:
        """Write the rows with all the columns that they have, and return how many the file holds."""

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        template = self.template
        if not template.on_s3 and "options" in self.model_fields_set:
            raise ValueError('"options" are for a file on S3.')
        if template.on_s3 and not (BUCKET.fullmatch(template.bucket) and template.folder.count("/") > 2):
            raise ValueError('write s3://bucket/{stem}.csv. Credentials go under "options" or in the environment.')
        return self

    @property
    def kind(self) -> str:
        return Path(self.destination).suffix[1:].lower()

    @property
    def template(self) -> Template:
        return Template(self.destination)

    @property
    def named_columns(self) -> tuple[str, ...]:
        return self.template.columns

    def _storage(self, root: Path) -> Storage:
        template = self.template
        return Bucket(template, self.options) if template.on_s3 else Disk(template, root)

    def _finder(self, publisher: Publisher) -> Finder:
        return publisher.once((self.destination, self.options), lambda: Finder(self._storage(publisher.root)))

    def label(self, root: Path, batch: str) -> str:
        storage = self._storage(root)
        return storage.label(storage.template.fill(batch))

    def check(self, schema: pl.Schema, *, from_url: bool) -> None:
        if not set(schema) - {LINE, PART}:
            raise ValueError("no column is left to write.")
        self.template.check(schema)

    def recall(self, batch: str, paths: Sequence[str], publisher: Publisher) -> None:
        """Tell it the paths at which the ledger says the batch was written. An empty one stands for no file."""
        self._finder(publisher).recalled[batch] = paths

    def holding(self, pipeline: str, batch: str, publisher: Publisher) -> Holding | None:
        finder = self._finder(publisher)
        there = [(file, stamp) for file, stamp in finder.candidates(pipeline, batch) if stamp]
        if not there:
            return Holding(None) if "" in finder.recalled.get(batch, ())[-1:] else None
        *earlier, (file, stamp) = there
        return Holding(stamp.receipt, file=file, leftovers=tuple(file for file, _ in earlier))

    def receipts(self, publisher: Publisher, besides: str = "", **wanted: str) -> list[Receipt]:
        everyone = self._finder(publisher).receipts()
        found = (one for one in everyone if one.pipeline != besides and wanted.items() <= vars(one).items())
        return sorted(found, key=lambda receipt: receipt.arrived)

    def stage(self, receipt: Receipt, payload: Payload, publisher: Publisher) -> Written:
        """Write the batch's file and stage its commit, followed by the removal of those that it had at other paths."""
        finder, staged = self._finder(publisher), publisher.scratch / f"{uuid.uuid4().hex}.{self.kind}"
        storage, found = finder.storage, Values(self.template)
        try:
            with failing(self.label(publisher.root, receipt.batch), pl.exceptions.PolarsError):
                rows = self.write(self._to_write(payload, receipt.batch, found), staged)
        except BaseException:
            staged.unlink(missing_ok=True)
            raise
        values = found.spelled(receipt.batch)
        new = OutputFile(storage, storage.template.fill(receipt.batch, values or ()))
        earlier = finder.candidates(receipt.pipeline, receipt.batch) if storage.template.columns else []
        if values is not None or publisher.dry_run:  # A dry run of no rows still tries the folder.
            generation = max((stamp.generation + 1 for _, stamp in earlier if stamp), default=0)
            with failing(new.label):
                publisher.add(storage.replacing(new.path, staged, Stamp(receipt, values or (), generation)))
        _remove([(file, stamp) for file, stamp in earlier if file != new], publisher)
        return Written(new.label, rows, file=None if values is None else new)

    def _to_write(self, payload: Payload, batch: str, values: Values) -> Payload:
        def shaped(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            for frame in shielded(frames):
                yield _with_lineage(frame, batch) if self.lineage else _without_places(frame)

        rows = shaped(values.watching(payload.rows))
        if payload.sections is None:
            return replace(payload, rows=rows)
        if self.template.columns:  # A document does not hold the rows themselves, but they give it its path.
            deque(rows, maxlen=0)
        return replace(payload, rows=rows, sections={name: shaped(each) for name, each in payload.sections.items()})

    def withdraw(self, receipt: Receipt, publisher: Publisher) -> Written:
        _remove(self._finder(publisher).candidates(receipt.pipeline, receipt.batch), publisher)
        return Written(self.label(publisher.root, receipt.batch), 0)


def _remove(candidates: Iterable[tuple[OutputFile, Stamp | None]], publisher: Publisher) -> None:
    """Stage the removal of these files. Where no file is, a killed run may have left part of one."""
    for file, stamp in candidates:
        file.remove(publisher, keep_file=stamp is None)


def _without_places(frame: pl.DataFrame) -> pl.DataFrame:
    """Without `_line`, `_part` is a column like any other, as after an `aggregate` by it."""
    return frame.drop(LINE, PART, strict=False) if LINE in frame.schema else frame


def _with_lineage(frame: pl.DataFrame, batch: str) -> pl.DataFrame:
    """A row that is no one record of the file, as after `aggregate`, has a null for its line."""
    line = (pl.col(LINE) if LINE in frame.schema else pl.lit(None)).cast(pl.Int64).alias(LINE)
    added = [pl.lit(batch).alias(BATCH), *([pl.col(PART)] if PART in frame.schema else []), line]
    return frame.select(pl.exclude(BATCH, PART, LINE), *added)
