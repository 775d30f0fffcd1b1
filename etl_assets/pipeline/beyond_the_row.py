"""Works out where `references` and `unique: table` look, and refuses them where they can have no meaning."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl
from pydantic import BaseModel

from etl_assets.columns.column import Column
from etl_assets.core.dtypes import JSON, type_name
from etl_assets.core.errors import PipelineError
from etl_assets.core.names import PLACE, fold, unknown
from etl_assets.pipeline.sections import Load
from etl_assets.steps.base import Step
from etl_assets.steps.columns import Rename
from etl_assets.steps.shape import Shape


def refuse_elsewhere(place: str, part: object) -> None:
    """Refuse `references` and `unique: table` in the columns of a step, an input or a control row."""
    for column in _columns_in(part):
        if column.references or column.unique == "table":
            key = "references" if column.references else "unique: table"
            raise PipelineError(f'{place}: "{key}" is only for the columns under validate.')


def _columns_in(part: object) -> Iterator[Column]:
    if isinstance(part, Column):
        yield part
    elif isinstance(part, BaseModel | Mapping | list | tuple):
        for inner in part if isinstance(part, list | tuple) else dict(part).values():
            yield from _columns_in(inner)


def referenced(name: str, column: Column, dtypes: Mapping[str, pl.DataType]) -> str:
    """Which of an input's columns is meant. Raises PipelineError if none is, or if the two cannot be compared."""
    place, wanted = f"validate.columns.{name}.references", column.referenced[1]
    found = wanted if wanted in dtypes else next((each for each in dtypes if fold(each) == fold(wanted)), None)
    if found is None:
        raise PipelineError(f"{place}: {unknown('column', wanted, [each for each in dtypes if each not in PLACE])}")
    ours, theirs = column.dtype, dtypes[found]
    is_code = ours == pl.String and theirs in (pl.Int64, pl.Decimal(38, 0))  # Only these have one spelling.
    if not (is_code or theirs in (ours, pl.String, JSON, pl.Null) or (ours.is_numeric() and theirs.is_numeric())):
        raise PipelineError(
            f"{place}: this column is {column.type} and {column.references} is {type_name(theirs)}, so they cannot "
            'be compared. Give them one type, here or under the "columns" of the input.'
        )
    return found


def unique_in_tables(
    columns: Mapping[str, Column], steps: Sequence[Step], loads: Sequence[Load], shapes: Sequence[Shape]
) -> list[list[str]]:
    """For each destination, the columns that `unique: table` is checked in, by the names that they have there."""
    found: list[list[str]] = [[] for _ in loads]
    for name in [name for name, column in columns.items() if column.unique == "table"]:
        reasons = []
        for number, (load, shape, names) in enumerate(zip(loads, shapes, found, strict=True), 1):
            there = _renamed(name, (*steps, *load.preprocess))
            if there is None or not (there in shape.dtypes or shape.open_ended):
                reasons.append(f"load[{number}] does not get the column")
            elif reason := load.target.cannot_repeat(there):
                reasons.append(f"load[{number}] {reason}")
            else:
                names.append(there)
        if len(reasons) == len(loads):
            raise PipelineError(
                f'validate.columns.{name}: "unique: table" has nothing to check, since {", and ".join(reasons)}. '
                'For one batch at a time, write "unique: true".'
            )
    return found


def _renamed(name: str, steps: Iterable[Step]) -> str | None:
    """A column's name after the steps. None if it is dropped and another takes its name."""
    for step in steps:
        if isinstance(step, Rename) and name in step.names:
            name = step.names[name]
        elif name in step.creates and name not in step.creates[name]:
            return None
    return name
