"""Converts a user's own frames between pandas, Polars and the built-in steps, and changes as little as it can."""

import copy
from typing import Any

import polars as pl

from etl_assets.core.dtypes import JSON, widened
from etl_assets.core.frames import FrameKind, annotated_kind, for_users, from_pandas, from_users, kind_of, to_pandas
from etl_assets.steps.base import Context, Step
from etl_assets.steps.loop import apply_steps
from etl_assets.steps.python import Python


def isolated(value: Any) -> Any:
    """A copy of a frame, so that changing it in place does not change `value`. Anything else is returned as it is."""
    if isinstance(value, pl.DataFrame):
        return value.clone()
    if kind_of(value) != "pandas":
        return value
    frame = value.copy()
    for at, (_, column) in enumerate(value.items()):
        if column.dtype == object and not {list, dict, set}.isdisjoint(map(type, column)):
            frame.isetitem(at, column.map(copy.deepcopy))
    return frame


def converted(frame: Any, kind: FrameKind) -> Any:
    """The frame as a pandas or a Polars one."""
    if kind_of(frame) == kind:
        return frame
    if kind == "polars":
        return for_users(from_pandas(frame), kind)
    # In a user's Polars frame, bytes are bytes and not JSON.
    binary = {series.name: series.to_list() for series in frame.select(pl.col(pl.Binary))}
    return to_pandas(frame.with_columns(pl.col(pl.Binary).is_null())).assign(**binary)


class _OnUsersFrame(Step):
    """Calls a function of a frame on the user's frame itself, so that pandas keeps its index and types."""

    drops = True
    step: Python

    @property
    def name(self) -> str:
        return self.step.name

    def apply(self, frame: Any, context: Context) -> Any:
        kind = self.step.frame or annotated_kind(self.step.function)
        result = self.step.call(converted(frame, kind) if kind else frame, context)
        context.count(added=max(0, len(result) - len(frame)))
        return result


def through_step(step: Step, frame: Any) -> Any:
    """Apply one step to a user's frame, by the same loop that a pipeline's steps go through."""
    context = Context(in_preprocess=True)
    if isinstance(step, Python) and not step.column:
        (result,) = apply_steps([_OnUsersFrame(step=step)], [frame], context)
        return result
    return _in_pipeline_types(step, frame, context)


def _in_pipeline_types(step: Step, frame: Any, context: Context) -> Any:
    """The step sees the columns that it reads in a pipeline's types, and the result is the same kind of frame."""
    given = frame if isinstance(frame, pl.DataFrame) else from_pandas(frame)
    read = pl.DataFrame([series for series in given if series.name in step.reads])
    result = pl.concat(apply_steps([step], [given.with_columns(from_users(read))], context))
    result = result.with_columns(
        result[name].cast(dtype, strict=False)
        for name, dtype in read.schema.items()
        if isinstance(dtype, pl.Datetime) and result.schema.get(name) == widened(dtype)
    )
    if kind_of(frame) == "pandas":
        return to_pandas(result)
    made = [series for series in result if series.dtype == JSON != given.schema.get(series.name)]
    return result.with_columns(series.cast(pl.String) for series in made)
