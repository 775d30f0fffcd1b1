"""Batch files in, through six stages and a quality gate, with every record accounted for."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from etl_assets.columns.column import Column
    from etl_assets.core.errors import EtlError, Held, PipelineError
    from etl_assets.engine.feed import Feed, amend, rejects, release, run, undo
    from etl_assets.engine.folder import summaries
    from etl_assets.engine.operate.summary import FeedSummary
    from etl_assets.engine.result import BatchResult
    from etl_assets.orchestration.build import build_definitions
    from etl_assets.orchestration.component import PipelinesComponent
    from etl_assets.pipeline.declaration import Pipeline
    from etl_assets.pipeline.loader import load_pipeline, load_pipelines
    from etl_assets.pipeline.sections import Extract, Gate, Input, Validate

__all__ = [
    "BatchResult",
    "Column",
    "EtlError",
    "Extract",
    "Feed",
    "FeedSummary",
    "Gate",
    "Held",
    "Input",
    "Pipeline",
    "PipelineError",
    "PipelinesComponent",
    "Validate",
    "amend",
    "build_definitions",
    "load_pipeline",
    "load_pipelines",
    "rejects",
    "release",
    "run",
    "summaries",
    "undo",
]

# Imported on first use: `etl --help` needs none of them, and only the last two need Dagster.
_HOMES = (
    "core.errors",
    "columns.column",
    "pipeline.sections",
    "pipeline.declaration",
    "pipeline.loader",
    "engine.result",
    "engine.feed",
    "engine.folder",
    "orchestration.build",
    "orchestration.component",
)


def __dir__() -> list[str]:
    """`dg` finds the component by listing the package."""
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
