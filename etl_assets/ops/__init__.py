"""The reusable library: frame nodes, item nodes and the stages, as plain Python and as Dagster ops."""

import importlib
from typing import TYPE_CHECKING, Any

from etl_assets.engine.in_memory import Rows, enrich, transform, validate
from etl_assets.nodes.base import Flow
from etl_assets.nodes.kinds import Bulker, DeBulker, Extractor, Filter, Loader, Transformer
from etl_assets.nodes.tree import NodeException, NodeStats
from etl_assets.ops.graph import Edge, FrameNode, Stage, node
from etl_assets.ops.loading import load
from etl_assets.ops.preprocess import PreprocessMode

if TYPE_CHECKING:
    from etl_assets.ops.dagster_graph import as_assets, as_job, as_op
    from etl_assets.ops.dagster_stages import enrich_op, load_op, transform_op, validate_op

__all__ = [
    "Bulker",
    "DeBulker",
    "Edge",
    "Extractor",
    "Filter",
    "Flow",
    "FrameNode",
    "Loader",
    "NodeException",
    "NodeStats",
    "PreprocessMode",
    "Rows",
    "Stage",
    "Transformer",
    "as_assets",
    "as_job",
    "as_op",
    "enrich",
    "enrich_op",
    "load",
    "load_op",
    "node",
    "transform",
    "transform_op",
    "validate",
    "validate_op",
]


def __getattr__(name: str) -> Any:
    """The names that build ops, jobs and assets import Dagster, and so wait until they are asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "dagster_graph" if name.startswith("as_") else "dagster_stages"
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
