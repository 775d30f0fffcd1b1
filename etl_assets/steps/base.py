"""What a step is, and what it is given."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from etl_assets.columns.column import Column, Spelling
from etl_assets.columns.expression import Scope
from etl_assets.core.counts import Counts
from etl_assets.core.dtypes import as_text
from etl_assets.core.errors import Failed, PipelineError
from etl_assets.core.model import Model, OneOrMore
from etl_assets.core.names import unknown
from etl_assets.core.places import Places, place_in_words
from etl_assets.core.problems import Text, problems
from etl_assets.core.registry import Registry
from etl_assets.core.secrets import redact
from etl_assets.formats.contract import Layout

Frames = Iterable[pl.DataFrame]
"""A batch's rows in order: at least one frame, all of one schema. Outside a preprocess they have their place."""


@dataclass
class Tally:
    """The counts of one stage, which its steps add to."""

    counts: Counts = field(default_factory=Counts)
    notes: Counter[str] = field(default_factory=Counter)
    """Numbers worth showing that change no count, such as lookup misses."""
    incomplete: int = 0
    """Rows that go on without the answer of a remote call."""


def _no_input(name: str) -> pl.DataFrame:
    raise PipelineError(unknown("input", name, ()))


def _no_references(name: str, rows: pl.DataFrame) -> pl.Series:
    raise PipelineError(f'"{name}" has "references", which needs the inputs of a whole pipeline.')


@dataclass(frozen=True)
class Context:
    """The run that a step is part of."""

    batch: str = ""
    now: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))
    spelling: Spelling = field(default_factory=Spelling)
    input: Callable[[str], pl.DataFrame] = _no_input
    scratch: Path | None = None
    """Where to spool."""
    memo: Path | None = None
    """A folder, not yet made, for caching remote answers. It outlasts the run while the delivery is incomplete."""
    dry_run: bool = False
    hide_values: bool = False
    """Some column is sensitive, so no foreign text that might quote a value may be shown."""
    report: Callable[[pl.DataFrame], None] | None = None
    """Takes problems. Without it, as in the preprocess of an input or an edge, nothing can be rejected."""
    in_preprocess: bool = False
    """The rows are shaped for one reader, and need not keep their lines."""
    rejected_with: Callable[[str], Places] = lambda _: Places()
    """The records rejected so far that had a value in this column, or may have."""
    not_in_input: Callable[[str, pl.DataFrame], pl.Series] = _no_references
    """For a column with `references`, whether each row has a value that the input lacks."""
    tally: Tally = field(default_factory=Tally)

    @property
    def scope(self) -> Scope:
        return Scope(self.batch, self.now, self.spelling)

    def count(self, **counts: int) -> None:
        self.tally.counts += Counts(**counts)

    def set_aside(self, found: pl.DataFrame, rows: int) -> None:
        """Count `rows` rows as rejected, for the problems in `found`."""
        if not rows:
            return
        if self.report is None:
            first = found.row(0, named=True)
            place = f" on {place_in_words(first)}" if first["line"] else ""
            raise Failed(
                f"A preprocess cannot reject, and failed{place} ({first['column'] or 'row'}, {first['rule']})."
            )
        self.count(rejected=rows)
        self.report(found)

    def reject(
        self, frame: pl.DataFrame, bad: pl.Series, rule: Text, message: Text, column: str | None = None
    ) -> pl.DataFrame:
        """Reject the rows where `bad` is true, and return the others. A Series of messages has one per bad row."""
        if not bad.any():
            return frame
        rows = frame.filter(bad)
        value = as_text(pl.lit(rows[column]), rows.schema[column]) if column and column in rows.schema else None
        self.set_aside(problems(rows, rule, message, column=column, value=value), rows.height)
        return frame.filter(~bad.fill_null(False))

    def describe(self, error: BaseException) -> str:
        """An exception from a user's code, in words that are safe for the rejects."""
        name = type(error).__name__
        return name if self.hide_values or not str(error) else redact(f"{name}: {error}")[:500]

    def failure(self, code: str, error: BaseException, where: str = "") -> Failed:
        """The failure of a batch for an exception from the user's `code`."""
        return Failed(f"{code} raised {self.describe(error)}{where}", brief=f"{code} raised {type(error).__name__}.")


