"""Follows the columns through a list of steps before any data is read."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import LINE, PART, PLACE
from etl_assets.steps.base import Context, Step, Tally
from etl_assets.steps.loop import apply_steps, check_columns

_OTHERS = "\0others"
"""A stand-in for the columns that only the data will tell. A step keeps or drops it like any column."""


@dataclass(frozen=True)
class Shape:
    """The columns at one point of a pipeline: their types, and which columns their values came from."""

    dtypes: Mapping[str, pl.DataType]
    """Null stands for a type that only the data will tell."""
    origins: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each name that a column has had so far, the columns whose values may be in it, itself included."""
    stray: frozenset[str] = frozenset()
    """Declared columns that a user's function may have copied anywhere."""

    @classmethod
    def of(cls, dtypes: Mapping[str, pl.DataType], *, open_ended: bool, parts: bool) -> "Shape":
        others = {_OTHERS: pl.Null()} if open_ended else {}
        part = {PART: pl.String()} if parts else {}
        return cls({**part, LINE: pl.Int64(), **dtypes, **others}, {name: frozenset([name]) for name in dtypes})

    @property
    def open_ended(self) -> bool:
        """Whether the data may have more columns than the declaration tells."""
        return _OTHERS in self.dtypes

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: dtype for name, dtype in self.dtypes.items() if name not in (_OTHERS, *PLACE)})

    @property
    def place(self) -> dict[str, pl.DataType]:
        """The columns beside `schema` that lead a row to its record."""
        return {name: dtype for name, dtype in self.dtypes.items() if name in PLACE}

    def sources(self, names: Iterable[str]) -> frozenset[str]:
        """The columns whose values may be in any of these."""
        return self.stray.union(*(self.origins.get(name, ()) for name in names))

    def through(self, steps: Sequence[Step], where: str, context: Context, readable: Container[str]) -> "Shape":
        """The shape after the steps.

        Raises PipelineError, naming the step, where one does not fit. Only the `readable` inputs are read.
        """
        shape = self
        for number, step in enumerate(steps, 1):
            try:
                triable = not step.external and all(name in readable for name in step.inputs)
                shape = shape._after(step, context, triable=triable)
            except PipelineError as error:
                reason = str(error).removeprefix(f"{step.name}: ")
                raise PipelineError(f"{where}, step {number} ({step.name}): {reason}") from None
        return shape

    def _after(self, step: Step, context: Context, *, triable: bool) -> "Shape":
        before = dict.fromkeys(step.reads if self.open_ended else (), pl.Null()) | dict(self.dtypes)
        check_columns(step, list(before))
        written = step.writes(before)
        origins = dict(self.origins) | {
            name: self.sources([name, *made_of]) | {name} for name, made_of in written.items()
        }
        if step.opaque:
            return Shape({**self.place, LINE: pl.Int64(), _OTHERS: pl.Null()}, origins, self.sources(self.dtypes))
        guessed = before | dict.fromkeys(written, pl.Null())
        return Shape((_try(step, before, context) if triable else None) or guessed, origins, self.stray)


def _try(step: Step, dtypes: dict[str, pl.DataType], context: Context) -> dict[str, pl.DataType] | None:
    """Run the step on no rows. Where a type is not known yet, a failure proves nothing."""
    trial = replace(context, report=lambda _: None, tally=Tally())
    unsure = {name for name in step.reads if dtypes[name] == pl.Null}
    try:
        (result, *_) = apply_steps([step], [pl.Schema(dtypes).to_frame()], trial)
    except PipelineError:
        if unsure:
            return None
        raise
    written = {**step.creates, **step.changes}
    unknown = {name for name, dtype in dtypes.items() if dtype == pl.Null} | (written.keys() if unsure else set())
    return {name: pl.Null() if name in unknown else dtype for name, dtype in result.schema.items()}
