"""A pipeline's named inputs. Each is copied, hashed and read at most once in a run."""

import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import polars as pl

from etl_assets.columns.checks import Checks
from etl_assets.core.errors import Failed, Held, PipelineError
from etl_assets.core.names import natural_key
from etl_assets.core.one_schema import with_one_schema
from etl_assets.core.places import place_in_words
from etl_assets.engine.stages.extract import KeptFile, extract
from etl_assets.engine.stages.validate import valid_rows
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.fingerprint import fingerprint
from etl_assets.steps.base import Context, layout_for
from etl_assets.steps.loop import apply_steps
from etl_assets.store.batch import hash_of


class Inputs:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._files: dict[str, list[KeptFile]] = {}
        self._tables: dict[str, pl.DataFrame] = {}
        self._untried = bool(pipeline.inputs)
        self.statistics: dict[str, dict[str, int]] = {}

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="etl-inputs-")

    def close(self) -> None:
        if self._files:
            self._folder.cleanup()

    def try_out(self) -> None:
        """Refuse a local input that does not fit its steps, before a batch is read."""
        if self._untried:
            self._pipeline.plan.follow(self.table)
            self._untried = False

    def hash(self, name: str) -> str:
        return fingerprint([(file.name, hash_of(file.path)) for file in self._kept(name)])

    def fetched(self, names: Iterable[str]) -> dict[str, str]:
        """The hashes of those that are remote and have been read."""
        return {name: self.hash(name) for name in names if name in self._files and self._is_remote(name)}

    def _is_remote(self, name: str) -> bool:
        return self._pipeline.inputs[name].location.remote

    def table(self, name: str) -> pl.DataFrame:
        """An input has no gate: a record that cannot be read is refused, never left out."""
        if name not in self._tables:
            try:
                self._tables[name] = self._read(name)
            except Held as error:
                kind = Failed if self._is_remote(name) else PipelineError
                raise kind(str(error), brief=error.brief).prefixed(f"inputs.{name}: ") from None
        return self._tables[name]

    def _kept(self, name: str) -> list[KeptFile]:
        if name not in self._files:
            declared = self._pipeline.inputs[name]
            offers = sorted(declared.open(self._pipeline.root).offers(), key=lambda offer: natural_key(offer.name))
            if not offers:
                raise PipelineError(
                    f"inputs.{name}: no file matches its source. Paths start from {self._pipeline.root}."
                )
            paths = [Path(self._folder.name, f"{len(self._files)}-{at}") for at in range(len(offers))]
            layout = layout_for(declared.preprocess, declared.layout)
            self._files[name] = [
                KeptFile(path, offer.save(path), declared, layout, self._pipeline.root)
                for offer, path in zip(offers, paths, strict=True)
            ]
        return self._files[name]

    def _read(self, name: str) -> pl.DataFrame:
        declared, files = self._pipeline.inputs[name], self._kept(name)
        checks, read = Checks(declared.columns, declared.spelling), 0
        frames: list[pl.DataFrame] = []
        for file in files:
            context = Context(spelling=declared.spelling, report=lambda found, file=file: _refuse(file, found))  # type: ignore[misc]
            frames += valid_rows(extract(file.chunks(), context), declared.layout, checks, {}, context)
            read += context.tally.counts.read
        context = Context(
            spelling=declared.spelling, hide_values=bool(self._pipeline.plan.sensitive), in_preprocess=True
        )
        table = pl.concat(apply_steps(declared.preprocess, with_one_schema(frames, None), context), rechunk=True)
        self.statistics[name] = {"files": len(files), "read": read, "rows": table.height}
        return table


def _refuse(file: KeptFile, found: pl.DataFrame) -> None:
    first = found.row(0, named=True)
    column = f", {first['column']}" if first["column"] else ""
    raise Held(f"{file.name}, {place_in_words(first)}{column}: {first['message']}")
