"""Frame nodes and flows as Dagster ops, jobs and assets. Dagster schedules them, and each op computes one node."""

import inspect
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dagster as dg
import polars as pl

from etl_assets.core.errors import PipelineError
from etl_assets.core.frames import annotated_kind, kind_of
from etl_assets.nodes.base import Flow
from etl_assets.nodes.tree import root_of, walk
from etl_assets.ops.graph import Edge, FrameNode, Source, Stage, lineage
from etl_assets.ops.preprocess import DEFAULT_VARIABLE, PreprocessMode, default_step, step_label
from etl_assets.steps.base import Step

_MODE = dg.Enum.from_python_enum(PreprocessMode)  # type: ignore[no-untyped-call]
_PARTITION_KEY = "partition_key"
_SWITCH = "preprocess"
_PLAIN = {kind.__name__: kind for kind in (int, float, str, bool)}


@dg.resource(config_schema={"mode": dg.Field(_MODE, default_value="ACTIVE")}, description="Preprocess on every edge.")
def _switch(context: dg.InitResourceContext) -> Any:
    return context.resource_config["mode"]


def as_op(source: FrameNode | Flow, *, name: str | None = None) -> dg.OpDefinition:
    """One op, to wire into a job of your own."""
    return _flow_op(source, name) if isinstance(source, Flow) else _node_op(source, name or source.name, set())


def as_job(
    *targets: FrameNode,
    name: str | None = None,
    partitions_def: dg.PartitionsDefinition | None = None,
    pipelines: dg.Definitions | None = None,
) -> dg.JobDefinition:
    """A job with an op for each target and each of their ancestors. `pipelines` has the stages that they read."""
    nodes, name = _distinctly_named(targets), name or f"{targets[-1].name}_job"

    @dg.job(name=name, resource_defs={_SWITCH: _switch}, partitions_def=partitions_def)
    def job() -> None:
        handles: dict[Source, Any] = {}
        for node in nodes:
            own = f"{name}__{node.name}"  # The names of op definitions must differ across jobs.
            op = _stage_op(node, own, nodes, pipelines) if isinstance(node, Stage) else _node_op(node, own, {_SWITCH})
            made = op.alias(node.name)(**{edge.name: handles[edge.source] for edge in node.edges})
            handles.update(zip(node.sources, made if len(node.sources) > 1 else [made], strict=True))

    return job


def as_assets(
    *targets: FrameNode, partitions_def: dg.PartitionsDefinition | None = None, group_name: str | None = None
) -> list[dg.AssetsDefinition]:
    """An asset for each target and each of their ancestors: `node`, or `node/output` for a named output."""
    nodes = [node for node in _distinctly_named(targets) if not isinstance(node, Stage)]
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # About an asset's own resources.
        return [_node_assets(node, partitions_def, group_name) for node in nodes]


def _distinctly_named(targets: tuple[FrameNode, ...]) -> list[FrameNode]:
    nodes = lineage(targets)
    for name, count in Counter(node.name for node in nodes if not isinstance(node, Stage)).items():
        if count > 1:
            raise PipelineError(
                f'Dagster needs distinct names, and two nodes are "{name}". Set one in @node(name=...).'
            )
    return nodes


def _flow_op(flow: Flow, name: str | None) -> dg.OpDefinition:
    nodes = list(walk(root_of(flow.head)))
    description = "\n".join(f"- `{node}` to `{child}`" for node in nodes for child in node._outputs)

    @dg.op(name=name or re.sub(r"\W", "_", nodes[0].name), description=description, ins={"after": dg.In(dg.Nothing)})
    def body() -> dg.Output[Any]:
        stats = flow.run(progress=False)
        shown = {
            key: f"{each.received:,} in, {each.emitted:,} out, {each.seconds:.2f} s" for key, each in stats.items()
        }
        return dg.Output(stats, metadata=shown)

    return body


def _stage_op(stage: Stage, name: str, nodes: list[FrameNode], pipelines: dg.Definitions | None) -> dg.OpDefinition:
    """An op that reads one batch of a pipeline's stage.

    As the input of a plain op, the asset would come with all its partitions, whatever the run's own is.
    """
    key = dg.AssetKey(stage.key)
    if pipelines is None or key not in pipelines.resolve_all_asset_keys():
        raise PipelineError(f"The job reads {key.to_user_string()}. Give as_job pipelines=build_definitions([...]).")
    config = {"batch": dg.Field(str, is_required=False, description="By default, the run's partition.")}

    @dg.op(name=name, description=f"Reads a batch of `{key.to_user_string()}`.", config_schema=config)
    def body(context: dg.OpExecutionContext) -> Any:
        if not (batch := context.op_config.get("batch") or (context.has_partition_key and context.partition_key)):
            raise dg.Failure('Name the "batch" in the run config, or partition the job.', allow_retries=False)
        kind = _stage_type(stage, nodes)
        return pipelines.load_asset_value(key, python_type=kind, partition_key=batch, instance=context.instance)

    return body