class Step(Model):
    """One operation on rows. Override `apply` if it works row by row, and `stream` if it needs more."""

    drops: ClassVar[bool] = False
    """Rows that it neither passes on nor rejects are filtered. In any other step, they are a fault."""
    only_in_preprocess: ClassVar[bool] = False

    @property
    def reads(self) -> Iterable[str]:
        """The columns that must exist."""
        return ()

    @property
    def must_match(self) -> Iterable[str]:
        """The columns whose values other data must have, or else the row is a reject."""
        return ()

    @property
    def creates(self) -> Mapping[str, Iterable[str]]:
        """The columns that must not exist yet, each with those that it is made from."""
        return {}

    @property
    def changes(self) -> Mapping[str, Iterable[str]]:
        """Existing columns that take in the values of others."""
        return {}

    def writes(self, columns: Iterable[str]) -> Mapping[str, Iterable[str]]:
        """`creates` and `changes` together. Override it if they depend on the `columns` that reach the step."""
        return {**self.creates, **self.changes}

    @property
    def reads_others_as(self) -> Column | None:
        """The column as which it converts the file's undeclared columns, if it does."""
        return None

    @property
    def inputs(self) -> Iterable[str]:
        """The pipeline's named inputs that it uses."""
        return ()

    @property
    def sensitive(self) -> Iterable[str]:
        """The columns that it declares sensitive."""
        return ()

    @property
    def external(self) -> bool:
        """It runs a user's code or makes a remote call.

        Such a step waits for the gate, is never tried on an empty frame, and has its stage's rows stored.
        """
        return False

    @property
    def opaque(self) -> bool:
        """Its columns are known only once it has run."""
        return False

    @property
    def name(self) -> str:
        """Its key in a pipeline file. A class that is not registered has none, and goes by its own name."""
        return STEPS.name_of(type(self)) or type(self).__name__

    def apply(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        raise NotImplementedError

    def stream(self, frames: Frames, context: Context) -> Iterator[pl.DataFrame]:
        for frame in frames:
            yield self.apply(frame, context)


def layout_for(steps: Iterable[Step], layout: Layout) -> Layout:
    """The layout to read a file with, so that its undeclared columns suit the first step that converts them."""
    named: set[str] = set()
    for step in steps:
        named.update(step.reads)
        if column := step.reads_others_as:
            return replace(layout, others_as=column, not_unpivoted=frozenset(named))
    return layout


class OnColumns(Step):
    """A step whose short form is a column, or a list of them."""

    columns: OneOrMore[str]
    """The columns that the step applies to."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        return declared if isinstance(declared, dict) else {"columns": declared}

    @property
    def reads(self) -> Iterable[str]:
        return self.columns


STEPS: Registry[Step] = Registry(
    "step",
    Step,
    "etl_assets.steps",
    {
        "lower": "values:Lower",
        "upper": "values:Upper",
        "round": "values:Round",
        "replace": "values:Replace",
        "derive": "expressions:Derive",
        "update": "expressions:Update",
        "filter": "expressions:Filter",
        "rename": "columns:Rename",
        "select": "columns:Select",
        "drop": "columns:Drop",
        "timestamp": "columns:Timestamp",
        "dedupe": "whole_batch:Dedupe",
        "sort": "whole_batch:Sort",
        "fill_down": "whole_batch:FillDown",
        "aggregate": "whole_batch:Aggregate",
        "explode": "explode:Explode",
        "unpivot": "unpivot:Unpivot",
        "lookup": "lookup:Lookup",
        "python": "python:Python",
        "node": "node:NodeStep",
        "http": "http:Http",
    },
)
