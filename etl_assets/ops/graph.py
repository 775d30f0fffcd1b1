"""Frame nodes: functions of frames, with edges between them."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.frames import FrameKind, annotated_kind, kind_of
from etl_assets.core.model import listed
from etl_assets.core.names import unknown
from etl_assets.ops.preprocess import PreprocessMode, as_step, default_step, preprocessed
from etl_assets.pipeline.declaration import STAGES
from etl_assets.steps.base import Step

Source = tuple["FrameNode", str | None]
"""A node and, if it has named outputs, one of them."""


@dataclass(frozen=True, eq=False)
class Edge:
    """A dependency of one node on another, with what is done to the frame on its way.

    Each method returns a new edge. In whatever order they are called, preprocess comes before select.
    """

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
    def source(self) -> Source:
        return self.upstream, self.output

    def active_steps(self, default: Step | None) -> tuple[Step, ...]:
        """The steps to apply, unless the run disables them: the edge's own, or else the default."""
        return () if self.disabled else self.steps or ((default,) if default else ())

    def carry(self, value: Any, kind: FrameKind | None, steps: Sequence[Step]) -> Any:
        """What the receiver gets for `value`. Something that is no frame passes as it is, if nothing needs a frame."""
        if isinstance(value, pl.LazyFrame) and (kind or steps or self.columns):
            value = value.collect()
        if (own := kind_of(value)) is None:
            if kind or self.columns or (steps and self.steps):
                raise PipelineError(f"{self.upstream.name} gave a {type(value).__name__}, where a frame is needed.")
            return value
        return preprocessed(value, kind or own, steps, self.columns)


class FrameNode:
    """A function of frames, with the edges that feed it. `@node` makes one, and `func` is the bare function."""

    def __init__(
        self, func: Callable[..., Any], dependencies: Iterable["FrameNode | Edge"], outputs: Iterable[str], name: str
    ) -> None:
        self.func, self.name, self.outputs = func, name, tuple(outputs)
        self.edges = tuple(map(_as_edge, dependencies))
        self.__doc__ = inspect.getdoc(func)
        declared = inspect.signature(func).parameters
        named = {
            key: each for key, each in declared.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        }
        takes_any = any(each.kind is each.VAR_KEYWORD for each in declared.values())
        inputs = Counter(edge.name for edge in self.edges)
        for key, count in inputs.items():
            if count > 1:
                raise PipelineError(f'{name} has two inputs named "{key}". Give one of them an .alias().')
            if key not in named and not takes_any:
                raise PipelineError(f'{name} has no parameter "{key}". Add one, or give the edge an .alias().')
        self.parameters = {key: each for key, each in named.items() if key not in inputs}
        """The function's parameters that no edge feeds."""

    def __repr__(self) -> str:
        return self.name

    def output(self, name: str) -> Edge:
        if name not in self.outputs:
            raise PipelineError(f"{self}: {unknown('output', name, self.outputs)}")
        return Edge(self, name)

    def preprocess(self, *steps: Any) -> Edge:
        return _as_edge(self).preprocess(*steps)

    def select(self, *columns: str | Sequence[str]) -> Edge:
        return _as_edge(self).select(*columns)

    def alias(self, name: str) -> Edge:
        return _as_edge(self).alias(name)

    def run(
        self,
        *,
        inputs: Mapping[Any, Any] | None = None,
        preprocess: "PreprocessMode | Mapping[FrameNode, Any]" = PreprocessMode.ACTIVE,
        parameters: "Mapping[FrameNode, Mapping[str, Any]] | None" = None,
    ) -> Any:
        """Compute this node and the ancestors that it needs, each once. Named outputs come back as a dict."""
        graph = lineage([self])
        off, default = _disabled(preprocess, graph), default_step()
        given, values = _given(inputs or {}, graph), _parameters(parameters or {}, graph)
        order = [] if all(source in given for source in self.sources) else lineage([self], given)
        for each in order:
            each.check_parameters(values[each])
        results, uses = dict(given), Counter(edge.source for each in order for edge in each.edges)
        for each in order:
            steps = {edge: () if (each, edge) in off else edge.active_steps(default) for edge in each.edges}
            results = (
                results | each.compute({edge: results[edge.source] for edge in each.edges}, steps, values[each]) | given
            )
            uses.subtract(edge.source for edge in each.edges)
            results = {source: value for source, value in results.items() if uses[source] or source[0] is self}
        return {name: results[self, name] for name in self.outputs} if self.outputs else results[self, None]

    @property
    def sources(self) -> list[Source]:
        return [(self, name) for name in self.outputs or [None]]

    def check_parameters(self, values: Mapping[str, Any]) -> None:
        for key in values:
            if key not in self.parameters:
                raise PipelineError(f"{self}: {unknown('parameter', key, self.parameters)}")
        for key, parameter in self.parameters.items():
            if key not in values and parameter.default is parameter.empty:
                raise PipelineError(f'Nothing feeds "{key}" of {self}. Add a dependency of that name, or a parameter.')

    def compute(
        self, upstream: Mapping[Edge, Any], steps: Mapping[Edge, Sequence[Step]], parameters: Mapping[str, Any]
    ) -> dict[Source, Any]:
        """Call the function on the upstream values, each after its edge's steps."""
        frames = {}
        for edge in self.edges:
            try:
                frames[edge.name] = edge.carry(upstream[edge], annotated_kind(self.func, edge.name), steps[edge])
            except PipelineError as error:
                raise PipelineError(f'On the edge "{edge.name}" from {edge.upstream} to {self}: {error}') from None
        return self.by_output(self.func(**frames, **parameters))

    def by_output(self, result: Any) -> dict[Source, Any]:
        """Split the function's result into its named outputs."""
        if not self.outputs:
            return {(self, None): result}
        if isinstance(result, Mapping) and set(result) == set(self.outputs):
            return {(self, name): result[name] for name in self.outputs}
        if isinstance(result, tuple) and len(result) == len(self.outputs):
            return dict(zip(self.sources, result, strict=True))
        raise PipelineError(f"{self} must give {', '.join(self.outputs)}: as a tuple in that order, or as a dict.")


