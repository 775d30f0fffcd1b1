"""The reusable library: frame nodes, item nodes, and the means to make them Dagster ops."""

from etl_assets.nodes.base import Flow
from etl_assets.nodes.kinds import Bulker, DeBulker, Extractor, Filter, Loader, Transformer
from etl_assets.nodes.lifecycle import NodeException
from etl_assets.nodes.stream import NodeStats
from etl_assets.ops.edges import Edge, PreprocessMode
from etl_assets.ops.graph import FrameNode, node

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
    "Transformer",
    "node",
]
