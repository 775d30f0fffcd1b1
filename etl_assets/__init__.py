"""Batch files in, through six stages and a quality gate, with every record accounted for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from etl_assets.columns.column import Column
    from etl_assets.core.errors import EtlError, PipelineError
    from etl_assets.engine.feed import Feed, release, run, undo
    from etl_assets.engine.result import BatchResult
    from etl_assets.orchestration.build import build_definitions
    from etl_assets.pipeline.declaration import Pipeline
    from etl_assets.pipeline.loader import load_pipeline, load_pipelines
    from etl_assets.pipeline.sections import Extract, Gate, Input, Validate

__all__ = [
    "BatchResult",
    "Column",
    "EtlError",
    "Extract",
    "Feed",
    "Gate",
    "Input",
    "Pipeline",
    "PipelineError",
    "Validate",
    "build_definitions",
    "load_pipeline",
    "load_pipelines",
    "release",
    "run",
    "undo",
]

# Imported on first use: `etl --help` needs none of them, and only the last needs Dagster.
_HOMES = (
    "core.errors",
    "columns.column",
    "pipeline.sections",
    "pipeline.declaration",
    "pipeline.loader",
    "engine.result",
    "engine.feed",
    "orchestration.build",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