def node(
    *, dependencies: Iterable[FrameNode | Edge] = (), outputs: Iterable[str] = (), name: str | None = None
) -> Callable[[Callable[..., Any]], FrameNode]:
    """Make a function a frame node. Each dependency reaches it as the parameter of that name."""
    return lambda func: FrameNode(func, dependencies, outputs, name or func.__name__)


class Stage(FrameNode):
    """A pipeline's stage as a dependency. Dagster loads it; `run` needs it among its `inputs`."""

    def __init__(self, pipeline: str, stage: str) -> None:
        if stage not in STAGES:
            raise PipelineError(unknown("stage", stage, STAGES))

        def absent() -> None:
            raise PipelineError(f"{pipeline}/{stage} is read only in Dagster. Give its rows to run() in inputs.")

        self.key = [*pipeline.split("/"), stage]  # Any key_prefix comes first.
        super().__init__(absent, (), (), "_".join(self.key[-2:]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.name)


def lineage(targets: Iterable[FrameNode], given: Collection[Source] = ()) -> list[FrameNode]:
    """The targets and the ancestors that they need, upstream first."""
    needs: dict[FrameNode, list[FrameNode]] = {}
    waiting = list(targets)
    while waiting:
        if (each := waiting.pop()) not in needs:
            needs[each] = [edge.upstream for edge in each.edges if edge.source not in given]
            waiting += reversed(needs[each])
    return list(TopologicalSorter(needs).static_order())


def _as_edge(dependency: object) -> Edge:
    if isinstance(dependency, Edge):
        return dependency
    if not isinstance(dependency, FrameNode):
        raise PipelineError(f"A dependency is a @node or an edge from one, not a {type(dependency).__name__}.")
    if dependency.outputs:
        raise PipelineError(f'{dependency} has named outputs. Pick one, as in .output("{dependency.outputs[0]}").')
    return Edge(dependency)


def _member(key: object, graph: list[FrameNode], argument: str) -> FrameNode:
    if isinstance(key, FrameNode) and key in graph:
        return key
    raise PipelineError(f"{argument} names {key!r}, which is no node of this graph: {', '.join(map(str, graph))}.")


def _given(inputs: Mapping[Any, Any], graph: list[FrameNode]) -> dict[Source, Any]:
    given: dict[Source, Any] = {}
    for key, value in inputs.items():
        upstream = _member(key.upstream if isinstance(key, Edge) else key, graph, "inputs")
        given |= {key.source: value} if isinstance(key, Edge) else upstream.by_output(value)
    return given


def _parameters(
    parameters: Mapping[FrameNode, Mapping[str, Any]], graph: list[FrameNode]
) -> dict[FrameNode, Mapping[str, Any]]:
    return {each: {} for each in graph} | {_member(key, graph, "parameters"): own for key, own in parameters.items()}


def _disabled(preprocess: object, graph: list[FrameNode]) -> set[tuple[FrameNode, Edge]]:
    """The edges whose preprocess a run disables, each with its receiver, since one Edge may lead into several nodes."""
    off: set[tuple[FrameNode, Edge]] = set()
    for key, modes in (preprocess if isinstance(preprocess, Mapping) else dict.fromkeys(graph, preprocess)).items():
        receiver = _member(key, graph, "preprocess")
        if not isinstance(modes, Mapping):
            off.update((receiver, edge) for edge in receiver.edges if _disables(modes))
            continue
        for upstream, mode in modes.items():
            if not (edges := [edge for edge in receiver.edges if _names(upstream, edge)]):
                real = ", ".join(f'"{edge.name}" from {edge.upstream}' for edge in receiver.edges) or "none"
                raise PipelineError(f"preprocess names no edge from {upstream!r} to {receiver}. Its edges: {real}.")
            off.update((receiver, edge) for edge in edges if _disables(mode))
    return off


def _names(key: object, edge: Edge) -> bool:
    """Whether a key of `preprocess` means this edge. A node means all edges from it, and an alias means one."""
    if isinstance(key, Edge):
        return key.source == edge.source and key.renamed in (None, edge.name)
    return key in (edge.upstream, edge.name)


def _disables(mode: object) -> bool:
    if not isinstance(mode, PreprocessMode):
        raise PipelineError(f"preprocess takes PreprocessMode.DISABLE or PreprocessMode.ACTIVE, not {mode!r}.")
    return mode is PreprocessMode.DISABLE