def _node_op(node: FrameNode, name: str, resources: set[str]) -> dg.OpDefinition:
    return dg.op(
        name=name,
        description=_description(node),
        ins={edge.name: dg.In(description=_edge_label(edge)) for edge in node.edges},
        out={output or "result": dg.Out() for _, output in node.sources},
        config_schema=_config_schema(node),
        required_resource_keys=resources,
    )(_body(node, switched=bool(resources)))


def _node_assets(node: FrameNode, partitions: dg.PartitionsDefinition | None, group: str | None) -> dg.AssetsDefinition:
    metadata = {f"preprocess of {edge.name}": _edge_label(edge) for edge in node.edges}
    return dg.multi_asset(
        name=node.name,
        ins={
            edge.name: dg.AssetIn(_key(edge.source), dagster_type=_stage_type(edge.upstream, [node]))
            for edge in _distinct_edges(node)
        },
        outs={
            output or "result": dg.AssetOut(key=_key((node, output)), description=_description(node), metadata=metadata)
            for _, output in node.sources
        },
        config_schema=_config_schema(node),
        resource_defs={_SWITCH: _switch},
        partitions_def=partitions,
        group_name=group,
    )(_body(node, switched=True))


def _key(source: Source) -> list[str]:
    node, output = source
    return node.key if isinstance(node, Stage) else [node.name, *([output] if output else [])]


def _distinct_edges(node: FrameNode) -> list[Edge]:
    """The first edge from each source, since an asset can name an upstream only once."""
    return list({edge.source: edge for edge in reversed(node.edges)}.values())[::-1]


def _stage_type(stage: FrameNode, readers: list[FrameNode]) -> Any:
    """The type to load a stage as: Polars if all its readers want that, or else Any, which gives pandas."""
    kinds = {annotated_kind(node.func, edge.name) for node in readers for edge in node.edges if edge.upstream == stage}
    return pl.DataFrame if isinstance(stage, Stage) and kinds == {"polars"} else Any


def _body(node: FrameNode, *, switched: bool) -> Callable[..., Iterator[dg.Output[Any]]]:
    def body(context, **loaded):  # type: ignore[no-untyped-def]  # Dagster wants another annotation in an asset.
        everywhere = context.resources.preprocess if switched else PreprocessMode.ACTIVE
        config, default = context.op_execution_context.op_config, default_step()
        steps = {
            edge: ()
            if PreprocessMode.DISABLE in (everywhere, config[_SWITCH][edge.name])
            else edge.active_steps(default)
            for edge in node.edges
        }
        parameters = dict(config["parameters"])
        if _PARTITION_KEY in node.parameters and context.has_partition_key:
            parameters[_PARTITION_KEY] = context.partition_key
        node.check_parameters(parameters)
        first = {edge.source: loaded[edge.name] for edge in _distinct_edges(node)}
        upstream = {edge: loaded.get(edge.name, first[edge.source]) for edge in node.edges}
        for (_, output), value in node.compute(upstream, steps, parameters).items():
            yield dg.Output(value, output or "result", metadata=_metadata(value, steps))

    return body


def _metadata(value: Any, steps: Mapping[Edge, tuple[Step, ...]]) -> dict[str, Any]:
    applied = {f"preprocess of {edge.name}": ", ".join(map(step_label, own)) or "none" for edge, own in steps.items()}
    return applied | ({"rows": len(value)} if kind_of(value) else {})


def _config_schema(node: FrameNode) -> dict[str, Any]:
    modes = {edge.name: dg.Field(_MODE, default_value="ACTIVE", description=_edge_label(edge)) for edge in node.edges}
    parameters = {key: _field(parameter) for key, parameter in node.parameters.items()}
    return {_SWITCH: modes, "parameters": parameters}


def _field(parameter: inspect.Parameter) -> dg.Field:
    """The run config field for a node's parameter. A default that Dagster cannot hold is left to the function."""
    kind = _PLAIN.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)))
    if type(parameter.default) is kind:
        return dg.Field(kind, default_value=parameter.default)
    return dg.Field(
        kind or dg.Any, is_required=parameter.default is parameter.empty and parameter.name != _PARTITION_KEY
    )


def _edge_label(edge: Edge) -> str:
    if edge.disabled:
        return "disabled"
    if edge.steps:
        return ", ".join(map(step_label, edge.steps))
    default = default_step()
    return f"{step_label(default)} (from {DEFAULT_VARIABLE})" if default else "none"


def _description(node: FrameNode) -> str:
    """The node's description in Dagster. Its preprocess comes first, since the graph shows the first line alone."""
    summary = "; ".join(f"{edge.name}: {_edge_label(edge)}" for edge in node.edges)
    return "\n\n".join(filter(None, [summary and f"Preprocess of {summary}.", node.__doc__])) or "Has no inputs."
