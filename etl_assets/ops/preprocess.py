"""Applies an edge's preprocess and select to a frame on its way from one node to the next."""

import enum
import os
from collections.abc import Sequence
from typing import Any

from etl_assets.core.errors import PipelineError, as_pipeline_error
from etl_assets.core.frames import FrameKind
from etl_assets.core.names import unknown
from etl_assets.core.references import resolve
from etl_assets.ops.conversion import converted, isolated, through_step
from etl_assets.ops.declared import declaring
from etl_assets.steps.base import Step
from etl_assets.steps.catalogue import parse_step
from etl_assets.steps.python import Python

DEFAULT_VARIABLE = "ETL_DEFAULT_PREPROCESS"


class PreprocessMode(enum.Enum):
    """Turns a preprocess off. A DISABLE at any level wins, and ACTIVE does not turn a disabled one back on."""

    ACTIVE = "ACTIVE"
    DISABLE = "DISABLE"


def preprocessed(value: Any, kind: FrameKind, steps: Sequence[Step], columns: tuple[str, ...] | None) -> Any:
    """A frame of that kind, after the steps and with those columns. `value` itself stays as it is."""
    frame = converted(isolated(value), kind)
    for step in steps:
        frame = converted(through_step(step, frame), kind)
    return frame if columns is None else _selected(frame, columns)


def _selected(frame: Any, columns: tuple[str, ...]) -> Any:
    for name in columns:
        if name not in frame.columns:
            raise PipelineError(f"select: {unknown('column', str(name), map(str, frame.columns))}")
    return frame[list(columns)]


def as_step(declared: Any) -> Step:
    if not (callable(declared) or isinstance(declared, Step | dict)):
        kind = type(declared).__name__
        raise PipelineError(
            f'A {kind} is not callable. Give a function of a frame, or a step such as {{"lower": "a"}}.'
        )
    with declaring(", ".join(map(str, declared)) if isinstance(declared, dict) else "preprocess"):
        return parse_step(declared)


def default_step() -> Step | None:
    """The preprocess of every edge that declares none."""
    if not (reference := os.environ.get(DEFAULT_VARIABLE, "").strip()):
        return None
    with as_pipeline_error(DEFAULT_VARIABLE):
        return as_step(resolve(reference))


def step_label(step: Step) -> str:
    if isinstance(step, Python):
        return getattr(step.function, "__name__", step.name)
    return f"{step.name}({', '.join(dict.fromkeys(step.reads))})"
