"""What happens to a frame on its way from one node to the next."""

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.frames import FrameKind, annotated_kind, kind_of
from etl_assets.core.model import listed
from etl_assets.core.names import unknown
from etl_assets.ops.conversion import converted, isolated, through_step
from etl_assets.ops.declared import declaring
from etl_assets.steps.base import Context, Step
from etl_assets.steps.catalogue import parse_step
from etl_assets.steps.python import Python
from etl_assets.steps.references import resolve

if TYPE_CHECKING:
    from etl_assets.ops.graph import FrameNode

DEFAULT_VARIABLE = "ETL_DEFAULT_PREPROCESS"


class PreprocessMode(enum.Enum):
    """Any DISABLE wins. ACTIVE forces nothing on."""

    ACTIVE = "ACTIVE"
    DISABLE = "DISABLE"


@dataclass(frozen=True, eq=False)
class Edge:
    """Each method returns a new edge. In whatever order they are called, preprocess comes before select."""

    upstream: "FrameNode"
    output: str | None = None
    steps: tuple[Step, ...] = ()
    disabled: bool = False
    columns: tuple[str, ...] | None = None
    renamed: str | None = None

    def preprocess(self, *steps: Any) -> "Edge":
        """Add functions of a frame, or built-in steps as a pipeline file writes them. Or give a PreprocessMode."""
        if not steps:
            raise PipelineError(
                f'The preprocess of "{self.name}" is empty. Give a function, or PreprocessMode.DISABLE.'
            )
        added = (as_step(step) for step in steps if not isinstance(step, PreprocessMode))
        disabled = self.disabled or any(step is PreprocessMode.DISABLE for step in steps)
        return replace(self, steps=(*self.steps, *added), disabled=disabled)

    def select(self, *columns: str | Sequence[str]) -> "Edge":
        names = tuple(name for each in columns for name in listed(each))
        if not names or len(set(names)) < len(names):
            raise PipelineError(f'The select of "{self.name}" needs at least one column, and each only once.')
        return replace(self, columns=names)

    def alias(self, name: str) -> "Edge":
        return replace(self, renamed=name)

    @property
    def name(self) -> str:
        """The parameter that receives the frame."""
        return self.renamed or self.output or self.upstream.name

    @property
    def source(self) -> "tuple[FrameNode, str | None]":
        return self.upstream, self.output

    def active_steps(self, default: Step | None) -> tuple[Step, ...]:
        """What runs unless the run itself disables it."""
        return () if self.disabled else self.steps or ((default,) if default else ())

    def carry(self, value: Any, kind: FrameKind | None, steps: Sequence[Step]) -> Any:
        """What the receiver gets for `value`. Something that is no frame passes as it is, if nothing needs a frame."""
        if isinstance(value, pl.LazyFrame) and (kind or steps or self.columns):
            value = value.collect()
        if (own := kind_of(value)) is None:
            if kind or self.columns or (steps and self.steps):
                raise PipelineError(f"{self.upstream.name} gave a {type(value).__name__}, where a frame is needed.")
            return value
        kind = kind or own
        frame = converted(isolated(value), kind)
        for step in steps:
            frame = converted(_applied(step, frame, kind), kind)
        return frame if self.columns is None else _selected(frame, self.columns)


def _applied(step: Step, frame: Any, kind: FrameKind) -> Any:
    """A function of a frame is called on the frame itself, so pandas keeps its index and types."""
    if isinstance(step, Python) and not step.column:
        return step.call(converted(frame, step.frame or annotated_kind(step.function) or kind), Context())
    return through_step(step, frame, Context(in_preprocess=True))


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
    try:
        return as_step(resolve(reference))
    except (ValueError, PipelineError) as error:
        raise PipelineError(f"{DEFAULT_VARIABLE}: {error}") from None


def step_label(step: Step) -> str:
    if isinstance(step, Python):
        return getattr(step.function, "__name__", step.name)
    return f"{step.name}({', '.join(dict.fromkeys(step.reads))})"
